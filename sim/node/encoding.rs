//! Text to bytes and back: Buffer's encodings, `TextEncoder` and `TextDecoder`.

use std::cell::RefCell;

use base64::{
    Engine, alphabet,
    engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD, URL_SAFE_NO_PAD},
};
use encoding_rs::DecoderResult;

use super::build_coded_error;
use crate::engine::{JsResult, Script, Value, script};

const LENIENT_BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    Utf16,
    Latin1,
    Ascii,
    Hex,
    Base64,
    Base64Url,
}

impl Encoding {
    pub(super) fn from_name(name: &str) -> JsResult<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "utf8" | "utf-8" => Self::Utf8,
            "utf16le" | "utf-16le" | "ucs2" | "ucs-2" => Self::Utf16,
            "latin1" | "binary" => Self::Latin1,
            "ascii" => Self::Ascii,
            "hex" => Self::Hex,
            "base64" => Self::Base64,
            "base64url" => Self::Base64Url,
            _ => {
                return Err(build_coded_error(
                    "TypeError",
                    "ERR_UNKNOWN_ENCODING",
                    format!("Unknown encoding: {name}"),
                ));
            }
        })
    }
}

/// Like `Buffer.from(text, encoding)`.
pub fn encode(text: &str, encoding: &str) -> JsResult<Vec<u8>> {
    Ok(match Encoding::from_name(encoding)? {
        Encoding::Utf8 => text.into(),
        Encoding::Utf16 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        Encoding::Latin1 | Encoding::Ascii => text.encode_utf16().map(|unit| unit as u8).collect(),
        Encoding::Hex => {
            let digits = text.bytes().take_while(u8::is_ascii_hexdigit).count();
            hex::decode(&text[..digits & !1]).unwrap_or_default()
        }
        Encoding::Base64 | Encoding::Base64Url => {
            let normalize_base64_digit = |byte: u8| match byte {
                b'-' | b'+' => Some(b'+'),
                b'_' | b'/' => Some(b'/'),
                _ => byte.is_ascii_alphanumeric().then_some(byte),
            };
            let digits: Vec<_> =
                text.bytes().take_while(|byte| *byte != b'=').filter_map(normalize_base64_digit).collect();
            let usable_length = digits.len() - usize::from(digits.len() % 4 == 1);
            LENIENT_BASE64.decode(&digits[..usable_length]).unwrap_or_default()
        }
    })
}

/// Like `buffer.toString(encoding)`.
pub fn decode(bytes: &[u8], encoding: &str) -> JsResult<String> {
    Ok(match Encoding::from_name(encoding)? {
        Encoding::Utf8 => String::from_utf8_lossy(bytes).into_owned(),
        Encoding::Utf16 => encoding_rs::UTF_16LE.decode_without_bom_handling(&bytes[..bytes.len() & !1]).0.into_owned(),
        Encoding::Latin1 => encoding_rs::mem::decode_latin1(bytes).into_owned(),
        Encoding::Ascii => bytes.iter().map(|byte| char::from(byte & 0x7f)).collect(),
        Encoding::Hex => hex::encode(bytes),
        Encoding::Base64 => STANDARD.encode(bytes),
        Encoding::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
    })
}

pub(super) fn build_text_codec_classes() -> JsResult<Value> {
    static TEXT_SCRIPT: Script = script!("text.js");
    let native = Value::object()
        .with_method("utf8", |call| Ok(Value::bytes(call.text(0)?.as_bytes())))
        .with_method("decoder", |call| {
            create_text_decoder(&call.text(0)?, call.arg(1).is_truthy(), call.arg(2).is_truthy())
        });
    TEXT_SCRIPT.run(native)
}

/// Returns `{encoding, decode(bytes, isLast)}`. `decode` buffers an incomplete character for the next call.
fn create_text_decoder(label: &str, is_fatal: bool, keeps_bom: bool) -> JsResult<Value> {
    let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        build_coded_error(
            "RangeError",
            "ERR_ENCODING_NOT_SUPPORTED",
            format!("The \"{label}\" encoding is not supported"),
        )
    })?;
    let name = encoding.name().to_ascii_lowercase();
    let create_decoder = move || {
        if keeps_bom { encoding.new_decoder_without_bom_handling() } else { encoding.new_decoder_with_bom_removal() }
    };
    let state = RefCell::new(create_decoder());
    Ok(Value::object().with("encoding", &name).with_method("decode", move |call| {
        let (bytes, is_last) = (call.arg(0).as_bytes().unwrap_or_default(), call.arg(1).is_truthy());
        let mut decoder = state.replace(create_decoder());
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        if !is_fatal {
            let _ = decoder.decode_to_string(&bytes, &mut text, is_last);
        } else if decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last).0
            != DecoderResult::InputEmpty
        {
            let message = format!("The encoded data was not valid for encoding {name}");
            return Err(build_coded_error("TypeError", "ERR_ENCODING_INVALID_ENCODED_DATA", message));
        }
        if !is_last {
            state.replace(decoder);
        }
        Ok(text)
    }))
}

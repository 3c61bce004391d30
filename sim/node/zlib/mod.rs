//! `node:zlib`. Compressed bytes are valid, but can differ from those of Node's libraries.

mod brotli;
mod deflate;
mod zstd;

use std::cell::RefCell;

use super::create_buffer;
use crate::engine::{Call, JsResult, Script, Thrown, Value, get_engine, script};

const MAX_OUTPUT_MIB: usize = 512;
const CHUNK_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Flush {
    None,
    Sync,
    Finish,
}

enum CodecError {
    /// The `errno`, `code` and `message` of Node's error.
    Data(i32, String, String),
    OutputTooLarge,
}

impl CodecError {
    fn new(errno: i32, code: &str, message: &str) -> Self {
        Self::Data(errno, code.into(), message.into())
    }

    fn truncated_input() -> Self {
        Self::new(-5, "Z_BUF_ERROR", "unexpected end of file")
    }
}

struct Output {
    bytes: Vec<u8>,
    max_length: usize,
}

impl Output {
    fn append(&mut self, chunk: &[u8]) -> Result<(), CodecError> {
        self.bytes.extend(chunk);
        if self.bytes.len() > self.max_length { Err(CodecError::OutputTooLarge) } else { Ok(()) }
    }
}

trait Codec {
    /// Returns the number of bytes consumed. It is less than the length of `input` only after the end of the stream.
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError>;
}

pub(super) fn build_exports() -> JsResult<Value> {
    static ZLIB_SCRIPT: Script = script!("zlib.js");
    ZLIB_SCRIPT.run(Value::object().with_method("createCodec", create_codec).with_method("computeCrc32", |call| {
        let mut hasher = crc32fast::Hasher::new_with_initial(call.index(1) as u32);
        call.arg(0).with_bytes(|bytes| hasher.update(bytes));
        Ok(hasher.finalize())
    }))
}

/// Arguments: `(className, level, windowBits)`. Returns `(input, flush, maxLength) => [output, consumedLength]`, whose
/// result is `undefined` if the output exceeds `maxLength`.
fn create_codec(call: &Call) -> JsResult<Value> {
    let (class_name, level, window_bits) = (call.text(0)?, call.index(1) as u32, call.index(2) as u8);
    let codec = RefCell::new(match class_name.as_str() {
        "BrotliCompress" => brotli::create_encoder(level, window_bits),
        "BrotliDecompress" => brotli::create_decoder(),
        "ZstdCompress" => zstd::create_encoder(),
        "ZstdDecompress" => zstd::create_decoder(),
        name => deflate::create_codec(name, level, window_bits),
    });
    Ok(Value::function(move |call| {
        let (input, max_length) = (call.arg(0).as_bytes().unwrap_or_default(), call.index(2));
        let flush = [Flush::None, Flush::Sync, Flush::Finish][call.index(1)];
        let mut output = Output { bytes: Vec::new(), max_length: max_length.min(MAX_OUTPUT_MIB << 20) };
        let result = codec.borrow_mut().process(&input, flush, &mut output);
        match result {
            Ok(length) => Ok(Some(Value::array([create_buffer(&output.bytes)?, length.into()]))),
            Err(CodecError::Data(errno, code, message)) => {
                Err(Thrown::error(message).with("errno", errno).with("code", code))
            }
            Err(CodecError::OutputTooLarge) => {
                if output.max_length < max_length {
                    get_engine().report_limit_exceeded(&format!("{MAX_OUTPUT_MIB} MiB of zlib output"));
                }
                Ok(None)
            }
        }
    }))
}

//! The Zstandard format. Both directions buffer their input until a flush.

use std::{io::Read, mem};

use ruzstd::{
    decoding::{BlockDecodingStrategy, FrameDecoder},
    encoding::{CompressionLevel, compress_to_vec},
};

use super::{CHUNK_BYTES, Codec, CodecError, Flush, Output};

const ZSTD_MAGIC_NUMBER: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(super) fn create_encoder() -> Box<dyn Codec> {
    Box::new(Encoder(Vec::new()))
}

pub(super) fn create_decoder() -> Box<dyn Codec> {
    Box::new(Decoder(Vec::new()))
}

struct Encoder(Vec<u8>);

impl Codec for Encoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        self.0.extend(input);
        if flush != Flush::None {
            output.append(&compress_to_vec(&*mem::take(&mut self.0), CompressionLevel::Fastest))?;
        }
        Ok(input.len())
    }
}

struct Decoder(Vec<u8>);

impl Codec for Decoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        self.0.extend(input);
        if flush == Flush::None {
            return Ok(input.len());
        }
        let frames = mem::take(&mut self.0);
        if !ZSTD_MAGIC_NUMBER.starts_with(&frames[..frames.len().min(ZSTD_MAGIC_NUMBER.len())]) {
            return Err(CodecError::new(10, "ZSTD_error_prefix_unknown", "Unknown frame descriptor"));
        }
        let mut source = Source { rest: &frames, is_exhausted: false };
        loop {
            match decode_frame(&mut source, output) {
                Err(_) if source.is_exhausted && flush == Flush::Sync => return Ok(input.len()),
                Err(_) if source.is_exhausted => return Err(CodecError::truncated_input()),
                result => result?,
            }
            if !source.rest.starts_with(&ZSTD_MAGIC_NUMBER) {
                return Ok(input.len().saturating_sub(source.rest.len()));
            }
        }
    }
}

/// Records a read past the end, which distinguishes truncated from corrupt input.
struct Source<'a> {
    rest: &'a [u8],
    is_exhausted: bool,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.is_exhausted |= buffer.len() > self.rest.len();
        self.rest.read(buffer)
    }
}

fn decode_frame(source: &mut Source, output: &mut Output) -> Result<(), CodecError> {
    let to_codec_error = |_| CodecError::new(20, "ZSTD_error_corruption_detected", "Data corruption detected");
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut *source).map_err(to_codec_error)?;
    while !decoder.is_finished() {
        decoder.decode_blocks(&mut *source, BlockDecodingStrategy::UptoBytes(CHUNK_BYTES)).map_err(to_codec_error)?;
        output.append(&decoder.collect().unwrap_or_default())?;
    }
    match decoder.get_checksum_from_data() {
        Some(checksum) if decoder.get_calculated_checksum() != Some(checksum) => {
            Err(CodecError::new(22, "ZSTD_error_checksum_wrong", "Restored data doesn't match checksum"))
        }
        _ => Ok(()),
    }
}

//! The Brotli format.

use brotli::{
    BrotliDecompressStream, BrotliResult, BrotliState,
    enc::{
        StandardAlloc,
        encode::{BrotliEncoderOperation, BrotliEncoderStateStruct},
    },
};

use super::{CHUNK_BYTES, Codec, CodecError, Flush, Output};

type Encoder = BrotliEncoderStateStruct<StandardAlloc>;
type Decoder = BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>;

pub(super) fn create_encoder(quality: u32, window_bits: u8) -> Box<dyn Codec> {
    let mut encoder = Encoder::new(StandardAlloc::default());
    (encoder.params.quality, encoder.params.lgwin) = (quality as i32, window_bits.into());
    Box::new(encoder)
}

pub(super) fn create_decoder() -> Box<dyn Codec> {
    Box::new(Decoder::new_strict(StandardAlloc::default(), StandardAlloc::default(), StandardAlloc::default()))
}

impl Codec for Encoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        let operation = match flush {
            Flush::None => BrotliEncoderOperation::BROTLI_OPERATION_PROCESS,
            Flush::Sync => BrotliEncoderOperation::BROTLI_OPERATION_FLUSH,
            Flush::Finish => BrotliEncoderOperation::BROTLI_OPERATION_FINISH,
        };
        let (mut remaining, mut consumed, mut chunk) = (input.len(), 0, vec![0; CHUNK_BYTES]);
        loop {
            let (mut capacity, mut length) = (chunk.len(), 0);
            let is_ok = self.compress_stream(
                operation,
                &mut remaining,
                input,
                &mut consumed,
                &mut capacity,
                &mut chunk,
                &mut length,
                &mut None,
                &mut |_, _, _, _| (),
            );
            if !is_ok {
                return Err(CodecError::new(-1, "ERR_BROTLI_COMPRESSION_FAILED", "Compression failed"));
            }
            output.append(&chunk[..length])?;
            if remaining == 0 && !self.has_more_output() {
                return Ok(consumed);
            }
        }
    }
}

impl Codec for Decoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        let (mut remaining, mut consumed, mut chunk) = (input.len(), 0, vec![0; CHUNK_BYTES]);
        loop {
            let (mut capacity, mut length) = (chunk.len(), 0);
            let result = BrotliDecompressStream(
                &mut remaining,
                &mut consumed,
                input,
                &mut capacity,
                &mut length,
                &mut chunk,
                &mut 0,
                self,
            );
            output.append(&chunk[..length])?;
            match result {
                BrotliResult::NeedsMoreOutput => {}
                BrotliResult::NeedsMoreInput if flush == Flush::Finish => return Err(CodecError::truncated_input()),
                BrotliResult::NeedsMoreInput | BrotliResult::ResultSuccess => return Ok(consumed),
                BrotliResult::ResultFailure => {
                    let code = format!("{:?}", self.error_code).replace("BROTLI_DECODER", "ERR_");
                    return Err(CodecError::new(self.error_code as i32, &code, "Decompression failed"));
                }
            }
        }
    }
}

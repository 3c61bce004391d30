//! The raw deflate, zlib and gzip formats.

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::{CHUNK_BYTES, Codec, CodecError, Flush, Output};

const GZIP_FIRST_BYTE: u8 = 0x1f;
const GZIP_OS_OFFSET: usize = 9;
const GZIP_OS_UNIX: u8 = 3;
const MAX_WINDOW_BITS: u8 = 15;

pub(super) fn create_codec(class_name: &str, level: u32, window_bits: u8) -> Box<dyn Codec> {
    let (level, window_bits) = (Compression::new(level), window_bits.clamp(9, MAX_WINDOW_BITS));
    let create_decoder = |stream, is_gzip| Box::new(Decoder { stream, is_gzip, is_finished: false });
    match class_name {
        "Gzip" => Box::new(Encoder { stream: Compress::new_gzip(level, window_bits), is_gzip: true }),
        "Deflate" | "DeflateRaw" => {
            let stream = Compress::new_with_window_bits(level, class_name == "Deflate", window_bits);
            Box::new(Encoder { stream, is_gzip: false })
        }
        "Gunzip" => create_decoder(Some(Decompress::new_gzip(MAX_WINDOW_BITS)), true),
        "Unzip" => create_decoder(None, false),
        _ => create_decoder(Some(Decompress::new_with_window_bits(class_name == "Inflate", window_bits)), false),
    }
}

struct Encoder {
    stream: Compress,
    is_gzip: bool,
}

impl Codec for Encoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        let flush = match flush {
            Flush::None => FlushCompress::None,
            Flush::Sync => FlushCompress::Sync,
            Flush::Finish => FlushCompress::Finish,
        };
        let (start, mut chunk) = (self.stream.total_in(), Vec::with_capacity(CHUNK_BYTES));
        loop {
            let (rest, has_header) =
                (&input[(self.stream.total_in() - start) as usize..], self.stream.total_out() == 0);
            let result = self.stream.compress_vec(rest, &mut chunk, flush);
            result.map_err(|_| CodecError::new(-2, "Z_STREAM_ERROR", "zlib error"))?;
            // The library writes the system that it was built for.
            if let Some(system) = chunk.get_mut(GZIP_OS_OFFSET).filter(|_| self.is_gzip && has_header) {
                *system = GZIP_OS_UNIX;
            }
            output.append(&chunk)?;
            if chunk.len() < chunk.capacity() {
                return Ok(input.len());
            }
            chunk.clear();
        }
    }
}

struct Decoder {
    /// `None` until the first byte selects the format.
    stream: Option<Decompress>,
    is_gzip: bool,
    is_finished: bool,
}

impl Codec for Decoder {
    fn process(&mut self, input: &[u8], flush: Flush, output: &mut Output) -> Result<usize, CodecError> {
        let (mut rest, mut chunk) = (input, Vec::with_capacity(CHUNK_BYTES));
        while !rest.is_empty() || chunk.len() == chunk.capacity() {
            // Another gzip member may follow, unless the next byte is padding.
            if self.is_finished && self.is_gzip && rest.first().is_some_and(|byte| *byte != 0) {
                (self.stream, self.is_finished) = (Some(Decompress::new_gzip(MAX_WINDOW_BITS)), false);
            }
            if self.is_finished {
                break;
            }
            let stream = self.stream.get_or_insert_with(|| {
                self.is_gzip = rest[0] == GZIP_FIRST_BYTE;
                if self.is_gzip { Decompress::new_gzip(MAX_WINDOW_BITS) } else { Decompress::new(true) }
            });
            let start = stream.total_in();
            chunk.clear();
            let status = stream.decompress_vec(rest, &mut chunk, FlushDecompress::None).map_err(|error| match error
                .needs_dictionary()
            {
                Some(_) => CodecError::new(2, "Z_NEED_DICT", "Missing dictionary"),
                None => CodecError::new(-3, "Z_DATA_ERROR", error.message().unwrap_or("zlib error")),
            })?;
            rest = &rest[(stream.total_in() - start) as usize..];
            self.is_finished = status == Status::StreamEnd;
            output.append(&chunk)?;
        }
        if flush == Flush::Finish && !self.is_finished {
            return Err(CodecError::truncated_input());
        }
        Ok(input.len() - rest.len())
    }
}

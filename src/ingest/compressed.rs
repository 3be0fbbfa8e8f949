//! Reading gzip and zstd, within a limit on how far they expand.

use std::io::{self, BufRead, BufReader, Read};

/// The endings that a compressed file's name adds to its own.
pub(super) const EXTENSIONS: [&str; 3] = [".gz", ".zst", ".zstd"];
/// The most bytes that one compressed byte may stand for, beyond the first [`FREE_BYTES`].
const MAX_EXPANSION: u64 = 1000;
const FREE_BYTES: u64 = 16 << 20;

pub(super) type Reader = Box<dyn Read + Send>;

/// Returns a reader of the plain bytes, and whether `reader` is compressed.
pub(super) fn open(reader: Reader) -> io::Result<(Reader, bool)> {
    let mut reader = BufReader::new(reader.take(u64::MAX));
    let consumed = |reader: &BufReader<io::Take<Reader>>| u64::MAX - reader.get_ref().limit();
    let plain: Reader = match reader.fill_buf()? {
        [0x1f, 0x8b, ..] => {
            let decoder = flate2::bufread::MultiGzDecoder::new(reader);
            Box::new(Limited {
                decoder,
                consumed: move |gzip: &flate2::bufread::MultiGzDecoder<_>| consumed(gzip.get_ref()),
                produced: 0,
            })
        }
        // A parallel compressor starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let decoder = zstd::Decoder::with_buffer(reader)?;
            Box::new(Limited {
                decoder,
                consumed: move |zstd: &zstd::Decoder<'static, _>| consumed(zstd.get_ref()),
                produced: 0,
            })
        }
        _ => return Ok((Box::new(reader), false)),
    };
    Ok((plain, true))
}

struct Limited<D, F> {
    decoder: D,
    /// Returns the number of compressed bytes that the decoder has been given.
    consumed: F,
    produced: u64,
}

impl<D: Read, F: Fn(&D) -> u64> Read for Limited<D, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.produced += count as u64;
        if self.produced > FREE_BYTES + MAX_EXPANSION * (self.consumed)(&self.decoder) {
            let message = format!("it expands to over {MAX_EXPANSION} times its size; decompress it first");
            return Err(io::Error::other(message));
        }
        Ok(count)
    }
}

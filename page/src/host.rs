//! What the browser gives the verifier: the user's files by their numbers, and one output.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

/// How much of a file is asked for at once, since each call to the browser is slow.
const PIECE_BYTES: usize = 4 << 20;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn file_size(file: u32) -> f64;
    /// Copies up to `length` bytes of a file to `to`. Returns how many, or a negative number if it cannot be read.
    fn file_read(file: u32, offset: f64, to: *mut u8, length: usize) -> isize;
    fn output_write(from: *const u8, length: usize);
}

/// One of the user's files.
pub struct HostFile {
    number: u32,
    offset: u64,
}

impl HostFile {
    pub fn open(number: u32) -> BufReader<Self> {
        BufReader::with_capacity(PIECE_BYTES, Self { number, offset: 0 })
    }
}

impl Read for HostFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the host writes at most `buffer.len()` bytes to `buffer`.
        let read = unsafe { file_read(self.number, self.offset as f64, buffer.as_mut_ptr(), buffer.len()) };
        let read = usize::try_from(read)
            .map_err(|_| io::Error::other("it is a folder, or has changed; choose it again"))?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl Seek for HostFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
            SeekFrom::End(by) => (file_size(self.number) as u64).checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// The report or the table that the page offers to the user.
pub struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the host only copies `bytes`, before it returns.
        unsafe { output_write(bytes.as_ptr(), bytes.len()) };
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

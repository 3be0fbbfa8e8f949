//! Writing an index file from front to back, in the layout that the `file` module reads.

use super::{
    entry::{self, Table},
    filter,
    pages::PAGE_BYTES,
};
use crate::{disk::File, error::Result};

const BUFFER_BYTES: usize = 64 * PAGE_BYTES;

/// A buffered writer of an index file's pages, followed by their checksums and the footer.
pub(super) struct PageWriter<'a> {
    file: &'a File,
    written: u64,
    buffer: Vec<u8>,
    checksums: Vec<u8>,
}

impl<'a> PageWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, written: 0, buffer: Vec::new(), checksums: Vec::new() }
    }

    #[inline]
    pub fn put<const N: usize>(&mut self, items: impl IntoIterator<Item = [u8; N]>) -> Result<()> {
        for item in items {
            self.buffer.extend_from_slice(&item);
            if self.buffer.len() >= BUFFER_BYTES {
                self.write_out(BUFFER_BYTES)?;
            }
        }
        Ok(())
    }

    /// Writes a table's `count` entries, which come in ascending order, and then its filter.
    pub fn put_table(&mut self, table: Table, count: u64, entries: impl Iterator<Item = u64>) -> Result<()> {
        let blocks = if table.is_hashed() { filter::blocks_for(count) } else { 0 };
        let mut filter = vec![[0; filter::BLOCK_BYTES]; blocks as usize];
        self.put(entries.map(u64::to_le_bytes).inspect(|entry| {
            let term = entry::term(entry);
            if let Some(block) = filter.get_mut(filter::block_of(term, blocks)) {
                filter::insert(block, term);
            }
        }))?;
        self.put(filter)
    }

    pub fn finish(mut self, footer: &[u8]) -> Result<()> {
        self.write_out(self.buffer.len())?;
        Ok(self.file.write(self.written, &[&self.checksums, footer].concat())?)
    }

    fn write_out(&mut self, bytes: usize) -> Result<()> {
        let pages = self.buffer[..bytes].chunks(PAGE_BYTES);
        self.checksums.extend(pages.flat_map(|page| crc32fast::hash(page).to_le_bytes()));
        self.file.write(self.written, &self.buffer[..bytes])?;
        self.written += bytes as u64;
        self.buffer.drain(..bytes);
        Ok(())
    }
}

//! Reading the pages of an index file, each checked against its checksum, through bounded caches.
//!
//! The file is never mapped. What was read is this process's own copy, so whatever happens to the file afterwards can
//! only make a later read fail its check.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{
    disk::File,
    error::{Error, Result},
};

pub(super) const PAGE_BYTES: usize = 4096;
/// The size up to which an index file is read whole and then closed. Most index files are that small.
const SMALL_FILE_BYTES: usize = 32 << 10;
/// The number of bytes that a [`Cursor`] reads at once.
const STREAM_BYTES: usize = 64 << 10;
/// The maximum number of bytes that all the open index files of a process together cache under [`Residency::IfRoom`].
const MAX_RESIDENT_BYTES: usize = 64 << 20;
/// The size of each thread's cache of recently read index blocks, for blocks that do not stay in memory with their
/// file.
const RECENT_BLOCKS: usize = 256;

static RESIDENT_BYTES: AtomicUsize = AtomicUsize::new(0);

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static RECENT: RefCell<Vec<RecentBlock>> = RefCell::new(vec![RecentBlock::default(); RECENT_BLOCKS]);
}

/// The unit in which an index file is cached: up to 4 KiB of one section, counted from the section's start so that no
/// item is split.
type Block = Box<[u8]>;

#[derive(Clone, Default)]
struct RecentBlock {
    /// The serial number of the block's file, and the block's offset in that file.
    place: (u64, usize),
    bytes: Block,
}

/// Whether a block that has been read stays in memory for as long as its file is open.
#[derive(Clone, Copy)]
pub(super) enum Residency {
    Never,
    IfRoom,
    Always,
}

/// An array of `N`-byte items within an index file.
pub(super) struct Section<const N: usize> {
    offset: usize,
    pub count: usize,
    /// A slot for each block that stays in memory. The slots are allocated when the first block is kept.
    resident: OnceLock<Box<[OnceLock<Block>]>>,
}

impl<const N: usize> Section<N> {
    const PER_BLOCK: usize = PAGE_BYTES / N;

    /// Returns the section of `count` items that starts at `offset`, and advances `offset` to the section's end.
    pub fn next(offset: &mut usize, count: u64) -> Self {
        let section = Self { offset: *offset, count: count as usize, resident: OnceLock::new() };
        *offset += N * section.count;
        section
    }

    /// Returns item `n`, if its block is kept in memory.
    #[inline]
    pub fn resident_item(&self, n: usize) -> Option<&[u8; N]> {
        let block = self.resident.get()?.get(n / Self::PER_BLOCK)?.get()?;
        block.as_chunks().0.get(n % Self::PER_BLOCK)
    }

    fn bytes_of_block(&self, block: usize) -> Range<usize> {
        self.bytes_of(block * Self::PER_BLOCK..(block + 1) * Self::PER_BLOCK)
    }

    fn bytes_of(&self, items: Range<usize>) -> Range<usize> {
        self.offset + N * items.start..self.offset + N * items.end.min(self.count)
    }
}

/// A reader of one index file's pages, which checks each page against its checksum.
pub(super) struct PageReader {
    source: Source,
    /// The offset at which the pages end and their checksums begin.
    end: usize,
    serial: u64,
    /// An offset that spreads the blocks of different files over a thread's cache, the same way in every process.
    spread: usize,
    /// The number of cached bytes that this file contributes to the process-wide total, [`RESIDENT_BYTES`].
    resident_bytes: AtomicUsize,
}

enum Source {
    Checked(Vec<u8>),
    /// An open file, with the checksums that were read on opening. If another file's pages are written over this
    /// file's, they fail the check.
    File {
        file: File,
        checksums: Vec<u8>,
    },
}

impl PageReader {
    /// Returns a reader for a file whose pages end at `end`. `spread` is any number that differs between a log's index
    /// files.
    pub fn new(file: File, end: usize, spread: u64) -> Result<Self> {
        let checksums = file.read(end as u64, 4 * end.div_ceil(PAGE_BYTES))?;
        let source = match end <= SMALL_FILE_BYTES {
            true => Source::Checked(read_checked(&file, &checksums, end, 0..end)?),
            false => Source::File { file, checksums },
        };
        let spread = (spread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        Ok(Self { source, end, serial: NEXT_SERIAL.fetch_add(1, Relaxed), spread, resident_bytes: 0.into() })
    }

    /// Returns the open file, or `None` if the file was read whole and closed.
    pub fn file(&self) -> Option<&File> {
        if let Source::File { file, .. } = &self.source { Some(file) } else { None }
    }

    /// Checks every page against its checksum.
    pub fn check_all(&self) -> Result<()> {
        (0..self.end)
            .step_by(STREAM_BYTES)
            .try_for_each(|start| self.read(start..self.end.min(start + STREAM_BYTES)).map(drop))
    }

    #[inline]
    pub fn item<const N: usize>(
        &self,
        section: &Section<N>,
        n: usize,
        residency: Residency,
    ) -> Result<[u8; N]> {
        if let Source::Checked(bytes) = &self.source {
            return Ok(bytes[section.offset..].as_chunks().0[n]);
        }
        match section.resident_item(n) {
            Some(item) => Ok(*item),
            None => self.fetch_item(section, n, residency),
        }
    }

    fn fetch_item<const N: usize>(
        &self,
        section: &Section<N>,
        n: usize,
        residency: Residency,
    ) -> Result<[u8; N]> {
        let per_block = Section::<N>::PER_BLOCK;
        let block = n / per_block;
        let place = n % per_block;
        let is_kept = match residency {
            Residency::Never => false,
            Residency::IfRoom => RESIDENT_BYTES.load(Relaxed) < MAX_RESIDENT_BYTES,
            Residency::Always => true,
        };
        if !is_kept {
            return self.with_recent_block(section, block, |items| items[place]);
        }
        let read: Block = self.read(section.bytes_of_block(block))?.into();
        let item = read.as_chunks().0[place];
        let blocks =
            section.resident.get_or_init(|| vec![OnceLock::new(); section.count.div_ceil(per_block)].into());
        if blocks[block].set(read).is_ok() && matches!(residency, Residency::IfRoom) {
            self.resident_bytes.fetch_add(PAGE_BYTES, Relaxed);
            RESIDENT_BYTES.fetch_add(PAGE_BYTES, Relaxed);
        }
        Ok(item)
    }

    /// Calls `look` with one block's items, which are read through this thread's cache.
    fn with_recent_block<const N: usize, T>(
        &self,
        section: &Section<N>,
        block: usize,
        mut look: impl FnMut(&[[u8; N]]) -> T,
    ) -> Result<T> {
        let bytes = section.bytes_of_block(block);
        let place = (self.serial, bytes.start);
        let cached = RECENT.try_with(|recent| {
            let slot = &mut recent.borrow_mut()[(self.spread + bytes.start / PAGE_BYTES) % RECENT_BLOCKS];
            if slot.place != place {
                *slot = RecentBlock { place, bytes: self.read(bytes.clone())?.into() };
            }
            Ok(look(slot.bytes.as_chunks().0))
        });
        // A writer that is dropped as its thread ends may find the cache gone.
        cached.unwrap_or_else(|_| Ok(look(self.read(bytes)?.as_chunks().0)))
    }

    /// Calls `take` with a range of items, a block's worth at a time. They are read through this thread's cache.
    pub fn each_block<const N: usize>(
        &self,
        section: &Section<N>,
        items: Range<usize>,
        mut take: impl FnMut(&[[u8; N]]),
    ) -> Result<()> {
        let per_block = Section::<N>::PER_BLOCK;
        for block in items.start / per_block..items.end.div_ceil(per_block) {
            let first = block * per_block;
            let wanted = items.start.saturating_sub(first)..per_block.min(items.end - first);
            self.with_recent_block(section, block, |all| take(&all[wanted.clone()]))?;
        }
        Ok(())
    }

    /// Reads a range of items, bypassing the caches.
    pub fn items<const N: usize>(&self, section: &Section<N>, items: Range<usize>) -> Result<Vec<[u8; N]>> {
        Ok(self.read(section.bytes_of(items))?.as_chunks().0.to_vec())
    }

    /// Returns a cursor over all of a section's items, in order, which bypasses the caches.
    pub fn cursor<'a, const N: usize>(&'a self, section: &'a Section<N>) -> Cursor<'a, N> {
        Cursor { pages: self, section, unread: 0, ready: Vec::new().into_iter(), failure: None }
    }

    fn read(&self, bytes: Range<usize>) -> Result<Vec<u8>> {
        match &self.source {
            Source::Checked(all) => Ok(all[bytes].to_vec()),
            Source::File { file, checksums } => read_checked(file, checksums, self.end, bytes),
        }
    }
}

impl Drop for PageReader {
    fn drop(&mut self) {
        RESIDENT_BYTES.fetch_sub(*self.resident_bytes.get_mut(), Relaxed);
    }
}

/// Reads a range of bytes, and checks the checksums of the pages that hold them. The file's pages end at `end`.
fn read_checked(file: &File, checksums: &[u8], end: usize, bytes: Range<usize>) -> Result<Vec<u8>> {
    let pages = bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES);
    let whole = pages.start * PAGE_BYTES..end.min(pages.end * PAGE_BYTES);
    let mut read = file.read(whole.start as u64, whole.len())?;
    let expected = checksums.get(4 * pages.start..4 * pages.end).unwrap_or_default();
    let found = read.chunks(PAGE_BYTES).flat_map(|page| crc32fast::hash(page).to_le_bytes());
    if read.len() != whole.len() || !found.eq(expected.iter().copied()) {
        return Err(Error::BadIndex {
            file: file.path.to_path_buf(),
            cause: "a page's checksum does not match",
        });
    }
    read.truncate(bytes.end - whole.start);
    read.drain(..bytes.start - whole.start);
    Ok(read)
}

/// An iterator over a section's items. It ends early if a read fails, which [`Self::finish`] then reports.
pub(crate) struct Cursor<'a, const N: usize> {
    pages: &'a PageReader,
    section: &'a Section<N>,
    /// The first item that has not been read from the file.
    unread: usize,
    ready: std::vec::IntoIter<[u8; N]>,
    failure: Option<Error>,
}

impl<const N: usize> Cursor<'_, N> {
    /// Fails if the items ended because a read failed.
    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    #[cold]
    fn refill(&mut self) -> Option<[u8; N]> {
        if self.unread >= self.section.count || self.failure.is_some() {
            return None;
        }
        let items = self.unread..self.unread + STREAM_BYTES / N;
        self.unread = items.end;
        match self.pages.items(self.section, items) {
            Ok(read) => self.ready = read.into_iter(),
            Err(error) => self.failure = Some(error),
        }
        self.ready.next()
    }
}

impl<const N: usize> Iterator for Cursor<'_, N> {
    type Item = [u8; N];

    #[inline]
    fn next(&mut self) -> Option<[u8; N]> {
        self.ready.next().or_else(|| self.refill())
    }
}

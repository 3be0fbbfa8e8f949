//! Reading an index file. Each page is checked against its checksum when it is first touched.

use std::{
    ops::Range,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::{Buf, Bytes};

use super::{
    Part,
    entry::{self, Entry, POSITION_BITS, TERM_BITS, Table},
    filter,
};
use crate::{
    log::{Error, Result},
    merkle::{Hash, kept_count},
    node::NodeId,
    segment::{
        LogId, Position,
        fields::{checked, take, with_checksum},
    },
};

pub(super) const PAGE_BYTES: usize = 4096;
/// One less than a position can count, so that no entry is all ones.
pub(super) const MOST_NODES: u64 = (1 << POSITION_BITS) - 1;
const MAGIC: &[u8; 16] = b"stepseal index 1";
const FOOTER_BYTES: usize = 156;

/// The end of the file, from which the place of everything else follows.
#[derive(Clone)]
pub(in crate::log) struct Footer {
    pub start: u64,
    pub end: Position,
    /// The tree's root without and with these nodes, which ties the file to one history.
    pub root_before: Hash,
    pub root_after: Hash,
    pub frames: u64,
    pub entries: [u64; 4],
}

impl Footer {
    pub(super) fn encode(&self, log: LogId) -> Vec<u8> {
        let (start, frames) = (self.start.to_le_bytes(), self.frames.to_le_bytes());
        let entries = self.entries.map(u64::to_le_bytes).concat();
        let fields = [
            &MAGIC[..],
            &start,
            &self.end.encode(),
            &self.root_before.0,
            &self.root_after.0,
            &frames,
            &entries,
        ];
        with_checksum(&[&log.0], fields.concat())
    }

    fn decode(bytes: &[u8], log: LogId) -> Option<Self> {
        let rest = &mut checked(&[&log.0], bytes, FOOTER_BYTES)?.strip_prefix(MAGIC)?;
        let footer = Self {
            start: rest.get_u64_le(),
            end: Position::decode(rest)?,
            root_before: Hash(*take(rest)?),
            root_after: Hash(*take(rest)?),
            frames: rest.get_u64_le(),
            entries: Table::ALL.map(|_| rest.get_u64_le()),
        };
        let nodes = footer.end.size.checked_sub(footer.start).filter(|&nodes| nodes <= MOST_NODES)?;
        let is_sane =
            (1..=nodes).contains(&footer.frames) && footer.entries.iter().all(|&count| count < 1 << 48);
        is_sane.then_some(footer)
    }
}

/// An array of `N`-byte items within the file.
#[derive(Clone, Copy)]
pub(super) struct Section<const N: usize> {
    offset: usize,
    pub count: usize,
}

impl<const N: usize> Section<N> {
    fn next(offset: &mut usize, count: u64) -> Self {
        let section = Self { offset: *offset, count: count as usize };
        *offset += N * section.count;
        section
    }
}

pub(in crate::log) struct IndexFile {
    pub path: PathBuf,
    pub footer: Footer,
    bytes: Bytes,
    pub(super) ids: Section<32>,
    pub(super) kept: Section<32>,
    pub(super) frames: Section<8>,
    pub(super) tables: [(Section<8>, Section<{ filter::BLOCK_BYTES }>); 4],
    /// Where the pages end and their checksums begin.
    pages_end: usize,
    checked_pages: Box<[AtomicBool]>,
}

impl IndexFile {
    pub(super) fn new(path: PathBuf, bytes: Bytes, log: LogId) -> Result<Self> {
        let bad = |path| Error::BadIndex { file: path, cause: "it is damaged, cut short or another log's" };
        let Some(footer) = Footer::decode(&bytes[bytes.len().saturating_sub(FOOTER_BYTES)..], log) else {
            return Err(bad(path));
        };
        let offset = &mut 0;
        let ids = Section::next(offset, footer.end.size - footer.start);
        let kept = Section::next(offset, kept_count(footer.end.size) - kept_count(footer.start));
        let frames = Section::next(offset, footer.frames);
        let tables = Table::ALL.map(|table| {
            let entries = footer.entries[table as usize];
            let blocks = if table.is_hashed() { filter::blocks_for(entries) } else { 0 };
            (Section::next(offset, entries), Section::next(offset, blocks))
        });
        let (pages_end, pages) = (*offset, offset.div_ceil(PAGE_BYTES));
        if bytes.len() != pages_end + 4 * pages + FOOTER_BYTES {
            return Err(bad(path));
        }
        let checked_pages = (0..pages).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { path, footer, bytes, ids, kept, frames, tables, pages_end, checked_pages })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many of the noted frames start among these nodes.
    pub fn frames_among(&self, nodes: Range<u64>) -> Result<u64> {
        let after =
            |index| self.lower_bound(self.frames, 0, u128::from(index - self.footer.start) << TERM_BITS);
        Ok(after(nodes.end)?.saturating_sub(after(nodes.start)?) as u64)
    }

    /// The noted frames, in their order.
    pub fn noted_frames(&self) -> Result<&[Entry]> {
        self.all(self.frames)
    }

    pub fn wrong(&self, cause: &'static str) -> Error {
        Error::BadIndex { file: self.path.clone(), cause }
    }

    /// A whole table, in its order.
    pub fn table(&self, table: Table) -> Result<&[Entry]> {
        self.all(self.tables[table as usize].0)
    }

    pub fn check_pages(&self) -> Result<()> {
        self.all(Section::<1> { offset: 0, count: self.pages_end }).map(drop)
    }

    #[inline]
    pub fn may_hold(&self, table: Table, term: u64) -> Result<bool> {
        let (entries, filter) = self.tables[table as usize];
        if !table.is_hashed() || entries.count == 0 {
            return Ok(entries.count > 0);
        }
        Ok(filter::may_hold(self.item(filter, filter::block_of(term, filter.count as u64))?, term))
    }

    /// Brings these terms' filter blocks into the cache. In one tight loop, the waits for memory overlap.
    pub fn warm_filter(&self, table: Table, terms: &[u64]) {
        let (_, filter) = self.tables[table as usize];
        let blocks = self.bytes[filter.offset..].as_chunks::<{ filter::BLOCK_BYTES }>().0;
        let wanted = terms.iter().filter_map(|&term| blocks.get(filter::block_of(term, filter.count as u64)));
        std::hint::black_box(wanted.fold(0, |seen, [first, .., last]| seen ^ first ^ last));
    }

    pub(super) fn all<const N: usize>(&self, section: Section<N>) -> Result<&[[u8; N]]> {
        self.items(section, 0..section.count)
    }

    #[inline]
    fn item<const N: usize>(&self, section: Section<N>, n: usize) -> Result<&[u8; N]> {
        Ok(&self.items(section, n..n + 1)?[0])
    }

    #[inline]
    fn items<const N: usize>(&self, section: Section<N>, items: Range<usize>) -> Result<&[[u8; N]]> {
        let bytes = section.offset + N * items.start..section.offset + N * items.end;
        for page in bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) {
            if !self.checked_pages[page].load(Relaxed) {
                self.check_page(page)?;
            }
        }
        Ok(self.bytes[bytes].as_chunks().0)
    }

    #[cold]
    fn check_page(&self, page: usize) -> Result<()> {
        let bytes = &self.bytes[page * PAGE_BYTES..self.pages_end.min((page + 1) * PAGE_BYTES)];
        if self.bytes[self.pages_end + 4 * page..][..4] != crc32fast::hash(bytes).to_le_bytes() {
            return Err(self.wrong("a page's checksum does not match"));
        }
        self.checked_pages[page].store(true, Relaxed);
        Ok(())
    }

    /// The first item from `from` on that is at least `bound`.
    fn lower_bound(&self, section: Section<8>, from: usize, bound: u128) -> Result<usize> {
        let mut items = from..section.count;
        while !items.is_empty() {
            let middle = items.start.midpoint(items.end);
            let item = u64::from_le_bytes(*self.item(section, middle)?);
            if u128::from(item) < bound { items.start = middle + 1 } else { items.end = middle }
        }
        Ok(items.start)
    }

    /// Narrows the search for `bound`. Hashes are spread evenly, so an item tells about how far away that is.
    fn near_hash(&self, section: Section<8>, bound: u128) -> Result<Range<usize>> {
        const MOST_GUESSES: usize = 8;
        let distance = |item: u64| ((bound as i128 - i128::from(item)) * section.count as i128) >> u64::BITS;
        let (mut items, mut guess) = (0..section.count, distance(0));
        for _ in 0..MOST_GUESSES {
            if items.is_empty() {
                break;
            }
            let place = guess.clamp(items.start as i128, items.end as i128 - 1) as usize;
            let item = u64::from_le_bytes(*self.item(section, place)?);
            // Going a little too far closes the range from the other side.
            let beyond = if u128::from(item) < bound {
                items.start = place + 1;
                2
            } else {
                items.end = place;
                -2
            };
            guess = place as i128 + distance(item) + beyond;
        }
        Ok(items)
    }

    /// Up to `limit` entries under a range of terms.
    fn between(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<&[Entry]> {
        let section = self.tables[table as usize].0;
        let least = u128::from(terms.start) << POSITION_BITS;
        let among = if table.is_hashed() { self.near_hash(section, least)? } else { 0..section.count };
        let start = self.lower_bound(Section { count: among.end, ..section }, among.start, least)?;
        // A hash is seldom shared, so its entries end near their start.
        let (bound, near) = (u128::from(terms.end) << POSITION_BITS, start + 4);
        let is_near =
            near < section.count && u128::from(u64::from_le_bytes(*self.item(section, near)?)) >= bound;
        let end = self.lower_bound(
            if is_near { Section { count: near, ..section } } else { section },
            start,
            bound,
        )?;
        let entries = self.items(section, start..end.min(start.saturating_add(limit)))?;
        let is_sound =
            |entry| terms.contains(&entry::term(entry)) && entry::position(entry) < self.ids.count as u64;
        if !entries.iter().all(is_sound) {
            return Err(self.wrong("an entry is out of order, or points outside it"));
        }
        Ok(entries)
    }
}

impl Part for IndexFile {
    fn nodes(&self) -> Range<u64> {
        self.footer.start..self.footer.end.size
    }

    #[inline]
    fn id(&self, index: u64) -> Result<NodeId> {
        Ok(NodeId(*self.item(self.ids, (index - self.footer.start) as usize)?))
    }

    fn kept_hash(&self, position: u64) -> Result<Hash> {
        Ok(Hash(*self.item(self.kept, (position - kept_count(self.footer.start)) as usize)?))
    }

    fn frame_near(&self, index: u64) -> Result<(u64, u64)> {
        let after =
            self.lower_bound(self.frames, 0, u128::from(index - self.footer.start + 1) << TERM_BITS)?;
        let last = after.checked_sub(1).ok_or_else(|| self.wrong("it lacks its first frame"))?;
        let noted = u64::from_le_bytes(*self.item(self.frames, last)?);
        Ok((self.footer.start + (noted >> TERM_BITS), noted % Position::LIMIT))
    }

    #[inline]
    fn entries(&self, table: Table, term: u64) -> Result<&[Entry]> {
        if self.may_hold(table, term)? { self.between(table, term..term + 1, usize::MAX) } else { Ok(&[]) }
    }

    fn search(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<u64>> {
        Ok(self
            .between(table, terms, limit)?
            .iter()
            .map(|entry| self.footer.start + entry::position(entry))
            .collect())
    }

    fn members_around(&self, first: u64, index: u64) -> Result<[Option<u64>; 2]> {
        let (section, nodes) = (self.tables[Table::Members as usize].0, self.nodes());
        let position = index.clamp(nodes.start, nodes.end) - nodes.start;
        let after =
            self.lower_bound(section, 0, (u128::from(first) << POSITION_BITS) + u128::from(position))?;
        let member = |place: Option<usize>, side: Range<u64>| {
            let entry = place
                .filter(|&place| place < section.count)
                .map(|place| self.item(section, place))
                .transpose()?;
            match entry
                .filter(|entry| entry::term(entry) == first)
                .map(|entry| nodes.start + entry::position(entry))
            {
                Some(member) if !side.contains(&member) => {
                    Err(self.wrong("an entry is out of order, or points outside it"))
                }
                member => Ok(member),
            }
        };
        let edge = nodes.start + position;
        Ok([member(after.checked_sub(1), nodes.start..edge)?, member(Some(after), edge..nodes.end)?])
    }

    fn run_starts(&self, mut terms: Range<u64>) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        while let [entry] = self.between(Table::Members, terms.clone(), 1)? {
            starts.push(entry::term(entry));
            terms.start = entry::term(entry) + 1;
        }
        Ok(starts)
    }
}

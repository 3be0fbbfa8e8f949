//! An index file's layout, and the searches in it.

use std::{borrow::Cow, ops::Range, path::PathBuf};

use bytes::Buf;

use super::{
    entry::{self, Entry, POSITION_BITS, TERM_BITS, Table},
    filter,
    pages::{Cursor, PAGE_BYTES, PageReader, Residency, Section},
    part::IndexPart,
};
use crate::{
    disk::File,
    error::{Error, Result},
    merkle::{hash::Hash, kept_count},
    node::NodeId,
    segment::{
        Position,
        fields::{checked, take, with_checksum},
        log_id::LogId,
    },
};

/// The maximum number of nodes in one index file. It is one less than an entry's position bits can count, so that no
/// entry is all ones.
pub(super) const MAX_NODES: u64 = (1 << POSITION_BITS) - 1;
const MAGIC: &[u8; 16] = b"stepseal index 2";
const FOOTER_BYTES: usize = 156;
/// The maximum number of entries that one search reads through the page cache. A larger result is read directly from
/// the file.
const FEW_ENTRIES: usize = 128;

/// The last bytes of an index file, from which the offset of every section follows.
#[derive(Clone)]
pub(crate) struct Footer {
    pub start: u64,
    pub end: Position,
    /// The tree's root before this file's nodes. With `root_after`, it ties the file to one history.
    pub root_before: Hash,
    pub root_after: Hash,
    pub frames: u64,
    pub entries: [u64; 4],
}

impl Footer {
    pub(super) fn encode(&self, log: LogId) -> Vec<u8> {
        let start = self.start.to_le_bytes();
        let frames = self.frames.to_le_bytes();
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
        let nodes = footer.end.size.checked_sub(footer.start).filter(|&nodes| nodes <= MAX_NODES)?;
        let is_sane =
            (1..=nodes).contains(&footer.frames) && footer.entries.iter().all(|&count| count < 1 << 48);
        is_sane.then_some(footer)
    }
}

pub(crate) struct IndexFile {
    pub path: PathBuf,
    pub footer: Footer,
    /// The size of the index file in bytes.
    pub bytes: u64,
    pub(super) pages: PageReader,
    pub(super) ids: Section<32>,
    pub(super) kept: Section<32>,
    pub(super) frames: Section<8>,
    tables: [(Section<8>, Section<{ filter::BLOCK_BYTES }>); 4],
}

impl IndexFile {
    /// Opens a finished index file, which is or will be at `path`, and locates its sections from its footer.
    pub(super) fn open(path: PathBuf, mut file: File, log: LogId) -> Result<Self> {
        let bad = |path| Error::BadIndex { file: path, cause: "it is damaged, cut short or another log's" };
        file.path = path.as_path().into();
        let bytes = file.size()?;
        let Some(footer) =
            Footer::decode(&file.read(bytes.saturating_sub(FOOTER_BYTES as u64), FOOTER_BYTES)?, log)
        else {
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
        if bytes as usize != *offset + 4 * offset.div_ceil(PAGE_BYTES) + FOOTER_BYTES {
            return Err(bad(path));
        }
        let pages = PageReader::new(file, *offset, footer.start)?;
        Ok(Self { path, footer, bytes, pages, ids, kept, frames, tables })
    }

    /// Returns how many of the segment frames whose offsets this index file records start among `nodes`.
    pub fn frames_among(&self, nodes: Range<u64>) -> Result<u64> {
        let after = |index| self.frames_before(index - self.footer.start);
        Ok(after(nodes.end)?.saturating_sub(after(nodes.start)?) as u64)
    }

    /// Returns how many of the segment frames whose offsets this index file records start before the node at `position`
    /// within the file.
    fn frames_before(&self, position: u64) -> Result<usize> {
        self.lower_bound(&self.frames, 0..self.frames.count, u128::from(position) << TERM_BITS)
    }

    /// Returns a cursor over the recorded starts of segment frames, in order. Each item packs a node's position and a
    /// file offset.
    pub fn noted_frames(&self) -> Cursor<'_, 8> {
        self.pages.cursor(&self.frames)
    }

    pub fn wrong(&self, cause: &'static str) -> Error {
        Error::BadIndex { file: self.path.clone(), cause }
    }

    /// Returns a cursor over all the entries of a table, in order.
    pub fn table(&self, table: Table) -> Cursor<'_, 8> {
        self.pages.cursor(&self.tables[table as usize].0)
    }

    pub fn check_pages(&self) -> Result<()> {
        self.pages.check_all()
    }

    /// Returns a function that tests whether a table's Bloom filter may hold a term. It is fastest for terms in
    /// ascending order.
    pub fn filter_in_order(&self, table: Table) -> impl FnMut(u64) -> Result<bool> {
        let filter = &self.tables[table as usize].1;
        let mut last = None;
        move |term| {
            if !table.is_hashed() {
                return Ok(true);
            }
            let number = filter::block_of(term, filter.count as u64);
            let block = match last {
                Some((known, block)) if known == number => block,
                _ => last.insert((number, self.pages.item(filter, number, Residency::Never)?)).1,
            };
            Ok(filter::may_hold(&block, term))
        }
    }

    #[inline]
    fn may_hold(&self, table: Table, term: u64) -> Result<bool> {
        let (entries, filter) = &self.tables[table as usize];
        if !table.is_hashed() || entries.count == 0 {
            return Ok(entries.count > 0);
        }
        // Every new key is looked for in every file, so a filter is worth its byte and a half for each node.
        let block =
            self.pages.item(filter, filter::block_of(term, filter.count as u64), Residency::Always)?;
        Ok(filter::may_hold(&block, term))
    }

    /// Brings these terms' filter blocks into the processor's cache. In one tight loop, the waits for memory overlap.
    pub fn warm_filter(&self, table: Table, terms: &[u64]) {
        let (_, filter) = &self.tables[table as usize];
        let wanted = terms
            .iter()
            .filter_map(|&term| filter.resident_item(filter::block_of(term, filter.count as u64)));
        std::hint::black_box(wanted.fold(0, |seen, [first, .., last]| seen ^ first ^ last));
    }

    #[inline]
    fn entry(&self, section: &Section<8>, n: usize) -> Result<Entry> {
        self.pages.item(section, n, Residency::IfRoom)
    }

    /// Returns the position of the first of `items` that is at least `bound`, or `items.end` if there is none.
    fn lower_bound(&self, section: &Section<8>, mut items: Range<usize>, bound: u128) -> Result<usize> {
        while !items.is_empty() {
            let middle = items.start.midpoint(items.end);
            let item = u64::from_le_bytes(self.entry(section, middle)?);
            if u128::from(item) < bound { items.start = middle + 1 } else { items.end = middle }
        }
        Ok(items.start)
    }

    /// Returns a narrow range of items in which to search for `bound`. Hashes are spread evenly, so an item's value
    /// tells roughly how far away `bound` is.
    fn near_hash(&self, section: &Section<8>, bound: u128) -> Result<Range<usize>> {
        const MAX_GUESSES: usize = 8;
        let distance = |item: u64| ((bound as i128 - i128::from(item)) * section.count as i128) >> u64::BITS;
        let mut items = 0..section.count;
        let mut guess = distance(0);
        for _ in 0..MAX_GUESSES {
            if items.is_empty() {
                break;
            }
            let place = guess.clamp(items.start as i128, items.end as i128 - 1) as usize;
            let item = u64::from_le_bytes(self.entry(section, place)?);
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

    /// Returns up to `limit` entries whose terms are in `terms`.
    fn between(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<Entry>> {
        let section = &self.tables[table as usize].0;
        let least = u128::from(terms.start) << POSITION_BITS;
        let among = if table.is_hashed() { self.near_hash(section, least)? } else { 0..section.count };
        let start = self.lower_bound(section, among, least)?;
        // A hash is seldom shared, so its entries end near their start.
        let bound = u128::from(terms.end) << POSITION_BITS;
        let near = start + 4;
        let is_near =
            near < section.count && u128::from(u64::from_le_bytes(self.entry(section, near)?)) >= bound;
        let furthest = if is_near { near } else { section.count };
        let found =
            start..self.lower_bound(section, start..furthest, bound)?.min(start.saturating_add(limit));
        let entries = match found.len() <= FEW_ENTRIES {
            true => found.map(|n| self.entry(section, n)).collect::<Result<_>>()?,
            false => self.pages.items(section, found)?,
        };
        let is_sound =
            |entry| terms.contains(&entry::term(entry)) && entry::position(entry) < self.ids.count as u64;
        if !entries.iter().all(is_sound) {
            return Err(self.wrong("an entry is out of order, or points outside it"));
        }
        Ok(entries)
    }
}

impl IndexPart for IndexFile {
    fn nodes(&self) -> Range<u64> {
        self.footer.start..self.footer.end.size
    }

    #[inline]
    fn id(&self, index: u64) -> Result<NodeId> {
        Ok(NodeId(self.pages.item(&self.ids, (index - self.footer.start) as usize, Residency::Never)?))
    }

    fn add_ids(&self, nodes: Range<u64>, ids: &mut Vec<NodeId>) -> Result<()> {
        let items = (nodes.start - self.footer.start) as usize..(nodes.end - self.footer.start) as usize;
        self.pages.each_block(&self.ids, items, |block| ids.extend(block.iter().copied().map(NodeId)))
    }

    fn kept_hash(&self, position: u64) -> Result<Hash> {
        let n = (position - kept_count(self.footer.start)) as usize;
        Ok(Hash(self.pages.item(&self.kept, n, Residency::IfRoom)?))
    }

    fn frame_near(&self, index: u64) -> Result<(u64, u64)> {
        let after = self.frames_before(index - self.footer.start + 1)?;
        let last = after.checked_sub(1).ok_or_else(|| self.wrong("it lacks its first frame"))?;
        let noted = u64::from_le_bytes(self.entry(&self.frames, last)?);
        Ok((self.footer.start + (noted >> TERM_BITS), noted % Position::LIMIT))
    }

    #[inline]
    fn entries(&self, table: Table, term: u64) -> Result<Cow<'_, [Entry]>> {
        match self.may_hold(table, term)? {
            true => self.between(table, term..term + 1, usize::MAX).map(Cow::from),
            false => Ok(Cow::Borrowed(&[])),
        }
    }

    fn search(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<u64>> {
        Ok(self
            .between(table, terms, limit)?
            .iter()
            .map(|entry| self.footer.start + entry::position(entry))
            .collect())
    }

    fn members_around(&self, first: u64, index: u64) -> Result<[Option<u64>; 2]> {
        let section = &self.tables[Table::Members as usize].0;
        let nodes = self.nodes();
        let position = index.clamp(nodes.start, nodes.end) - nodes.start;
        let after = self.lower_bound(
            section,
            0..section.count,
            (u128::from(first) << POSITION_BITS) + u128::from(position),
        )?;
        let member = |place: Option<usize>, side: Range<u64>| {
            let entry = place
                .filter(|&place| place < section.count)
                .map(|place| self.entry(section, place))
                .transpose()?;
            match entry
                .filter(|entry| entry::term(entry) == first)
                .map(|entry| nodes.start + entry::position(&entry))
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
        while let [entry] = &self.between(Table::Members, terms.clone(), 1)?[..] {
            starts.push(entry::term(entry));
            terms.start = entry::term(entry) + 1;
        }
        Ok(starts)
    }
}

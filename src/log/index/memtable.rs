//! The newest part of the index, in memory until it is written out as a file.

use std::{borrow::Cow, ops::Range, sync::OnceLock};

use foldhash::HashMap;
use hashbrown::{HashTable, hash_table};

use super::{
    directory::{IndexDirectory, Keep},
    entry::{self, Entry, TERM_BITS, Table},
    file::{Footer, IndexFile},
    part::IndexPart,
};
use crate::{
    error::{Error, Result},
    merkle::{Tree, hash::Hash, kept_count},
    node::NodeId,
    parallel::try_each,
    segment::{Frame, Position},
};

/// The number of nodes at which the in-memory index is full, and takes about 15 MB. It also bounds how many nodes a
/// reader must scan while a writer is running, apart from one commit.
const MAX_NODES: usize = 1 << 17;
const MAX_CHILDREN: usize = 1 << 20;
/// The minimum distance in bytes between two frame offsets that the index records in one segment.
const NOTE_EVERY_BYTES: u64 = 4096;

pub(crate) struct Memtable {
    start: u64,
    pub root_before: Hash,
    pub end: Position,
    pub tree: Tree,
    pub(super) ids: Vec<NodeId>,
    pub(super) kept: Vec<Hash>,
    /// The recorded starts of segment frames. Each has its first node's position in the high bits, and its file offset
    /// in the low bits.
    pub(super) frames: Vec<u64>,
    last_noted: Option<Position>,
    /// Each table's packed entries, in the order of their nodes.
    pub(super) tables: [Vec<u64>; 4],
    /// A hash lookup for each table, built on first use, since a bulk append never queries most tables.
    lookups: [OnceLock<Lookup>; 4],
}

impl Memtable {
    /// Returns an empty memtable that begins at `start`. `tree` is the Merkle tree of the nodes before that position.
    pub fn new(start: Position, tree: Tree) -> Self {
        Self {
            start: start.size,
            root_before: tree.root(),
            end: start,
            tree,
            ids: Vec::new(),
            kept: Vec::new(),
            frames: Vec::new(),
            last_noted: None,
            tables: Default::default(),
            lookups: Default::default(),
        }
    }

    /// Empties the memtable once it is in a file. Its memory is kept for the nodes that follow.
    pub fn restart(&mut self) {
        (self.start, self.root_before, self.last_noted) = (self.end.size, self.tree.root(), None);
        self.ids.clear();
        self.kept.clear();
        self.frames.clear();
        self.tables.iter_mut().for_each(Vec::clear);
        self.lookups.iter_mut().filter_map(OnceLock::get_mut).for_each(Lookup::clear);
    }

    pub fn is_full(&self) -> bool {
        self.ids.len() >= MAX_NODES || self.tables[Table::Children as usize].len() >= MAX_CHILDREN
    }

    /// Moves the memtable's end to the end of `frame`, whose nodes are added next. It also records the frame's file
    /// offset for lookups, unless an offset less than 4 KiB earlier in the same segment is recorded.
    pub fn begin(&mut self, frame: &Frame) {
        let at = frame.start;
        if self
            .last_noted
            .is_none_or(|last| last.segment != at.segment || at.offset >= last.offset + NOTE_EVERY_BYTES)
        {
            self.frames.push((at.size - self.start) << TERM_BITS | at.offset);
            self.last_noted = Some(at);
        }
        self.end = frame.end;
    }

    /// Adds an entry under `term` for the next node. Call [`Self::push`] once all of that node's entries are added.
    #[inline]
    pub fn add(&mut self, table: Table, term: u64) {
        let packed = entry::pack(term, self.ids.len() as u64);
        self.tables[table as usize].push(packed);
        if let Some(lookup) = self.lookups[table as usize].get_mut() {
            lookup.insert(packed.to_le_bytes());
        }
    }

    #[inline]
    pub fn push(&mut self, id: NodeId) {
        self.ids.push(id);
        self.tree.push(Hash::leaf(&id.0), |hash| self.kept.push(hash));
    }

    /// Returns the term and the node index of each entry in a table.
    fn unpacked(&self, table: Table) -> impl Iterator<Item = (u64, u64)> {
        let entries = self.tables[table as usize].iter().map(|packed| packed.to_le_bytes());
        entries.map(|entry| (entry::term(&entry), self.start + entry::position(&entry)))
    }
}

impl IndexPart for Memtable {
    fn nodes(&self) -> Range<u64> {
        self.start..self.start + self.ids.len() as u64
    }

    fn id(&self, index: u64) -> Result<NodeId> {
        Ok(self.ids[(index - self.start) as usize])
    }

    fn add_ids(&self, nodes: Range<u64>, ids: &mut Vec<NodeId>) -> Result<()> {
        ids.extend_from_slice(
            &self.ids[(nodes.start - self.start) as usize..(nodes.end - self.start) as usize],
        );
        Ok(())
    }

    fn kept_hash(&self, position: u64) -> Result<Hash> {
        Ok(self.kept[(position - kept_count(self.start)) as usize])
    }

    fn frame_near(&self, index: u64) -> Result<(u64, u64)> {
        let noted =
            self.frames[self.frames.partition_point(|noted| noted >> TERM_BITS <= index - self.start) - 1];
        Ok((self.start + (noted >> TERM_BITS), noted % Position::LIMIT))
    }

    #[inline]
    fn entries(&self, table: Table, term: u64) -> Result<Cow<'_, [Entry]>> {
        let lookup = self.lookups[table as usize].get_or_init(|| {
            let mut lookup = Lookup::default();
            for packed in self.tables[table as usize].iter() {
                lookup.insert(packed.to_le_bytes());
            }
            lookup
        });
        Ok(lookup.get(term).into())
    }

    fn search(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<u64>> {
        Ok(self
            .unpacked(table)
            .filter(|(term, _)| terms.contains(term))
            .map(|(_, index)| index)
            .take(limit)
            .collect())
    }

    fn members_around(&self, first: u64, index: u64) -> Result<[Option<u64>; 2]> {
        let members = self.entries(Table::Members, first)?;
        let index_of = |entry: &Entry| self.start + entry::position(entry);
        let (before, rest) = members.split_at(members.partition_point(|entry| index_of(entry) < index));
        Ok([before.last(), rest.first()].map(|entry| entry.map(index_of)))
    }

    fn run_starts(&self, among: Range<u64>) -> Result<Vec<u64>> {
        Ok(self
            .unpacked(Table::Members)
            .filter(|(first, index)| first == index && among.contains(index))
            .map(|(first, _)| first)
            .collect())
    }
}

/// A map from terms to entries. Most terms have one entry, which costs eight bytes and no allocation.
#[derive(Default)]
struct Lookup {
    first: HashTable<Entry>,
    /// All the entries of each term that has several.
    several: HashMap<u64, Vec<Entry>>,
}

impl Lookup {
    #[inline]
    fn hash(term: u64) -> u64 {
        let mixed = term.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 32
    }

    #[inline]
    fn insert(&mut self, new: Entry) {
        let term = entry::term(&new);
        match self.first.entry(
            Self::hash(term),
            |old| entry::term(old) == term,
            |old| Self::hash(entry::term(old)),
        ) {
            hash_table::Entry::Vacant(slot) => _ = slot.insert(new),
            hash_table::Entry::Occupied(first) => {
                self.several.entry(term).or_insert_with(|| vec![*first.get()]).push(new)
            }
        }
    }

    #[inline]
    fn get(&self, term: u64) -> &[Entry] {
        let Some(first) = self.first.find(Self::hash(term), |old| entry::term(old) == term) else {
            return &[];
        };
        self.several.get(&term).map_or(std::slice::from_ref(first), Vec::as_slice)
    }

    fn clear(&mut self) {
        self.first.clear();
        self.several.clear();
    }
}

impl Memtable {
    /// Writes the memtable as an index file. Its tables are left sorted, which does not affect lookups.
    pub fn write(&mut self, directory: &IndexDirectory, keep: Keep) -> Result<IndexFile> {
        // Starting threads costs more than sorting a few entries.
        let tables_per_thread = if self.ids.len() < 4096 { Table::ALL.len() } else { 1 };
        try_each(self.tables.chunks_mut(tables_per_thread), |tables| {
            for table in tables.iter_mut() {
                table.sort_unstable();
            }
            Ok::<_, Error>(())
        })?;
        let footer = Footer {
            start: self.nodes().start,
            end: self.end,
            root_before: self.root_before,
            root_after: self.tree.root(),
            frames: self.frames.len() as u64,
            entries: self.tables.each_ref().map(|table| table.len() as u64),
        };
        directory.add(&footer, keep, |pages| {
            pages.put(self.ids.iter().map(|id| id.0))?;
            pages.put(self.kept.iter().map(|hash| hash.0))?;
            pages.put(self.frames.iter().map(|noted| noted.to_le_bytes()))?;
            let mut tables = Table::ALL.into_iter().zip(&self.tables);
            tables.try_for_each(|(table, entries)| {
                pages.put_table(table, entries.len() as u64, entries.iter().copied())
            })
        })
    }
}

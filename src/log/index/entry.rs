//! The entries that the index's lookup tables hold for a node.
//!
//! Every table maps a 38-bit term to node positions. A term that is a hash only yields candidates, and the node's own
//! record decides. No payload goes into any table.

use std::ops::Range;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    node::{
        Header, Index, NodeId,
        erasure::Erasure,
        header::{HeaderView, is_own_run, source_in, within_of},
        page,
    },
    segment::{Head, Source, log_id::LogId},
};

pub const TERM_BITS: u32 = 38;
pub const POSITION_BITS: u32 = 64 - TERM_BITS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    /// The index table that maps the first bits of an id to its node.
    Ids,
    /// The index table for names. It maps a key's hash to its node, a run name's hash to the run's first node, and a
    /// [`Subject`]'s hash to the nodes that refer to it.
    Names,
    /// The table from the index of a run's first node to all the run's nodes.
    Members,
    /// The table from a node's index to its children. The next node of the same run is the usual child, and is left
    /// out.
    Children,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Ids, Self::Names, Self::Members, Self::Children];

    /// Returns whether the table's terms (its lookup keys) are hashes. Most lookups in such a table find nothing, so it
    /// has a Bloom filter.
    pub fn is_hashed(self) -> bool {
        matches!(self, Self::Ids | Self::Names)
    }
}

/// An entry of an index table: a little-endian number with a term (the lookup key) in its high bits, and in its low
/// bits a node's position within its part of the index. Sorting the numbers orders by term and then by position.
pub type Entry = [u8; 8];

pub fn pack(term: u64, position: u64) -> u64 {
    term << POSITION_BITS | position
}

pub fn term(entry: &Entry) -> u64 {
    u64::from_le_bytes(*entry) >> POSITION_BITS
}

pub fn position(entry: &Entry) -> u64 {
    u64::from_le_bytes(*entry) & ((1 << POSITION_BITS) - 1)
}

pub fn id_term(id: &NodeId) -> u64 {
    u64::from_be_bytes(id.0.as_chunks().0[0]) >> POSITION_BITS
}

/// A category of runs that the index can list. Each is a reserved term (lookup key) of the names table, which no name
/// hashes to, and maps to the first node of every run in the category.
#[derive(Clone, Copy)]
pub enum Starts {
    /// The runs of records that any log wrote about itself.
    Records,
    /// The runs of adoption records, one for each source log. Records that were themselves adopted are left out.
    Sources,
    /// The runs that hold the versions of pages.
    Pages,
}

impl Starts {
    const RESERVED: u64 = 8;
}

/// A node's key or a run's name, as the index looks it up, with the log that it came from. Each such source has its own
/// namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name<'a> {
    source: Source,
    is_run: bool,
    text: &'a [u8],
}

impl<'a> Name<'a> {
    pub fn key(source: Source, text: &'a [u8]) -> Self {
        Self { source, is_run: false, text }
    }

    pub fn run(source: Source, text: &'a [u8]) -> Self {
        Self { source, is_run: true, text }
    }

    /// Returns the name's hash. It is seeded by the log's random id, so that a client that can only append cannot
    /// choose many names with the same term.
    #[inline]
    pub fn hash(&self, log: LogId) -> u64 {
        hash(self.text, self.source.0 << 1 | u64::from(self.is_run), log)
    }

    #[inline]
    pub fn term(&self, log: LogId) -> u64 {
        term_of(self.hash(log))
    }

    pub fn is_of(&self, head: &Head<'_>) -> bool {
        head.source == self.source
            && Some(self.text) == if self.is_run { Some(head.names.run) } else { head.names.key }
    }
}

#[inline]
fn hash(text: &[u8], namespace: u64, log: LogId) -> u64 {
    xxh3_64_with_seed(text, u64::from_le_bytes(log.0.as_chunks().0[1]) ^ namespace)
}

#[inline]
fn term_of(hash: u64) -> u64 {
    (hash >> POSITION_BITS).max(Starts::RESERVED)
}

/// Something by which the index finds the nodes that refer to it: an enclosing step, a record's name, or a block of
/// erased nodes.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The key of an enclosing step, which finds the steps that have that key as their `within`.
    Enclosing(Source, &'a [u8]),
    /// The `name` of one of the log's own records, such as the run that a hold is on.
    RecordName(&'a [u8]),
    /// A block of node indexes, which finds the erasure records that cover any of them or, with `is_summary`, the
    /// erasure summaries.
    Erased { block: Block, is_summary: bool },
}

impl Subject<'_> {
    pub fn term(self, log: LogId) -> u64 {
        term_of(match self {
            Self::Enclosing(source, key) => hash(key, 1 << 56 | source.0, log),
            Self::RecordName(name) => hash(name, 2 << 56, log),
            Self::Erased { block, is_summary } => hash(
                &block.number.to_le_bytes(),
                (3 + u64::from(is_summary)) << 56 | u64::from(block.bits),
                log,
            ),
        })
    }
}

/// An aligned range of 2^`bits` node indexes. Blocks come in several sizes, so that any range lies in two of one size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    bits: u32,
    number: u64,
}

impl Block {
    const BITS: [u32; 6] = [6, 12, 18, 24, 30, 37];

    /// Returns the blocks of every size that overlap `nodes`, which must not be empty.
    pub fn overlapping(nodes: &Range<u64>) -> impl Iterator<Item = Self> {
        Self::BITS.into_iter().flat_map(|bits| Self::of_size(bits, nodes))
    }

    /// Returns the one or two smallest blocks that hold `nodes`.
    fn holding(nodes: &Range<u64>) -> impl Iterator<Item = Self> {
        let fits = |&bits: &u32| ((nodes.end - 1) >> bits) - (nodes.start >> bits) <= 1;
        Self::BITS.into_iter().find(fits).into_iter().flat_map(|bits| Self::of_size(bits, nodes))
    }

    fn of_size(bits: u32, nodes: &Range<u64>) -> impl Iterator<Item = Self> + use<> {
        (nodes.start >> bits..=(nodes.end - 1) >> bits).map(move |number| Self { bits, number })
    }
}

/// Returns the lookup subjects under which one of a log's own records is indexed: the blocks of nodes that an erasure
/// record covers, or else the record's `name`.
#[cold]
fn subjects_of_record<'a>(head: &Head<'a>, id: &NodeId) -> Vec<Subject<'a>> {
    let header = Header::decode(head.header).ok();
    match header.and_then(|header| Erasure::read(Index(head.index), *id, &header, &header.run)) {
        Some(Erasure { nodes, is_summary, .. }) => {
            let mut blocks: Vec<_> = nodes.iter().flat_map(Block::holding).collect();
            blocks.sort_unstable();
            blocks.dedup();
            blocks.into_iter().map(|block| Subject::Erased { block, is_summary }).collect()
        }
        None => HeaderView::of(head.header)
            .and_then(|header| header.name)
            .map(Subject::RecordName)
            .into_iter()
            .collect(),
    }
}

/// The indexes of a run's first node and its head.
#[derive(Clone, Copy)]
pub struct RunEnds {
    pub first: u64,
    pub head: u64,
}

/// Calls `add` with every table and term under which a node is indexed. `run` is the node's run as it was before the
/// node, or `None` if the node begins it.
#[inline]
pub fn terms_of(
    head: &Head<'_>,
    id: &NodeId,
    log: LogId,
    run: Option<RunEnds>,
    mut add: impl FnMut(Table, u64),
) {
    add(Table::Ids, id_term(id));
    if let Some(key) = head.names.key {
        add(Table::Names, Name::key(head.source, key).term(log));
    }
    if run.is_none() {
        add(Table::Names, Name::run(head.source, head.names.run).term(log));
        if is_own_run(head.names.run) {
            add(Table::Names, Starts::Records as u64);
        }
        if head.source == Source::LOCAL && source_in(head.names.run).is_some() {
            add(Table::Names, Starts::Sources as u64);
        }
        if head.names.run.starts_with(page::RUN_PREFIX.as_bytes()) {
            add(Table::Names, Starts::Pages as u64);
        }
    }
    if is_own_run(head.names.run) {
        for subject in subjects_of_record(head, id) {
            add(Table::Names, subject.term(log));
        }
    } else if let Some(key) = within_of(head.header) {
        add(Table::Names, Subject::Enclosing(head.source, key).term(log));
    }
    add(Table::Members, run.map_or(head.index, |run| run.first));
    for parent in head.parents().filter(|&parent| run.is_none_or(|run| run.head != parent)) {
        add(Table::Children, parent);
    }
}

/// A cache of the ends of recently seen runs, which saves a lookup for nearly every node.
#[derive(Default)]
pub struct RecentRuns(HashTable<Recent>);

struct Recent {
    hash: u64,
    source: Source,
    name: Box<[u8]>,
    ends: RunEnds,
}

impl RecentRuns {
    const MAX: usize = 1 << 15;

    /// Clears the cache if it is full. Call this only when an index lookup would find every node seen so far.
    pub fn trim(&mut self) {
        if self.0.len() >= Self::MAX {
            self.0.clear();
        }
    }

    pub fn get(&self, run: Name<'_>, log: LogId) -> Option<RunEnds> {
        self.0
            .find(run.hash(log), |recent| Name::run(recent.source, &recent.name) == run)
            .map(|recent| recent.ends)
    }

    /// Makes `head` the newest node of its run, and returns the run's first and newest nodes from before that, or
    /// `None` for a new run. It calls `look_up` if the run is not cached.
    #[inline]
    pub fn advance<E>(
        &mut self,
        head: &Head<'_>,
        log: LogId,
        look_up: impl FnOnce(Name<'_>) -> Result<Option<RunEnds>, E>,
    ) -> Result<Option<RunEnds>, E> {
        let run = Name::run(head.source, head.names.run);
        let hash = run.hash(log);
        if let Some(recent) = self.0.find_mut(hash, |recent| Name::run(recent.source, &recent.name) == run) {
            let before = recent.ends;
            recent.ends.head = head.index;
            return Ok(Some(before));
        }
        let before = look_up(run)?;
        let ends = RunEnds { first: before.map_or(head.index, |run| run.first), head: head.index };
        self.0.insert_unique(
            hash,
            Recent { hash, source: run.source, name: run.text.into(), ends },
            |recent| recent.hash,
        );
        Ok(before)
    }
}

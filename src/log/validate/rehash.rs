//! Recomputing ids and tree hashes from stored bytes. Reading, sealing and auditing all rest on this.

use std::{borrow::Cow, ops::Range};

use crate::{
    disk::{File, Files},
    error::Error,
    error::Result,
    node::{Node, NodeId, erasure::Erasures, hash, lanes},
    segment::{Depth, Frame, Record},
};

/// A source of the ids that stored nodes are checked against.
pub(crate) trait KnownIds {
    /// Returns how many nodes, from the start of the log, have a known id.
    fn count(&self) -> u64;

    /// Returns the known id of node `index`, which must be below [`Self::count`].
    fn id(&self, index: u64) -> Result<NodeId>;

    /// Returns the known ids of a range of nodes, which must all be below [`Self::count`].
    fn ids(&self, nodes: Range<u64>) -> Result<Vec<NodeId>> {
        nodes.map(|index| self.id(index)).collect()
    }
}

/// Stored nodes whose ids have been recomputed from their contents, and found to match the known ids.
pub(crate) struct Rehashed<'a> {
    pub records: Vec<Record<'a>>,
    ids: Vec<NodeId>,
    /// The ids of all the records' parents, end to end. `ends` has the position at which each record's parents end.
    parents: Vec<NodeId>,
    ends: Vec<usize>,
}

impl<'a> Rehashed<'a> {
    /// Checks the frames' checksums, and that each of their records hashes to its known id.
    pub fn frames(known: &impl KnownIds, frames: &'a [Frame]) -> Result<Self> {
        let mut records =
            Vec::with_capacity(frames.iter().map(|frame| frame.nodes().count().min(4096)).sum());
        let mut unreadable = None;
        for frame in frames {
            let intact = frame.check(Depth::Whole);
            unreadable = intact.and(frame.append_records(&mut records)).err();
            if unreadable.is_some() {
                break;
            }
        }
        // A checksum can only blame a whole frame, so a wrong hash, which names one node, is reported first.
        let rehashed = Self::records(known, records)?;
        unreadable.map_or(Ok(rehashed), |damage| Err(damage.into()))
    }

    pub fn records(known: &impl KnownIds, records: Vec<Record<'a>>) -> Result<Self> {
        let mut parents = Vec::with_capacity(records.len());
        let mut ends = Vec::with_capacity(records.len());
        // Records are consecutive, and most of their parents are among them.
        let first = records.first().map_or(0, |record| record.head.index);
        let own_ids = known.ids(first..known.count().min(first + records.len() as u64))?;
        let own_id = |index: u64| own_ids.get(index.wrapping_sub(first) as usize).copied();
        for record in &records {
            if record.head.index >= known.count() {
                return Err(record.damage("the log should have ended before it").into());
            }
            for parent in record.head.parents() {
                parents.push(match own_id(parent) {
                    Some(id) => id,
                    None => known.id(parent)?,
                });
            }
            ends.push(parents.len());
        }
        let mut rehashed = Self { records, ids: Vec::new(), parents, ends };
        let digests = lanes::content_digests(&rehashed.records);
        let ids = lanes::ids(digests.iter().enumerate().map(|(n, digest)| (digest, rehashed.parents_of(n))));
        for (n, (record, &id)) in rehashed.records.iter().zip(&ids).enumerate() {
            if record.stored_id().is_some_and(|stored| stored != id)
                || !rehashed.parents_of(n).is_sorted_by(|a, b| a < b)
            {
                return Err(record.damage("it no longer hashes to its id").into());
            }
            if own_id(record.head.index) != Some(id) && known.id(record.head.index)? != id {
                let cause = match record.stored_id() {
                    Some(_) => "its id is not the one in the tree",
                    None => "it no longer hashes to its id",
                };
                return Err(record.damage(cause).into());
            }
        }
        rehashed.ids = ids;
        Ok(rehashed)
    }

    fn parents_of(&self, n: usize) -> &[NodeId] {
        &self.parents[n.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[n]]
    }

    /// Returns the `n`th record as a node, with its `source` unset.
    pub fn node(&self, n: usize, erasures: &Erasures) -> Result<Node> {
        Ok(self.records[n].to_node(self.ids[n], self.parents_of(n).to_vec(), erasures)?)
    }
}

/// Returns the ids of the nodes in a frame that is loaded to [`Depth::Ids`]: the stored ids, or else the ids that the
/// nodes hash to. The ids of the nodes before the frame must be known.
pub(crate) fn ids_in<'a>(known: &impl KnownIds, frame: &'a Frame) -> Result<Cow<'a, [[u8; 32]]>> {
    if !frame.ids().is_empty() {
        return Ok(frame.ids().into());
    }
    hash_ids(frame, known).map(Cow::from)
}

/// Computes the ids of a frame's nodes from their contents, given the ids of the nodes before the frame.
pub(crate) fn hash_ids(frame: &Frame, known: &impl KnownIds) -> Result<Vec<[u8; 32]>> {
    let mut records = Vec::new();
    frame.append_records(&mut records)?;
    let digests = lanes::content_digests(&records);
    let mut ids = Vec::with_capacity(records.len());
    for (record, digest) in records.iter().zip(&digests) {
        let parents = record.head.parents().map(|parent| match parent.checked_sub(frame.start.size) {
            Some(n) => Ok(NodeId(ids[n as usize])),
            None => known.id(parent),
        });
        ids.push(hash::id(digest, &parents.collect::<Result<Vec<_>>>()?).0);
    }
    Ok(ids)
}

/// The ids of a log's first nodes, kept in a temporary file by a check that has no index.
pub(crate) struct ScratchIds {
    file: File,
    count: u64,
}

impl ScratchIds {
    pub fn new(files: &Files) -> Result<Self> {
        Ok(Self { file: files.scratch()?, count: 0 })
    }

    pub fn extend(&mut self, ids: &[NodeId]) -> Result<()> {
        self.file.write(32 * self.count, &ids.iter().flat_map(|id| id.0).collect::<Vec<_>>())?;
        self.count += ids.len() as u64;
        Ok(())
    }
}

impl KnownIds for ScratchIds {
    fn count(&self) -> u64 {
        self.count
    }

    fn id(&self, index: u64) -> Result<NodeId> {
        self.file.read(32 * index, 32)?.try_into().map(NodeId).map_err(|_| Error::BadMemory)
    }
}

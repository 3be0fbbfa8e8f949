//! Checking a cold file on its own, without the rest of the log.
//!
//! The original file is deleted if this check passes, so the check does not rest on the code that first made the hashes
//! alone. The root comes from rs_merkle, and the ids from the plain blake3 crate. Contents are hashed in vector lanes, and
//! one node of each block by that crate too.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use rs_merkle::MerkleTree;
use sha2::{Digest, Sha256};

use super::{directory::Stream, file::Cold};
use crate::{
    merkle::hash::Hash,
    node::{
        Node, NodeId, hash,
        header::{HeaderView, adopted_by},
        lanes,
    },
    parallel::try_each_in_order,
    segment::{
        error::Result,
        frame::{Depth, Frame, GROUP_BYTES},
        head::{Head, Source},
        outline::Outline,
    },
};

/// The maximum number of leaves given to rs_merkle at a time, since it keeps every level of a tree in memory.
const LEAVES_AT_ONCE: u64 = 1 << 12;

/// A cold file whose nodes lead to the root of the checkpoint in the file. The checkpoint's signature is not yet
/// checked.
pub(crate) struct Checked {
    pub cold: Arc<Cold>,
    pub ids: Vec<NodeId>,
    /// The index and id of each parent that lies in an earlier segment, by ascending index.
    pub outside: Vec<(u64, NodeId)>,
    /// The number of payloads that are erased, under the erasure records that the file carries.
    pub erased: u64,
}

/// Consecutive blocks of a cold file, their nodes' content hashes, and the number of their payloads that are erased.
struct Hashed {
    frames: Vec<Frame>,
    digests: Vec<hash::Digest>,
    erased: u64,
}

impl Cold {
    /// Checks a cold file on its own, by recomputing every node's id and the Merkle root. It fails if the file cannot be
    /// read, is malformed, or does not match the checkpoint in it.
    pub fn check(self: &Arc<Self>) -> Result<Checked> {
        let mut checked =
            Checked { cold: self.clone(), ids: Vec::new(), outside: self.outside()?, erased: 0 };
        let mut blocks = self.blocks().peekable();
        let groups = std::iter::from_fn(|| {
            let mut bytes = 0;
            let mut has_room = |block: &Range<u64>| {
                let has_room = bytes < GROUP_BYTES;
                bytes += self.block_bytes(block.start);
                has_room
            };
            let group: Vec<_> = std::iter::from_fn(|| blocks.next_if(&mut has_room)).collect();
            (!group.is_empty()).then_some(group)
        });
        try_each_in_order(
            groups,
            |group| self.hash_contents(group),
            |Hashed { frames, digests, erased }| {
                checked.erased += erased;
                for (head, digest) in frames.iter().flat_map(Frame::heads).zip(digests) {
                    let parents = checked.parents_of(&head?)?;
                    checked.ids.push(hash::id(&digest, &parents));
                }
                Ok(())
            },
        )
        .map_err(|error| self.to_full_extent(error))?;

        let frontier = &mut self.identity().frontier.iter();
        if checked.root(0..self.nodes().end, frontier) != Some(self.identity().checkpoint.root().0) {
            return Err(self.damage("they are not those that its checkpoint signs").into());
        }
        Ok(checked)
    }

    /// Loads consecutive blocks, checks their nodes' form, and hashes their contents.
    fn hash_contents(&self, blocks: Vec<Range<u64>>) -> Result<Hashed> {
        let frames =
            blocks.into_iter().map(|block| self.load(block, Depth::Whole)).collect::<Result<Vec<_>>>()?;
        let mut contents = Vec::new();
        for record in frames.iter().flat_map(Frame::records) {
            let record = record?;
            record.check_form()?;
            contents.push(record.content);
        }
        let digests = lanes::content_digests(&contents);
        for frame in &frames {
            let first = (frame.start.size - frames[0].start.size) as usize;
            if contents[first].digest() != digests[first] {
                return Err(self.damage("two ways of hashing its nodes disagree").into());
            }
            for (n, cover) in (first..).zip(self.covers(frame.nodes())?.iter().flat_map(Frame::records)) {
                let cover = cover?;
                if (cover.content.digest(), cover.content.erased()) != (digests[n], contents[n].erased()) {
                    return Err(cover.damage("its cover is not that of its payloads").into());
                }
            }
        }
        let erased = contents.iter().map(|content| u64::from(content.erased().count_ones())).sum();
        Ok(Hashed { frames, digests, erased })
    }

    /// Checks each node's source, parents and header, and returns the indexes of the parents in earlier segments. It
    /// fails if they cannot be read, or disagree with the file's summary of its headers or with its adoption records.
    pub fn check_heads(&self) -> Result<BTreeSet<u64>> {
        let mut named = BTreeSet::new();
        let mut outline = Outline::default();
        let first = self.identity().first;
        let mut adopted = 0u64;
        for block in self.blocks() {
            for head in self.load(block, Depth::Heads)?.heads() {
                let head = head?;
                if (head.source == Source::LOCAL) != (adopted == 0) || head.source.0 > head.index {
                    return Err(self.damage("a node is not of the source that it was adopted from").into());
                }
                adopted = adopted.checked_sub(1).unwrap_or_else(|| adopted_by(head.header));
                named.extend(head.parents().filter(|&parent| parent < first));
                for header in HeaderView::of(head.header).iter() {
                    outline.add(header);
                }
            }
        }
        if adopted > 0 {
            return Err(self.damage("an adoption record counts more nodes than follow it").into());
        }
        if outline == *self.outline() {
            Ok(named)
        } else {
            Err(self.damage("its outline is not that of its nodes").into())
        }
    }

    /// Returns the index and id of each parent in an earlier segment, by ascending index. It fails if the nodes' heads
    /// do not pass [`Self::check_heads`], or if the file's list of those parents is unreadable or wrong.
    pub fn outside(&self) -> Result<Vec<(u64, NodeId)>> {
        let named = self.check_heads()?;
        let mut bytes = Vec::new();
        let length = self.directory.stream_bytes(Stream::Outside);
        if length == Stream::OUTSIDE_ENTRY_BYTES * named.len() as u64 {
            self.read(Stream::Outside, 0..length, &mut bytes)?;
        }
        let entries = bytes.chunks_exact(Stream::OUTSIDE_ENTRY_BYTES as usize).filter_map(|entry| {
            Some((u64::from_le_bytes(*entry.first_chunk()?), NodeId(*entry.last_chunk()?)))
        });
        let outside: Vec<_> = entries.collect();
        if bytes.len() as u64 != length || !outside.iter().map(|(index, _)| index).eq(&named) {
            return Err(self.damage("its list of earlier parents is wrong").into());
        }
        Ok(outside)
    }
}

impl Checked {
    /// Returns the nodes of one of the file's blocks. It fails if the block cannot be read, or if a node no longer
    /// hashes to its id.
    pub fn nodes(&self, block: Range<u64>) -> Result<Vec<Node>> {
        let frame = self.cold.load(block, Depth::Whole)?;
        let nodes = frame.records().map(|record| {
            let record = record?;
            let id = self.id(record.head.index);
            let parents = self.parents_of(&record.head)?;
            // The file is read a second time, and could have been changed since the first.
            match hash::id(&record.content.digest(), &parents) {
                again if Some(again) == id => Ok(record.to_node(again, parents, &Default::default())?),
                _ => Err(record.damage("it no longer hashes to its id").into()),
            }
        });
        nodes.collect()
    }

    /// Returns the number of erased payloads among those of `nodes` that are in the file. It fails if they cannot be read.
    pub fn erased_among(&self, nodes: &Range<u64>) -> Result<u64> {
        if self.erased == 0 || *nodes == self.cold.nodes() {
            return Ok(self.erased);
        }
        let mut erased = 0;
        for block in self.cold.by_block(nodes) {
            for record in self.cold.load(block, Depth::Whole)?.records() {
                erased += u64::from(record?.content.erased().count_ones());
            }
        }
        Ok(erased)
    }

    /// Checks `stub`, the local file that is to replace this cold file on eviction. It fails if the stub cannot be
    /// read, or does not have the cold file's directory, heads and ids.
    pub fn check_stub(&self, stub: &Cold) -> Result<()> {
        let mut ids = Vec::new();
        stub.read(Stream::Ids, 0..stub.directory.stream_bytes(Stream::Ids), &mut ids)?;
        if stub.is_stub_of(&self.cold)? && ids.as_chunks().0.iter().eq(self.ids.iter().map(|id| &id.0)) {
            return Ok(());
        }
        Err(stub.damage("it does not read back as it was written").into())
    }

    fn id(&self, index: u64) -> Option<NodeId> {
        match index.checked_sub(self.cold.identity().first) {
            Some(n) => self.ids.get(n as usize).copied(),
            None => {
                Some(self.outside[self.outside.binary_search_by_key(&index, |&(index, _)| index).ok()?].1)
            }
        }
    }

    fn parents_of(&self, head: &Head<'_>) -> Result<Vec<NodeId>> {
        let parents: Option<Vec<_>> = head.parents().map(|parent| self.id(parent)).collect();
        let in_order = parents.filter(|parents| parents.is_sorted_by(|a, b| a < b));
        Ok(in_order
            .ok_or_else(|| self.cold.damage("a node or one of its parents no longer hashes to its id"))?)
    }

    /// Returns the root over `leaves` (RFC 6962, section 2.1). The subtrees before the file's first node are needed in
    /// the same order in which `frontier` lists them.
    fn root<'a>(
        &self,
        leaves: Range<u64>,
        frontier: &mut impl Iterator<Item = &'a Hash>,
    ) -> Option<[u8; 32]> {
        let first = self.cold.identity().first;
        let count = leaves.end - leaves.start;
        let hashes: Vec<_> = if leaves.end <= first {
            return frontier.next().map(|hash| hash.0);
        } else if leaves.start >= first && count <= LEAVES_AT_ONCE {
            let ids = &self.ids[(leaves.start - first) as usize..][..count as usize];
            ids.iter().map(|id| <Rfc6962 as rs_merkle::Hasher>::hash(&id.0)).collect()
        } else {
            let middle = leaves.start + count.next_power_of_two() / 2;
            vec![self.root(leaves.start..middle, frontier)?, self.root(middle..leaves.end, frontier)?]
        };
        second_root(&hashes)
    }
}

/// Returns the root over some leaf hashes, computed by rs_merkle as an independent check on our own tree.
pub(crate) fn second_root(leaves: &[[u8; 32]]) -> Option<[u8; 32]> {
    MerkleTree::<Rfc6962>::from_leaves(leaves).root()
}

#[derive(Clone)]
struct Rfc6962;

impl rs_merkle::Hasher for Rfc6962 {
    type Hash = [u8; 32];

    fn hash(entry: &[u8]) -> [u8; 32] {
        Sha256::new_with_prefix([0]).chain_update(entry).finalize().into()
    }

    fn concat_and_hash(left: &[u8; 32], right: Option<&[u8; 32]>) -> [u8; 32] {
        let both =
            |right| Sha256::new_with_prefix([1]).chain_update(left).chain_update(right).finalize().into();
        right.map_or(*left, both)
    }
}

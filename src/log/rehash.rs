//! Recomputing ids and tree hashes from stored bytes. Reading, sealing and auditing all rest on this.

use std::ops::Range;

use super::{
    Result,
    parallel::{pieces, try_each},
    view::View,
};
use crate::{
    merkle::{Hash, KEPT_LEVEL, Subtrees},
    node::{Header, Index, Node, NodeId, Payload, Payloads, Value, lanes},
    segment::{Depth, Frame, Record},
};

/// How much one thread takes at a time: enough to fill the lanes, little enough to stay in its cache.
const GROUP_BYTES: u64 = 512 << 10;

/// Records that hash to the ids in the tree.
pub(super) struct Rehashed<'a> {
    pub records: Vec<Record<'a>>,
    /// All their parents, end to end, and where each record's stop.
    parents: Vec<NodeId>,
    ends: Vec<usize>,
}

impl<'a> Rehashed<'a> {
    /// Checks whole frames, checksums included.
    pub fn frames(view: &View, frames: &'a [Frame]) -> Result<Self> {
        let mut records = Vec::with_capacity(frames.iter().map(|frame| frame.nodes().count().min(512)).sum());
        let mut unreadable = None;
        for frame in frames {
            let intact = frame.check(Depth::Whole);
            unreadable = intact
                .and(frame.records().try_for_each(|record| record.map(|record| records.push(record))))
                .err();
            if unreadable.is_some() {
                break;
            }
        }
        // A checksum can only blame a whole frame, so the hashes get the first word.
        let rehashed = Self::records(view, records)?;
        unreadable.map_or(Ok(rehashed), |damage| Err(damage.into()))
    }

    pub fn records(view: &View, records: Vec<Record<'a>>) -> Result<Self> {
        let (mut parents, mut ends) = (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()));
        for record in &records {
            if record.head.index >= view.size() {
                return Err(record.damage("the log should have ended before it").into());
            }
            for parent in record.head.parents() {
                parents.push(view.id(parent)?);
            }
            ends.push(parents.len());
        }
        let rehashed = Self { records, parents, ends };
        let digests =
            lanes::content_digests(&rehashed.records.iter().map(|record| record.content).collect::<Vec<_>>());
        let ids = lanes::ids(digests.iter().enumerate().map(|(n, digest)| (digest, rehashed.parents_of(n))));
        for (n, (record, id)) in rehashed.records.iter().zip(ids).enumerate() {
            if id != record.head.id || !rehashed.parents_of(n).is_sorted_by(|a, b| a < b) {
                return Err(record.damage("it no longer hashes to its id").into());
            }
            if id != view.id(record.head.index)? {
                return Err(record.damage("its id is not the one in the tree").into());
            }
        }
        Ok(rehashed)
    }

    fn parents_of(&self, n: usize) -> &[NodeId] {
        &self.parents[n.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[n]]
    }

    /// The `n`th record as a node.
    pub fn node(&self, n: usize) -> Result<Node> {
        let record = &self.records[n];
        let decode = || {
            let [input, output, meta] = record.content.payloads.0.map(|bytes| match bytes {
                Some(bytes) => Value::from_stored(bytes).map(Payload::Present),
                None => Ok(Payload::Absent),
            });
            Ok(Node {
                index: Index(record.head.index),
                id: record.head.id,
                header: Header::decode(record.head.header)?.into_owned(),
                parents: self.parents_of(n).to_vec(),
                payloads: Payloads([input?, output?, meta?]),
                seed: Some(record.content.seed),
            })
        };
        decode().map_err(|cause: crate::node::Invalid| record.damage(cause.to_string()).into())
    }
}

/// Gathers frames into groups for [`Rehashed::frames`]. An error comes after the frames before it.
pub(super) fn in_groups(
    frames: impl Iterator<Item = Result<Frame>>,
) -> impl Iterator<Item = Result<Vec<Frame>>> {
    let mut frames = frames.peekable();
    std::iter::from_fn(move || {
        let mut group = match frames.next()? {
            Ok(first) => vec![first],
            Err(error) => return Some(Err(error)),
        };
        let mut bytes = group[0].byte_count();
        while let Some(Ok(frame)) = frames.next_if(|frame| bytes < GROUP_BYTES && frame.is_ok()) {
            bytes += frame.byte_count();
            group.push(frame);
        }
        Some(Ok(group))
    })
}

/// Rehashes frames on all cores and shows each group to `inspect`. The error is the first in the log.
pub(super) fn check_nodes(
    view: &View,
    frames: impl Iterator<Item = Result<Frame>> + Send,
    inspect: impl Fn(&[Frame], &Rehashed<'_>) -> Result<()> + Sync,
) -> Result<()> {
    try_each(in_groups(frames), |group| {
        group.and_then(|group| inspect(&group, &Rehashed::frames(view, &group)?))
    })
}

/// Recomputes every kept hash that these nodes completed, each from the level below.
pub(super) fn check_subtrees(view: &View, nodes: Range<u64>) -> Result<()> {
    let check = |group: u64| {
        let mut hash = view.subtree_from_ids(KEPT_LEVEL, group)?;
        for level in 0..=group.trailing_ones() {
            if level > 0 {
                hash =
                    Hash::parent(&view.subtree(KEPT_LEVEL + level - 1, (group >> (level - 1)) - 1)?, &hash);
            }
            if hash != view.subtree(KEPT_LEVEL + level, group >> level)? {
                return Err(view.wrong_tree(((group + 1) << KEPT_LEVEL) - 1));
            }
        }
        Ok(())
    };
    try_each(pieces(nodes.start >> KEPT_LEVEL..nodes.end >> KEPT_LEVEL, 256), |mut groups| {
        groups.try_for_each(check)
    })
}

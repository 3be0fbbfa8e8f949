//! Hashing a log's stored nodes again, and checking them against its tree.

use std::{ops::Range, sync::Arc};

use super::{reader::FolderReader, view::View};
use crate::{
    error::Result,
    log::{
        epoch::record::EpochRecord,
        validate::{
            groups::{in_groups, load},
            rehash::Rehashed,
            segment::{check_cold_fits, is_sealed_by},
        },
    },
    merkle::{GROUP, KEPT_LEVEL, hash::Hash, root_of_group, subtrees::Subtrees},
    node::{Node, NodeId},
    parallel::{pieces, try_each},
    segment::{
        Depth, Span,
        cold::{Checked, Cold},
    },
};

impl FolderReader {
    /// Checks that a cold file holds exactly these nodes of this log, and that its contents are intact.
    pub(crate) fn check_cold(&self, cold: &Arc<Cold>, nodes: &Range<u64>) -> Result<Checked> {
        if cold.nodes() != *nodes {
            return Err(cold.damage("it does not end where the next segment starts").into());
        }
        self.with_view(|view| view.check_fit(cold))?;
        Ok(cold.check()?)
    }
}

impl View {
    /// Checks that the checkpoint, frontier and earlier parents in a cold file or a stub agree with this log.
    pub(crate) fn check_fit(&self, cold: &Cold) -> Result<()> {
        let own = &cold.identity().checkpoint;
        let checkpoint = match self.epochs().local_within(cold.nodes().end)? {
            Some(epoch) => Some(epoch.checkpoint()),
            None => {
                let is_signed = own.verify(&self.epochs().keys()?).is_ok();
                (is_signed && self.root(own.size().0)? == own.root()).then(|| own.clone())
            }
        };
        for end in cold.identity().joins.iter().copied().chain([cold.nodes().end]) {
            let is_closing = |epoch: EpochRecord| epoch.end.size == end && is_sealed_by(cold, &epoch);
            if !self.epochs().local_within(end)?.is_none_or(is_closing) {
                return Err(cold.damage("it is of another history than the log's").into());
            }
        }
        check_cold_fits(cold, checkpoint, &self.frontier(cold.identity().first)?, self)
    }

    /// Decodes the `n`th of these hash-checked records into a node, without the payloads that erasure records cover.
    pub(crate) fn node_from(&self, rehashed: &Rehashed<'_>, n: usize) -> Result<Node> {
        let head = &rehashed.records[n].head;
        Ok(Node { source: self.source_name(head)?, ..rehashed.node(n, &*self.erasures_of(head.index)?)? })
    }

    /// Decodes all these hash-checked records, as [`Self::node_from`] does.
    pub(super) fn nodes_from_all(&self, rehashed: &Rehashed<'_>) -> Result<Vec<Node>> {
        let shared = self.erasures_if_loaded()?;
        let mut nodes = Vec::with_capacity(rehashed.records.len());
        for (n, record) in rehashed.records.iter().enumerate() {
            nodes.push(match &shared {
                Some(all) => Node { source: self.source_name(&record.head)?, ..rehashed.node(n, all)? },
                None => self.node_from(rehashed, n)?,
            });
        }
        Ok(nodes)
    }
}

/// Rehashes the nodes in `spans` on all cores. It fails with the error that comes first in the log.
pub(crate) fn check_nodes(view: &View, spans: impl Iterator<Item = Result<Span>> + Send) -> Result<()> {
    try_each(in_groups(spans), |group| Rehashed::frames(view, &load(group?, Depth::Whole)?).map(drop))
}

/// Checks every subtree hash in the index that these nodes completed, by recomputing it from the level below.
pub(crate) fn check_subtrees(view: &View, nodes: Range<u64>) -> Result<()> {
    let check = |(group, ids): (u64, &[NodeId; GROUP])| {
        let mut hash = root_of_group(&ids.map(|id| id.0));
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
    try_each(pieces(nodes.start >> KEPT_LEVEL..nodes.end >> KEPT_LEVEL, 256), |groups| {
        let ids = view.ids(groups.start << KEPT_LEVEL..groups.end << KEPT_LEVEL)?;
        groups.zip(ids.as_chunks().0).try_for_each(check)
    })
}

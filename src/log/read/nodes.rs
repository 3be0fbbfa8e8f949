//! Reading a log's nodes in order, past any damage.

use std::ops::Range;

use super::reader::FolderReader;
use crate::{
    error::{Error, Result},
    log::validate::{
        groups::{in_groups, load},
        rehash::Rehashed,
    },
    node::{Index, Node},
    segment::{Affected, Damage, Depth},
};

/// The number of nodes that are read one at a time after reading a group has failed.
const CAREFUL_NODES: u64 = 256;
/// The minimum number of nodes that are read as a group. A group loads whole frames, which is a waste for fewer nodes.
const MIN_GROUP_NODES: u64 = 16;

impl FolderReader {
    /// Returns the nodes from `start` to the current end of the log, in order.
    ///
    /// Each damaged stretch yields one error with its range, and the nodes after it follow. The iterator ends after an
    /// error of any other kind.
    pub fn nodes_from(&self, start: Index) -> impl Iterator<Item = Result<Node>> {
        let (in_sight, hidden) = self.in_sight();
        self.unless_locked(self.nodes_in(start.0..in_sight).chain(hidden.map(Err)))
    }

    fn unless_locked(&self, nodes: impl Iterator<Item = Result<Node>>) -> impl Iterator<Item = Result<Node>> {
        let refusal = self.folder.check_unlocked().err();
        refusal.is_none().then_some(nodes).into_iter().flatten().chain(refusal.map(Err))
    }

    /// Returns the nodes at these indexes, in the given order. Each damaged range of nodes yields one error, and the
    /// nodes after it follow. The iterator ends after an error of any other kind.
    pub fn nodes_at(&self, indexes: impl IntoIterator<Item = Index>) -> impl Iterator<Item = Result<Node>> {
        self.unless_locked(self.nodes_to_prove(indexes))
    }

    /// Returns the nodes at these indexes, for making proofs. If the log is encrypted and its secret is missing,
    /// payloads are withheld, and that is not an error.
    pub(crate) fn nodes_to_prove(
        &self,
        indexes: impl IntoIterator<Item = Index>,
    ) -> impl Iterator<Item = Result<Node>> {
        let mut indexes = indexes.into_iter().map(|index| index.0).peekable();
        let stretches = std::iter::from_fn(move || {
            let start = indexes.next()?;
            Some(start..(start + 1..).find(|end| indexes.next_if_eq(end).is_none())?)
        });
        let mut has_failed = false;
        stretches.flat_map(|nodes| self.nodes_in(nodes)).take_while(move |node| {
            !std::mem::replace(
                &mut has_failed,
                node.as_ref().is_err_and(|error| !matches!(error, Error::Damaged(_))),
            )
        })
    }

    fn nodes_in(&self, left: Range<u64>) -> impl Iterator<Item = Result<Node>> {
        let careful_until = if left.end.saturating_sub(left.start) < MIN_GROUP_NODES { left.end } else { 0 };
        let mut nodes = Nodes { reader: self, left, careful_until };
        std::iter::from_fn(move || (!nodes.left.is_empty()).then(|| nodes.page())).flatten()
    }
}

struct Nodes<'a> {
    reader: &'a FolderReader,
    left: Range<u64>,
    careful_until: u64,
}

impl Nodes<'_> {
    fn page(&mut self) -> Vec<Result<Node>> {
        if self.left.start >= self.careful_until {
            match self.group() {
                Ok(Some(nodes)) => {
                    self.left.start += nodes.len() as u64;
                    return nodes.into_iter().map(Ok).collect();
                }
                Err(error @ Error::Disk(_)) => return self.stop(error),
                _ => self.careful_until = self.left.start + CAREFUL_NODES,
            }
        }
        match self.reader.node_to_prove(Index(self.left.start)) {
            Ok(node) => {
                self.left.start += 1;
                vec![Ok(node)]
            }
            Err(Error::Damaged(damage)) => vec![Err(self.pass(*damage).into())],
            Err(error) => self.stop(error),
        }
    }

    fn stop(&mut self, error: Error) -> Vec<Result<Node>> {
        self.left.start = self.left.end;
        vec![Err(error)]
    }

    /// Reads and checks the next group of nodes, which is as many as are best hashed together.
    fn group(&self) -> Result<Option<Vec<Node>>> {
        self.reader.find(|view| {
            if self.left.start >= view.size() {
                return Ok(None);
            }
            let group = in_groups(view.scan(self.left.clone())?).next().transpose()?.unwrap_or_default();
            let frames = load(group, Depth::Whole)?;
            let rehashed = Rehashed::frames(view, &frames)?;
            let wanted =
                (0..rehashed.records.len()).filter(|&n| self.left.contains(&rehashed.records[n].head.index));
            Ok(Some(wanted.map(|n| view.node_from(&rehashed, n)).collect::<Result<Vec<_>>>()?)
                .filter(|nodes| !nodes.is_empty()))
        })
    }

    /// Skips the consecutive nodes that are damaged in the same file as `first`, and returns one damage report for
    /// exactly that range.
    fn pass(&mut self, first: Damage) -> Damage {
        let start = self.left.start;
        let mut damage = first.clone();
        loop {
            self.left.start = match damage.nodes {
                // The whole file is at fault, and asking for each node could mean a request for each.
                Affected::Among(nodes) if damage.offset == 0 => {
                    nodes.end.clamp(self.left.start + 1, self.left.end)
                }
                _ => self.left.start + 1,
            };
            match (!self.left.is_empty()).then(|| self.reader.node_to_prove(Index(self.left.start))) {
                Some(Err(Error::Damaged(next))) if next.file == first.file => damage = *next,
                _ => return Damage { nodes: Affected::Among(start..self.left.start), ..first },
            }
        }
    }
}

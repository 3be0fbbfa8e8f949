//! Nodes without their payloads: enough to walk the graph, from the local disk alone.

use std::collections::BTreeMap;

use super::{reader::FolderReader, view::View};
use crate::{
    error::{Error, LookupError, Result},
    log::index::entry::{Name, Subject},
    node::{
        Header, Index, Node, NodeId, Payload, Payloads,
        header::{is_own_run, within_of},
        qualified,
    },
    segment::{Depth, Head, Source},
};

/// A node's header and parents, without its payloads.
///
/// A checksum protects them, but only a whole [`Node`] can be hashed and checked against the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The node's position in the log.
    pub index: Index,
    /// The node's id.
    pub id: NodeId,
    /// The node's header, which holds its permanent fields.
    pub header: Header<'static>,
    /// The indexes of the node's parents, oldest first.
    pub parents: Vec<Index>,
    /// The name of the log that the node was adopted from, or `None` if the node is this log's own.
    pub source: Option<String>,
}

impl Link {
    /// Returns the name that the node's run has in this log, which is `SOURCE:NAME` for an adopted node.
    pub fn run(&self) -> String {
        qualified(self.source.as_deref(), &self.header.run)
    }
}

impl FolderReader {
    /// Returns the header and parents of the node at an index, without reading its payloads. It fails if there is no
    /// such node, or the node is damaged or cannot be read.
    pub fn link(&self, index: Index) -> Result<Link> {
        let found = self.find(|view| {
            let Some(frame) =
                (index.0 < view.size()).then(|| view.frame(index.0, Depth::Heads)).transpose()?
            else {
                return Ok(None);
            };
            view.link(&frame.head(index.0)?).map(Some)
        });
        found?.ok_or_else(|| Error::Lookup(LookupError::NoNode(format!("@{index}"))))
    }

    /// Returns the header and parents of each node at `indexes`, which must be ascending. Each frame is decoded once.
    pub(crate) fn links_at(&self, indexes: &[Index]) -> Result<Vec<Link>> {
        self.with_view(|view| view.links_at(indexes.iter().map(|index| index.0)))
    }

    /// Returns the nodes whose `within` is the key of one of `outer`, ascending. `outer` must be ascending too.
    pub(crate) fn nested_in(&self, outer: &[Index]) -> Result<Vec<Index>> {
        self.with_view(|view| {
            let mut candidates = BTreeMap::new();
            view.each_head(outer.iter().map(|index| index.0), |head| {
                let Some(key) = head.names.key else { return Ok(()) };
                for index in view.about(Subject::Enclosing(head.source, key))?.iter() {
                    candidates.entry(index).or_insert_with(Vec::new).push((head.source, key.to_vec()));
                }
                Ok(())
            })?;
            let mut nested = Vec::new();
            view.each_head(candidates.keys().copied(), |head| {
                let names = |(source, key): &(Source, Vec<u8>)| {
                    *source == head.source && Some(&key[..]) == within_of(head.header)
                };
                nested.extend(candidates[&head.index].iter().any(names).then_some(Index(head.index)));
                Ok(())
            })?;
            Ok(nested)
        })
    }

    /// Returns the step within which node `index` ran, if the log has it.
    pub(crate) fn enclosing(&self, index: Index) -> Result<Option<Index>> {
        self.with_view(|view| {
            let frame = view.frame(index.0, Depth::Heads)?;
            let head = frame.head(index.0)?;
            // In a log's own records, the field has other uses.
            let Some(key) = within_of(head.header).filter(|_| !is_own_run(head.names.run)) else {
                return Ok(None);
            };
            Ok(view.find_name(Name::key(head.source, key))?.map(Index))
        })
    }

    /// Converts a link into a node without payloads. A payload is marked as erased if an erasure record covers it, and
    /// otherwise as withheld, whether or not the stored node has it. It fails if the log is damaged or unreadable.
    pub fn without_payloads(&self, Link { index, id, header, parents, source }: Link) -> Result<Node> {
        let mut parents = parents.into_iter().map(|parent| self.id_at(parent)).collect::<Result<Vec<_>>>()?;
        parents.sort_unstable();
        let erasers = self.erasers_of(index)?;
        let payloads = Payloads(erasers.0.map(|record| record.map_or(Payload::Withheld, Payload::Erased)));
        Ok(Node { index, id, header, parents, payloads, seed: None, remains: None, source })
    }

    /// Returns the id of the node at an index. It fails if there is no such node, or its id cannot be read.
    pub fn id_at(&self, index: Index) -> Result<NodeId> {
        let found = self.find(|view| (index.0 < view.size()).then(|| view.id(index.0)).transpose());
        found?.ok_or_else(|| Error::Lookup(LookupError::NoNode(format!("@{index}"))))
    }

    pub(crate) fn parents(&self) -> Parents<'_> {
        Parents { reader: self, first: 0, ends: vec![0], parents: Vec::new() }
    }
}

impl View {
    /// Calls `look` with the head of each node at `indexes`, which must be ascending. Each frame is decoded once.
    pub(crate) fn each_head(
        &self,
        indexes: impl IntoIterator<Item = u64>,
        mut look: impl FnMut(&Head<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut indexes = indexes.into_iter().peekable();
        while let Some(next) = indexes.next() {
            let frame = self.frame(next, Depth::Heads)?;
            look(&frame.head(next)?)?;
            // In a frame with damage, only the node that was asked for is known to be sound.
            if indexes.peek().is_some_and(|next| frame.nodes().contains(next))
                && frame.check(Depth::Heads).is_ok()
            {
                for head in frame.heads() {
                    let head = head?;
                    if indexes.next_if_eq(&head.index).is_some() {
                        look(&head)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the header and parents of each node at `indexes`, which must be ascending.
    pub(crate) fn links_at(&self, indexes: impl IntoIterator<Item = u64>) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        self.each_head(indexes, |head| self.link(head).map(|link| links.push(link)))?;
        Ok(links)
    }

    fn link(&self, head: &Head<'_>) -> Result<Link> {
        let mut parents: Vec<_> = head.parents().map(Index).collect();
        parents.sort_unstable();
        let header = Header::decode(head.header)?.into_owned();
        let source = self.source_name(head)?;
        Ok(Link { index: Index(head.index), id: self.id(head.index)?, header, parents, source })
    }
}

/// A reader of nodes' parents that caches the last frame, so that a walk in log order decodes each frame once.
pub(crate) struct Parents<'a> {
    reader: &'a FolderReader,
    first: u64,
    /// Where each node's parents start in `parents`, and where the last one's end.
    ends: Vec<usize>,
    parents: Vec<u64>,
}

impl Parents<'_> {
    pub fn of(&mut self, index: u64) -> Result<&[u64]> {
        if !(self.first..self.first + self.ends.len() as u64 - 1).contains(&index) {
            let frame = self.reader.with_view(|view| {
                let frame = (index < view.size()).then(|| view.frame(index, Depth::Heads));
                frame.unwrap_or_else(|| Err(Error::Lookup(LookupError::NoNode(format!("@{index}")))))
            })?;
            // In a frame with damage, only the node that was asked for is known to be sound.
            let wanted = if frame.check(Depth::Heads).is_ok() { frame.nodes() } else { index..index + 1 };
            (self.first, self.ends, self.parents) = (wanted.start, vec![0], Vec::new());
            for head in frame
                .heads()
                .take((wanted.end - frame.start.size) as usize)
                .skip((wanted.start - frame.start.size) as usize)
            {
                self.parents.extend(head?.parents());
                self.ends.push(self.parents.len());
            }
        }
        let n = (index - self.first) as usize;
        Ok(&self.parents[self.ends[n]..self.ends[n + 1]])
    }
}

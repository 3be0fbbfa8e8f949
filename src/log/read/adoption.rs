//! Finding a node's *source*: the log that it was adopted from, whose keys and run names it uses.
//!
//! The source follows from the signed nodes alone, since an adoption record counts the adopted nodes after it.

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{
    reader::FolderReader,
    view::{KnownSources, Sources, View},
};
use crate::{
    error::Result,
    log::index::entry::{Name, Starts},
    node::{
        Header, Node, Step,
        header::{ADOPTION, adopted_by, source_in, source_name},
    },
    parallel::locked,
    segment::{Affected, Depth, Frame, Head, Source},
};

const WRONG_SOURCE: &str = "it is not of the source that it was adopted from";

/// A tracker of adoption records, which works out the source log of each node. It must be given the nodes in log order,
/// from the start of a commit on.
#[derive(Default)]
pub(crate) struct Adoptions {
    /// The source of the adoption in progress, and the number of its nodes that are still to come.
    open: (u64, u64),
    /// The index of each source's first adoption record, by the run name of its records.
    firsts: HashMap<Vec<u8>, u64>,
}

impl Adoptions {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.1 > 0
    }

    #[inline]
    pub fn source_of_next(&mut self, view: &View, index: u64, run: &[u8], header: &[u8]) -> Result<Source> {
        if self.is_open() {
            self.open.1 -= 1;
            return Ok(Source(self.open.0));
        }
        if source_in(run).is_some() {
            let first = view.find_name(Name::run(Source::LOCAL, run))?.unwrap_or(index);
            self.open = (1 + *self.firsts.entry(run.into()).or_insert(first), adopted_by(header));
        }
        Ok(Source::LOCAL)
    }

    /// Checks that each node in the next frame is stored with the source that the adoption records give it.
    pub fn check(&mut self, view: &View, frame: &Frame) -> Result<()> {
        check_sources(view, frame, |head| self.source_of_next(view, head.index, head.names.run, head.header))
    }
}

/// The ranges of a log's adopted nodes with their sources, ascending, for checking frames in any order.
pub(crate) struct AdoptedRanges(Vec<(Range<u64>, Source)>);

impl AdoptedRanges {
    pub fn check(&self, view: &View, frames: &[Frame]) -> Result<()> {
        let source_of = |head: &Head<'_>| {
            let next = self.0.get(self.0.partition_point(|(nodes, _)| nodes.end <= head.index));
            Ok(next
                .filter(|(nodes, _)| nodes.contains(&head.index))
                .map_or(Source::LOCAL, |&(_, source)| source))
        };
        frames.iter().try_for_each(|frame| check_sources(view, frame, source_of))
    }
}

fn check_sources(
    view: &View,
    frame: &Frame,
    mut source_of: impl FnMut(&Head<'_>) -> Result<Source>,
) -> Result<()> {
    for head in frame.heads() {
        let head = head?;
        // A light client would take such a node for one that acts on this log.
        let is_disguised =
            head.source != Source::LOCAL && head.names.run.starts_with(view.folder.own_run.as_bytes());
        if head.source != source_of(&head)? || is_disguised {
            return Err(frame.damage(Affected::Among(head.index..head.index + 1), WRONG_SOURCE).into());
        }
    }
    Ok(())
}

impl Sources {
    /// Splits `SOURCE:NAME` into its two parts, or returns `None` if there is no such source.
    #[inline]
    pub fn split<'a>(&self, name: &'a [u8]) -> Option<(Source, &'a [u8])> {
        if self.by_name.is_empty() {
            return None;
        }
        let splits = memchr::memchr_iter(b':', name)
            .filter_map(|colon| Some((*self.by_name.get(&name[..colon])?, &name[colon + 1..])));
        splits.min_by_key(|(source, _)| source.0)
    }

    pub fn names(&self) -> Vec<String> {
        self.names.values().flatten().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }
}

impl FolderReader {
    /// Builds an adoption record to precede one adopted node when that node is copied to another log. The record keeps
    /// the node's key and run name in their own namespace there.
    pub(crate) fn record_for(&self, adopted: &Node) -> Result<Node> {
        let run = self.with_view(|view| {
            let first = view.frame(adopted.index.0, Depth::Heads)?.head(adopted.index.0)?.source.0 - 1;
            Ok(String::from_utf8_lossy(view.frame(first, Depth::Heads)?.head(first)?.names.run).into_owned())
        })?;
        let header = Step::new(ADOPTION).run(run).name("1").header;
        Ok(Node::bare(
            adopted.index,
            Header { within: Some(adopted.id.to_string().into()), ..header },
            Vec::new(),
        ))
    }
}

impl View {
    /// Returns each log that nodes were adopted from, with its source name. If the adoption record was itself copied
    /// from another log, the name is prefixed with the start of that log's id.
    pub fn sources(&self) -> Result<Arc<Sources>> {
        let mut known = locked(&self.known_sources);
        if !known.is_current {
            let mut sources = Sources::default();
            for first in self.starts(Starts::Sources)? {
                let name =
                    known.sources.names.get(&first).cloned().map_or_else(|| self.name_at(first), Ok)?;
                if let Some(name) = &name {
                    sources.by_name.entry(name.clone().into()).or_insert(Source(first + 1));
                }
                sources.names.insert(first, name);
            }
            *known = KnownSources { sources: sources.into(), is_current: true };
        }
        Ok(known.sources.clone())
    }

    fn name_at(&self, first: u64) -> Result<Option<String>> {
        let frame = self.frame(first, Depth::Heads)?;
        let head = frame.head(first)?;
        Ok(source_name(head.names.run, &self.folder.own_run).filter(|_| head.source == Source::LOCAL))
    }

    #[inline]
    pub fn source_name(&self, head: &Head<'_>) -> Result<Option<String>> {
        let Some(first) = head.source.0.checked_sub(1) else { return Ok(None) };
        match (first < head.index).then(|| self.name_at(first)).transpose()?.flatten() {
            None => Err(self
                .frame(head.index, Depth::Heads)?
                .damage(Affected::Among(head.index..head.index + 1), WRONG_SOURCE)
                .into()),
            name => Ok(name),
        }
    }

    /// Splits `SOURCE:NAME` into its two parts, or returns `None` if the log has no such source.
    pub fn split_source<'a>(&self, name: &'a str) -> Result<Option<(Source, &'a str)>> {
        let sources = if name.contains(':') { self.sources()? } else { Arc::default() };
        Ok(sources.split(name.as_bytes()).map(|(source, rest)| (source, &name[name.len() - rest.len()..])))
    }

    /// Returns the lookup name for a run: this log's own run of that name or, if there is none, the adopted run that
    /// `SOURCE:NAME` means.
    pub fn run_named<'a>(&self, name: &'a str) -> Result<Name<'a>> {
        let local = Name::run(Source::LOCAL, name.as_bytes());
        Ok(match self.split_source(name)? {
            Some((source, name)) if self.find_name(local)?.is_none() => Name::run(source, name.as_bytes()),
            _ => local,
        })
    }

    pub fn adopted_ranges(&self) -> Result<AdoptedRanges> {
        let mut ranges = Vec::new();
        for (&first, _) in self.sources()?.names.iter().filter(|(_, name)| name.is_some()) {
            let source = Source(first + 1);
            for record in self.members(first)?.iter() {
                let count = adopted_by(self.frame(record, Depth::Heads)?.head(record)?.header);
                ranges.push((record + 1..record + 1 + count, source));
            }
        }
        ranges.sort_by_key(|(nodes, _)| nodes.start);
        Ok(AdoptedRanges(ranges))
    }
}

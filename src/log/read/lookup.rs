//! Finding nodes by id, key, run and parent.

use std::{borrow::Cow, collections::hash_map};

use super::view::View;
use crate::{
    error::{Error, Result},
    log::index::{
        IndexPart,
        entry::{self, Entry, Name, RunEnds, Starts, Subject, TERM_BITS, Table},
    },
    node::NodeId,
    segment::{Depth, Source},
};

/// A cache of the index of each run's first node, by source and run name, for use during a walk of the graph.
pub(crate) type RunStarts = foldhash::HashMap<(u64, Vec<u8>), u64>;

/// The result of an index lookup: the matching nodes by ascending index, gathered from each part of the index.
pub(crate) struct Postings<'a>(Vec<(u64, Cow<'a, [Entry]>)>);

impl Postings<'_> {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.0
            .iter()
            .flat_map(|(start, entries)| entries.iter().map(move |entry| start + entry::position(entry)))
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, entries)| entries.len() as u64).sum()
    }
}

impl View {
    #[inline]
    fn postings(&self, table: Table, term: u64) -> Result<Postings<'_>> {
        // If the term is a node's index, no part of the index before that node can have the term.
        let files = &self.files[if table.is_hashed() { 0 } else { self.part_number(term) }..];
        let mut found = Vec::new();
        for file in files {
            let entries = file.entries(table, term)?;
            if !entries.is_empty() {
                found.push((file.footer.start, entries));
            }
        }
        let entries = self.memtable.entries(table, term)?;
        if !entries.is_empty() {
            found.push((self.memtable.nodes().start, entries));
        }
        Ok(Postings(found))
    }

    pub fn find_id(&self, id: &NodeId) -> Result<Option<u64>> {
        for index in self.postings(Table::Ids, entry::id_term(id))?.iter() {
            if self.id(index)? == *id {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Returns the indexes of up to `limit` nodes whose ids start with these hex digits.
    pub fn find_id_prefix(&self, prefix: &str, limit: usize) -> Result<Vec<u64>> {
        let padded =
            |digit: &str| format!("{prefix}{}", digit.repeat(64usize.saturating_sub(prefix.len()))).parse();
        let (Ok(lowest), Ok(highest), false) = (padded("0"), padded("f"), prefix.is_empty()) else {
            return Ok(Vec::new());
        };
        // A prefix that is longer than a term leaves the rest to be compared.
        let proposals = if 4 * prefix.len() > TERM_BITS as usize { usize::MAX } else { limit };
        let mut found = Vec::new();
        for part in self.parts() {
            for index in
                part.search(Table::Ids, entry::id_term(&lowest)..entry::id_term(&highest) + 1, proposals)?
            {
                if found.len() < limit && (lowest..=highest).contains(&self.id(index)?) {
                    found.push(index);
                }
            }
        }
        Ok(found)
    }

    /// Loads the Bloom filter blocks for these keys into the processor's cache, ahead of their lookups.
    pub fn expect_keys<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        /// The log size below which the filters stay in the cache anyway.
        const MIN_NODES: u64 = 1 << 19;
        if self.size() >= MIN_NODES {
            let terms: Vec<_> =
                keys.map(|key| Name::key(Source::LOCAL, key).term(self.folder.config.id)).collect();
            for file in self.files.iter() {
                file.warm_filter(Table::Names, &terms);
            }
        }
    }

    /// Returns the index of the node with this key, or of the first node of the run with this name.
    #[inline]
    pub fn find_name(&self, name: Name<'_>) -> Result<Option<u64>> {
        let proposed = self.postings(Table::Names, name.term(self.folder.config.id))?;
        for index in proposed.iter() {
            if name.is_of(&self.frame(index, Depth::Heads)?.head(index)?) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Returns the index of the first node of each run in one category, such as the runs of pages, ascending.
    pub fn starts(&self, sort: Starts) -> Result<Vec<u64>> {
        Ok(self.postings(Table::Names, sort as u64)?.iter().collect())
    }

    /// Looks up the nodes that refer to `subject`, such as the steps within an enclosing step. The result may include
    /// other nodes whose subjects have the same hash.
    pub fn about(&self, subject: Subject<'_>) -> Result<Postings<'_>> {
        self.postings(Table::Names, subject.term(self.folder.config.id))
    }

    /// Returns the nodes of the run that starts with node `first`.
    pub fn members(&self, first: u64) -> Result<Postings<'_>> {
        self.postings(Table::Members, first)
    }

    /// Returns the indexes of a run's nodes, or an empty list if there is no such run.
    pub fn members_of(&self, source: Source, run: &str) -> Result<Vec<u64>> {
        let first = self.find_name(Name::run(source, run.as_bytes()))?;
        first.map_or(Ok(Vec::new()), |first| Ok(self.members(first)?.iter().collect()))
    }

    /// Returns a run's first node and its head as of when the log had `size` nodes, or `None` if the run had not begun.
    pub fn run_before(&self, run: Name<'_>, size: u64) -> Result<Option<RunEnds>> {
        let Some(first) = self.find_name(run)? else { return Ok(None) };
        let mut heads = self.parts_from(first).rev().map(|part| Ok(part.members_around(first, size)?[0]));
        heads.find_map(Result::transpose).transpose().map(|head| head.map(|head| RunEnds { first, head }))
    }

    pub fn run_head(&self, run: &[u8]) -> Result<Option<u64>> {
        self.head_in(Name::run(Source::LOCAL, run))
    }

    pub fn head_in(&self, run: Name<'_>) -> Result<Option<u64>> {
        let recent = self.recent_runs.get(run, self.folder.config.id);
        Ok(if recent.is_some() { recent } else { self.run_before(run, self.size())? }.map(|ends| ends.head))
    }

    /// Returns the index of the node that a tag names, which is the parent of the tag's newest record.
    pub fn tagged(&self, name: &str) -> Result<Option<u64>> {
        let Some(record) = self.run_head(self.folder.tag_run(name).as_bytes())? else { return Ok(None) };
        Ok(self.frame(record, Depth::Heads)?.head(record)?.parents().next())
    }

    /// Returns the children of node `index`, except for the next node of the same run.
    pub fn branches(&self, index: u64) -> Result<Postings<'_>> {
        self.postings(Table::Children, index)
    }

    /// Returns all the children of node `index`, ascending, including the next node of the same run if that is a child.
    /// `starts` caches the runs' first nodes between calls.
    pub fn children(&self, index: u64, starts: &mut RunStarts) -> Result<Vec<u64>> {
        let mut children: Vec<u64> = self.branches(index)?.iter().collect();
        let frame = self.frame(index, Depth::Heads)?;
        let head = frame.head(index)?;
        let first = match starts.entry((head.source.0, head.names.run.into())) {
            hash_map::Entry::Occupied(known) => *known.get(),
            unknown => {
                *unknown.or_insert(self.find_name(Name::run(head.source, head.names.run))?.unwrap_or(index))
            }
        };
        let mut later =
            self.parts_from(index).map(|part| Ok::<_, Error>(part.members_around(first, index + 1)?[1]));
        if let Some(next) = later.find_map(Result::transpose).transpose()?
            && self.frame(next, Depth::Heads)?.head(next)?.parents().any(|parent| parent == index)
        {
            children.insert(children.partition_point(|&child| child < next), next);
        }
        Ok(children)
    }

    fn parts_from(&self, index: u64) -> impl DoubleEndedIterator<Item = &dyn IndexPart> {
        self.parts().filter(move |part| part.nodes().end > index)
    }
}

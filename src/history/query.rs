//! Finding nodes by what their headers and payloads say.

use std::ops::Range;

use super::{condition::Condition, filter::Filter, needle::Needle, walk::run_history};
use crate::{
    error::{Error, HistoryError, Result},
    log::{FolderReader, Link, read::scan_filter::ScanFilter},
    node::{Index, Node, Payload, Payloads, header::HeaderView},
    pages,
    segment::Outline,
};

/// A selection of nodes. A node must meet every criterion that is set. The default selects every node.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The run whose own nodes are selected, or `None` for the whole log.
    pub run: Option<String>,
    /// A text, in lower case, that the name of a node's run must contain in any case.
    pub run_part: Option<String>,
    /// Whether to also select the nodes that `run` inherited or merged.
    pub inherited: bool,
    /// Whether to select only the current versions of pages, in place of a run.
    pub pages: bool,
    /// The filter that a node must pass.
    pub filter: Filter,
    /// The text that a node must have in a payload.
    pub text: Option<Needle>,
    /// The range in which a node's index must lie.
    pub among: Option<Range<u64>>,
    /// The maximum number of nodes to select. The newest matches are kept.
    pub last: Option<u64>,
}

impl Query {
    /// Returns whether a node matches the query, as far as the node alone can show. `pages` and `last` are not checked,
    /// and neither is `run` if `inherited` is set.
    pub fn matches(&self, node: &Node) -> bool {
        self.run.as_ref().is_none_or(|run| self.inherited || *run == node.run())
            && self.has_run_part(|| node.run())
            && self.indexes().contains(&node.index.0)
            && self.filter.passes(node)
            && self.text.as_ref().is_none_or(|text| {
                node.payloads.0.iter().filter_map(Payload::value).any(|value| text.is_in(value))
            })
    }

    /// Returns whether the query tests headers or payloads.
    pub(crate) fn is_selective(&self) -> bool {
        self.filter.tests_headers() || self.needs_payloads() || self.run_part.is_some()
    }

    fn has_run_part(&self, run: impl FnOnce() -> String) -> bool {
        self.run_part.as_ref().is_none_or(|part| run().to_lowercase().contains(part))
    }

    pub(super) fn indexes(&self) -> Range<u64> {
        self.among.clone().unwrap_or(0..u64::MAX)
    }

    pub(crate) fn needs_payloads(&self) -> bool {
        self.text.is_some() || !self.filter.conditions.is_empty()
    }
}

impl ScanFilter for Query {
    fn passes_segment(&self, outline: &Outline) -> bool {
        self.filter.passes_segment(outline)
    }

    fn tests_headers(&self) -> bool {
        self.filter.tests_headers()
    }

    #[inline]
    fn passes_header(&self, header: &HeaderView<'_>) -> bool {
        self.filter.headers.passes_view(header)
    }

    fn tests_payloads(&self) -> bool {
        // With a test of headers, the payloads of the nodes that fail it are never read.
        !self.filter.tests_headers() && self.needs_payloads() || self.text.is_some()
    }

    fn passes_bodies(&self, stored: &[u8]) -> bool {
        if let Some(text) = &self.text {
            return text.may_be_in(stored);
        }
        let key = self.filter.conditions.iter().find_map(Condition::last_key);
        key.is_none_or(|key| memchr::memmem::find(stored, key.as_bytes()).is_some())
    }

    #[inline]
    fn passes_payloads(&self, payloads: Payloads<Option<&[u8]>>) -> bool {
        let has = |text: &Needle| payloads.0.into_iter().flatten().any(|value| text.is_in_stored(value));
        self.filter.conditions.iter().all(|condition| condition.may_hold(payloads))
            && self.text.as_ref().is_none_or(has)
    }
}

type Found<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// Returns the nodes that match a query, oldest first. The iterator reports errors as [`FolderReader::nodes_from`]
/// does.
///
/// It fails if the query names a run that does not exist, or if the log cannot be read.
pub fn query<'a>(
    reader: &'a FolderReader,
    query: &'a Query,
) -> Result<impl Iterator<Item = Result<Node>> + 'a> {
    let size = reader.size().0;
    if query.run.is_none() && !query.pages && query.indexes().end >= size && !query.is_selective() {
        let start = query.last.map_or(0, |last| size.saturating_sub(last)).max(query.indexes().start);
        return Ok(Box::new(reader.nodes_from(Index(start))) as Found<'a, Node>);
    }
    let read = move |indexes| {
        reader.nodes_at(indexes).filter(|node| node.as_ref().map_or(true, |node| query.matches(node)))
    };
    select_nodes(reader, query, move |indexes| Box::new(read(indexes)))
}

/// Passes the nodes that match a query to `map` in batches, on all cores where that helps, and its results to `take` in order,
/// until that returns false. `take` gets the errors that [`query`] would yield.
pub(crate) fn map_query<R: Send>(
    reader: &FolderReader,
    wanted: &Query,
    map: impl Fn(Vec<Node>) -> R + Sync,
    mut take: impl FnMut(Result<R>) -> Result<bool>,
) -> Result<()> {
    let mut rest = wanted.clone();
    if wanted.run.is_none() && !wanted.pages && wanted.last.is_none() {
        let map_matches = |mut nodes: Vec<Node>| {
            nodes.retain(|node| wanted.matches(node));
            map(nodes)
        };
        rest.among = reader.map_batches(wanted.indexes(), wanted, map_matches, |mapped| take(Ok(mapped)))?;
        if rest.among.as_ref().is_none_or(Range::is_empty) {
            return Ok(());
        }
    }
    for node in query(reader, &rest)? {
        if !take(node.map(|node| map(vec![node])))? {
            break;
        }
    }
    Ok(())
}

/// Returns the headers and parents of the nodes that match a query, oldest first. Unlike [`query`], it reads no
/// payloads, and so needs no archive.
///
/// It fails if the query tests payloads or names a run that does not exist, or if the log cannot be read.
pub fn query_links<'a>(
    reader: &'a FolderReader,
    query: &'a Query,
) -> Result<impl Iterator<Item = Result<Link>> + 'a> {
    if query.needs_payloads() {
        return Err(HistoryError::NeedsPayloads.into());
    }
    let is_wanted = move |link: &Result<Link>| {
        link.as_ref().map_or(true, |link| {
            query.passes_header(&HeaderView::at(&link.header)) && query.has_run_part(|| link.run())
        })
    };
    select_nodes(reader, query, move |indexes| {
        Box::new(indexes.into_iter().map(|index| reader.link(index)).filter(is_wanted))
    })
}

fn select_nodes<'a, T: 'a>(
    reader: &'a FolderReader,
    query: &'a Query,
    read: impl Fn(Vec<Index>) -> Found<'a, T> + 'a,
) -> Result<Found<'a, T>> {
    let mut candidates: Found<'a, Vec<Index>> = match &query.run {
        _ if query.pages => {
            let mut current: Vec<_> =
                pages::list(reader, reader.size())?.iter().map(|page| page.index).collect();
            current.retain(|index| query.indexes().contains(&index.0));
            current.sort_unstable();
            Box::new(std::iter::once(Ok(current)))
        }
        Some(run) => {
            let mut members = if query.inherited { run_history(reader, run)? } else { reader.run(run)? };
            let fails = |index| {
                reader.link(index).is_ok_and(|link| !query.passes_header(&HeaderView::at(&link.header)))
            };
            members.retain(|&index| {
                query.indexes().contains(&index.0) && !(query.filter.tests_headers() && fails(index))
            });
            Box::new(std::iter::once(Ok(members)))
        }
        None => Box::new(reader.scan_filtered(query, query.indexes())?),
    };
    let Some(last) = query.last.map(|last| last as usize) else {
        let mut has_failed = false;
        let found = candidates
            .flat_map(move |some| some.map_or_else(|error| Box::new(std::iter::once(Err(error))), &read));
        return Ok(Box::new(found.take_while(move |found| {
            !std::mem::replace(
                &mut has_failed,
                matches!(found, Err(error) if !matches!(error, Error::Damaged(_))),
            )
        })));
    };
    // Read batches backwards from the end until there are enough matches.
    let mut left = candidates.try_fold(Vec::new(), |all, some| some.map(|some| [all, some].concat()))?;
    let mut newest = Vec::new();
    while newest.len() < last && !left.is_empty() {
        let batch = left.split_off(left.len().saturating_sub((last - newest.len()).max(256)));
        newest.extend(read(batch).collect::<Vec<_>>().into_iter().rev());
    }
    newest.truncate(last);
    Ok(Box::new(newest.into_iter().rev()))
}

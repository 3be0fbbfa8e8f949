//! Showing what an erasure would do, before it is done.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    held::runs_within,
    select::{choose, each_head},
    selection::Selection,
};
use crate::{
    error::{EpochTime, Result},
    log::FolderReader,
    merkle::size::TreeSize,
    node::{Field, Header, Index, Time, erasure},
    search::Matcher,
};

const EXAMPLES: usize = 10;

/// The forms in which a text may remain after it was erased or searched for, since no search looks into them.
pub const NOT_SEARCHED: [&str; 7] = [
    "base64 or hex",
    "compressed or encrypted data",
    "images and other media",
    "UTF-16, or text that was read in the wrong character set",
    "the quoting of e-mail, SQL and shells, and Python's \\N{NAME}",
    "a word that is broken over lines",
    "text that is split over several nodes",
];

/// What an erasure would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Preview {
    /// The log size up to which nodes were considered.
    pub through: TreeSize,
    /// The number of nodes that would lose payloads.
    pub nodes: u64,
    /// One line for each of the first few affected nodes, with its index, run, title and the fields to erase.
    pub examples: Vec<String>,
    /// The number of segments that would be rewritten.
    pub segments: u64,
    /// The number of old nodes that pruning would spare.
    pub spared: u64,
    /// Nodes whose selected content cannot be erased: the first few that have a text in their header, and any selected
    /// records that the log itself reads.
    pub permanent: Vec<Index>,
    /// The positions in [`Selection::containing`], counted from 1, of the texts that no searched payload contains.
    pub unmatched: Vec<usize>,
    /// For an erasure of a run, the other runs with steps that ran within it, such as a subagent's. They are not erased.
    #[serde(default)]
    pub runs_within: Vec<String>,
    /// For pruning, the time by which a node must have been sealed.
    pub cutoff: Option<Time>,
    /// For pruning, an epoch whose time is in the future or out of order, and so keeps nodes that may be old enough.
    pub delayed_by: Option<EpochTime>,
    /// Whether some of the nodes are younger than the log's retention period.
    pub despite_retention: bool,
    /// For an erasure by text, the forms of [`NOT_SEARCHED`].
    pub not_searched: Vec<String>,
}

/// Returns what [`erase`](super::erase()) would do now, without changing anything. The preview includes no payload.
///
/// It fails if the selection is invalid or names an unknown node or run, if a hold, the retention period or a jump of
/// the clock forbids the erasure, or if a node cannot be read.
pub fn preview(reader: &FolderReader, what: &Selection) -> Result<Preview> {
    let texts = what.matcher()?;
    let mut chosen = choose(reader, what, texts.as_ref())?;
    let ranges = &chosen.to_erase.0;
    let each = ranges.iter().flat_map(|(nodes, fields)| nodes.clone().map(|index| (Index(index), *fields)));
    let mut examples = Vec::new();
    for (index, fields) in each.take(EXAMPLES) {
        let link = reader.link(index)?;
        let fields = erasure::each(fields).map(Field::name).collect::<Vec<_>>().join(", ");
        examples.push(format!("@{index}  {}  {}: {fields}", link.run(), link.header.title()));
    }
    if let Some(texts) = &texts {
        chosen.permanent.extend(first_headers_with(reader, texts)?);
    }
    let all = reader.with_view(|view| Ok(view.segments().listed()?.to_vec()))?;
    let place = |index| all.partition_point(|listed| listed.first() <= index);
    let segments: BTreeSet<_> =
        ranges.iter().flat_map(|(nodes, _)| place(nodes.start)..=place(nodes.end - 1)).collect();
    Ok(Preview {
        through: chosen.through,
        nodes: chosen.to_erase.nodes(),
        examples,
        segments: segments.len() as u64,
        spared: chosen.spared,
        permanent: chosen.permanent,
        unmatched: (1..)
            .zip(chosen.is_found)
            .filter(|&(_, is_found)| !is_found)
            .map(|(place, _)| place)
            .collect(),
        runs_within: what
            .run
            .as_ref()
            .map(|run| runs_within(reader, run))
            .transpose()?
            .into_iter()
            .flatten()
            .collect(),
        cutoff: chosen.cutoff,
        delayed_by: chosen.delayed_by,
        despite_retention: chosen.is_within_retention,
        not_searched: not_searched(what),
    })
}

pub(super) fn not_searched(what: &Selection) -> Vec<String> {
    NOT_SEARCHED.iter().filter(|_| !what.containing.is_empty()).map(|&form| form.into()).collect()
}

fn first_headers_with(reader: &FolderReader, texts: &Matcher) -> Result<Vec<Index>> {
    let has_text = |header: Header<'_>| {
        header.texts().iter().filter_map(|(_, text)| *text).any(|text| texts.is_in_text(text.as_bytes()))
    };
    let mut found = Vec::new();
    each_head(reader, reader.size().0, |head| {
        if found.len() < EXAMPLES && Header::decode(head.header).is_ok_and(has_text) {
            found.push(Index(head.index));
        }
    })?;
    Ok(found)
}

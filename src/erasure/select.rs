//! Choosing what to erase or prune, and showing that before it is done.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::holds::{held_runs, refuse_if_held};
use crate::{
    error::{ErasureError, Result},
    history::{self, Needle, Query},
    log::{Age, FolderReader},
    merkle::size::TreeSize,
    node::{
        Field, Index,
        erasure::{self, ErasureSet, Fields},
        header::source_in,
    },
    pages,
    segment::Depth,
};

/// Returns the number of nodes that were sealed at least `age` ago.
pub(crate) fn sealed_longer_than(reader: &FolderReader, age: Age) -> Result<u64> {
    let now = (reader.folder.env.clock)();
    reader.with_view(|view| {
        // The clock may have gone back, so the epochs are scanned in order and not by binary search.
        let mut size = 0;
        for number in 1..view.epochs().count() {
            let epoch = view.epochs().get(number)?;
            if !age.has_passed(epoch.time, now) {
                break;
            }
            size = epoch.end.size;
        }
        Ok(size)
    })
}

/// Calls `look` for each of the first `size` nodes with its index, whether it is one of the log's own records, and its
/// stored header.
pub(crate) fn each_header(
    reader: &FolderReader,
    size: u64,
    mut look: impl FnMut(u64, bool, &[u8]),
) -> Result<()> {
    let mut next = 0;
    while next < size {
        let frame = reader.with_view(|view| view.frame(next, Depth::Heads))?;
        frame.check(Depth::Heads)?;
        for head in frame.heads().take((size - frame.start.size) as usize) {
            let head = head?;
            look(head.index, head.names.run.starts_with(reader.folder.own_run.as_bytes()), head.header);
        }
        next = frame.end.size;
    }
    Ok(())
}

const EXAMPLES: usize = 10;

/// The payloads to erase. Give any of `nodes`, `run` and `containing`, or else `older_than`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The nodes whose payloads are erased, each named by id, index, key, run or tag.
    pub nodes: Vec<String>,
    /// A run whose own nodes are selected, in addition to `nodes`. Inherited nodes are not selected.
    pub run: Option<String>,
    /// Texts that narrow the selection to the payloads containing one of them, matched as a case-insensitive search
    /// does. Without `nodes` or `run`, the whole log is searched.
    pub containing: Vec<String>,
    /// An age for pruning, which selects all nodes that were sealed at least this long ago, except held runs, tagged
    /// nodes, current pages and the log's own records.
    pub older_than: Option<Age>,
    /// The fields to erase in each selected node. An empty list means all three.
    pub fields: Vec<Field>,
    /// A log size that limits the selection to the nodes below it, such as [`Preview::through`].
    pub through: Option<TreeSize>,
}

/// What an erasure would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl Selection {
    pub(super) fn needles(&self) -> Result<Vec<Needle>> {
        if self.older_than.is_some()
            == (!self.nodes.is_empty() || self.run.is_some() || !self.containing.is_empty())
        {
            return Err(ErasureError::InvalidSelection.into());
        }
        self.containing.iter().map(|text| Needle::new(text, false)).collect()
    }

    fn fields(&self) -> Fields {
        let named = if self.fields.is_empty() { &Field::ALL[..] } else { &self.fields };
        named.iter().fold(0, |all, &field| all | erasure::bit(field))
    }
}

/// Returns what [`erase`](super::erase()) would do now, without changing anything. The preview includes no payload.
///
/// It fails if the selection is invalid, names an unknown node or run or touches a held run, or if a node cannot be
/// read.
pub fn preview(reader: &FolderReader, what: &Selection) -> Result<Preview> {
    let needles = what.needles()?;
    let (to_erase, mut preview) = choose(reader, what, &needles)?;
    let each =
        to_erase.0.iter().flat_map(|(nodes, fields)| nodes.clone().map(|index| (Index(index), *fields)));
    for (index, fields) in each.take(EXAMPLES) {
        let link = reader.link(index)?;
        let fields = erasure::each(fields).map(Field::name).collect::<Vec<_>>();
        preview.examples.push(format!(
            "@{index}  {}  {}: {}",
            link.run(),
            link.header.title(),
            fields.join(", ")
        ));
    }
    if !needles.is_empty() {
        each_header(reader, reader.size().0, |index, _, header| {
            let is_there = preview.permanent.len() < EXAMPLES
                && needles.iter().any(|needle| needle.is_in_header(header));
            preview.permanent.extend(is_there.then_some(Index(index)));
        })?;
    }
    let firsts: Vec<_> = reader.folder.segments()?.listed().iter().map(|listed| listed.first).collect();
    let place = |index| firsts.partition_point(|&first| first <= index);
    let segments: BTreeSet<_> =
        to_erase.0.iter().flat_map(|(nodes, _)| place(nodes.start)..=place(nodes.end - 1)).collect();
    Ok(Preview { nodes: to_erase.nodes(), segments: segments.len() as u64, ..preview })
}

pub(super) fn choose(
    reader: &FolderReader,
    what: &Selection,
    needles: &[Needle],
) -> Result<(ErasureSet, Preview)> {
    let through = what.through.unwrap_or(reader.size()).min(reader.size());
    let erased = reader.erasures()?;
    let mut to_erase = ErasureSet::default();
    let mut preview = Preview { through, ..Preview::default() };
    let mut mark =
        |index: u64, fields: Fields| to_erase.push(index, fields & what.fields() & !erased.fields_of(index));
    let holds = held_runs(reader)?;
    if let Some(age) = what.older_than {
        let current = pages::list(reader, reader.size())?.into_iter().map(|page| page.index);
        let tagged = history::tags(reader)?
            .into_iter()
            .map(|tag| history::through_forks(reader, tag.index))
            .collect::<Result<Vec<_>>>()?;
        let spared: foldhash::HashSet<_> =
            holds.iter().flat_map(|held| held.nodes.iter().copied()).chain(current).chain(tagged).collect();
        each_header(reader, sealed_longer_than(reader, age)?.min(through.0), |index, is_record, _| {
            match spared.contains(&Index(index)) {
                _ if is_record => {}
                true => preview.spared += 1,
                false => mark(index, what.fields()),
            }
        })?;
        return Ok((to_erase, preview));
    }

    for (index, fields) in candidates(reader, what, needles, &mut preview.unmatched)?
        .into_iter()
        .filter(|(index, _)| index.0 < through.0)
    {
        // The log itself reads these records, so their payloads must stay.
        if source_in(reader.link(index)?.header.run.as_bytes())
            .is_some_and(|(log, _)| log == reader.id().to_string().as_bytes())
        {
            preview.permanent.push(index);
        } else {
            mark(index.0, fields);
        }
    }
    refuse_if_held(&holds, &to_erase)?;
    Ok((to_erase, preview))
}

/// Returns the selected nodes in ascending order, each with its selected fields. A node that cannot be read is an
/// error, since it might contain the text.
fn candidates(
    reader: &FolderReader,
    what: &Selection,
    needles: &[Needle],
    unmatched: &mut Vec<usize>,
) -> Result<Vec<(Index, Fields)>> {
    let mut named = what.nodes.iter().map(|name| reader.resolve(name)).collect::<Result<BTreeSet<_>>>()?;
    named.extend(what.run.as_ref().map(|run| reader.run(run)).transpose()?.into_iter().flatten());
    if needles.is_empty() {
        return Ok(named.into_iter().map(|index| (index, what.fields())).collect());
    }
    let mut found = std::collections::BTreeMap::new();
    for (place, needle) in (1..).zip(needles) {
        unmatched.push(place);
        let query = Query { text: Some(needle.clone()), ..Query::default() };
        let nodes: Box<dyn Iterator<Item = _>> = if named.is_empty() {
            Box::new(history::query(reader, &query)?)
        } else {
            Box::new(reader.nodes_at(named.iter().copied()))
        };
        for node in nodes {
            let node = node?;
            for field in Field::ALL
                .into_iter()
                .filter(|&field| node.payloads[field].value().is_some_and(|value| needle.is_in(value)))
            {
                *found.entry(node.index).or_default() |= erasure::bit(field);
                unmatched.pop_if(|last| *last == place);
            }
        }
    }
    Ok(found.into_iter().collect())
}

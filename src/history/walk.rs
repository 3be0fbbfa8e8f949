//! Walking the causal graph. A parent always has a lower index, so each walk meets every node once, in order.

use std::collections::BTreeMap;

use super::kinds::{ANNOTATION, FORK};
use crate::{
    error::Result,
    log::FolderReader,
    node::{Header, Index},
};

/// A node that a walk has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reached {
    /// Where it is.
    pub index: Index,
    /// How many links away from the start it is, by the shortest way.
    pub depth: u64,
}

/// A node and all its causes, or those within `depth` links, oldest first.
pub fn trace(reader: &FolderReader, node: Index, depth: Option<u64>) -> Result<Vec<Reached>> {
    trace_back(reader, [node], depth, Index(0))
}

/// It goes no further back than `oldest`.
pub(super) fn trace_back(
    reader: &FolderReader,
    starts: impl IntoIterator<Item = Index>,
    most: Option<u64>,
    oldest: Index,
) -> Result<Vec<Reached>> {
    let (mut waiting, mut reached, mut parents) =
        (BTreeMap::from_iter(starts.into_iter().map(|start| (start.0, 0))), Vec::new(), reader.parents());
    while let Some((index, depth)) = waiting.pop_last() {
        reached.push(Reached { index: Index(index), depth });
        parents
            .of(index)?
            .iter()
            .filter(|&&parent| most != Some(depth) && parent >= oldest.0)
            .for_each(|&parent| offer(&mut waiting, parent, depth + 1));
    }
    reached.reverse();
    Ok(reached)
}

/// A node and all that depended on it, or those within `depth` links, oldest first.
/// Tags and annotations are about a node and do not depend on it, so they are left out.
pub fn impact(reader: &FolderReader, node: Index, depth: Option<u64>) -> Result<Vec<Reached>> {
    let (mut waiting, mut reached, starts) = (BTreeMap::from([(node.0, 0)]), Vec::new(), Default::default());
    while let Some((index, distance)) = waiting.pop_first() {
        let index = Index(index);
        let is_about = |header: Header<'_>| header.is_record() || header.kind == ANNOTATION;
        let children =
            if depth == Some(distance) { Vec::new() } else { reader.children_in_walk(index, &starts)? };
        if !children.is_empty() || !is_about(reader.link(index)?.header) || index == node {
            reached.push(Reached { index, depth: distance });
        }
        children.into_iter().for_each(|child| offer(&mut waiting, child.0, distance + 1));
    }
    Ok(reached)
}

/// A run's nodes and all their causes, inherited and merged ones included, oldest first.
pub fn run_history(reader: &FolderReader, run: &str) -> Result<Vec<Index>> {
    Ok(trace_back(reader, reader.run(run)?, None, Index(0))?
        .into_iter()
        .map(|reached| reached.index)
        .collect())
}

/// The common ancestors of two nodes that no other common ancestor descends from, newest first.
/// A node counts as its own ancestor. There are several only after merges that crossed.
pub fn merge_bases(reader: &FolderReader, ours: Index, theirs: Index) -> Result<Vec<Index>> {
    const BOTH: u8 = 3;
    const SUPERSEDED: u8 = 4;
    let (mut waiting, mut bases, mut parents) = (BTreeMap::from([(ours.0, 1)]), Vec::new(), reader.parents());
    *waiting.entry(theirs.0).or_default() |= 2;
    // Once every way that is left leads through a base, nothing older can be one.
    let mut open = waiting.len();
    while let Some((index, mut sides)) = waiting.pop_last().filter(|_| open > 0) {
        open -= usize::from(sides & SUPERSEDED == 0);
        if sides == BOTH {
            bases.push(Index(index));
            sides |= SUPERSEDED;
        }
        for &parent in parents.of(index)? {
            let known = waiting.entry(parent).or_insert(0);
            let was_open = *known != 0 && *known & SUPERSEDED == 0;
            *known |= sides;
            open = open + usize::from(*known & SUPERSEDED == 0) - usize::from(was_open);
        }
    }
    Ok(bases)
}

/// The node that a fork stands for, which is the node itself if it is none.
pub fn through_forks(reader: &FolderReader, mut index: Index) -> Result<Index> {
    loop {
        let link = reader.link(index)?;
        match link.parents[..] {
            [parent] if link.header.kind == FORK => index = parent,
            _ => return Ok(index),
        }
    }
}

fn offer(waiting: &mut BTreeMap<u64, u64>, index: u64, depth: u64) {
    waiting.entry(index).and_modify(|known| *known = depth.min(*known)).or_insert(depth);
}

//! Walking the causal graph. A parent always has a lower index, so each walk meets every node once, in order.

use std::collections::BTreeMap;

use super::kinds::{ANNOTATION, FORK};
use crate::{
    error::Result,
    log::FolderReader,
    node::{Header, Index},
};

/// A node that a walk of causes or effects reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reached {
    /// The log index of the node that the walk reached.
    pub index: Index,
    /// The number of links on the shortest path from the walk's start to the node.
    pub depth: u64,
}

/// Returns a node and all its causes, or only those within `depth` links, oldest first. It fails if there is no such
/// node, or if the log cannot be read.
pub fn trace(reader: &FolderReader, node: Index, depth: Option<u64>) -> Result<Vec<Reached>> {
    trace_back(reader, [node], depth, Index(0))
}

/// Returns `starts` and their causes within `limit` links, oldest first. Causes before the index `oldest` are left out.
pub(super) fn trace_back(
    reader: &FolderReader,
    starts: impl IntoIterator<Item = Index>,
    limit: Option<u64>,
    oldest: Index,
) -> Result<Vec<Reached>> {
    let mut waiting = BTreeMap::from_iter(starts.into_iter().map(|start| (start.0, 0)));
    let mut reached = Vec::new();
    let mut parents = reader.parents();
    while let Some((index, depth)) = waiting.pop_last() {
        reached.push(Reached { index: Index(index), depth });
        for &parent in parents.of(index)?.iter().filter(|&&parent| limit != Some(depth) && parent >= oldest.0)
        {
            offer(&mut waiting, parent, depth + 1);
        }
    }
    reached.reverse();
    Ok(reached)
}

/// Returns a node and all the nodes that depend on it, or only those within `depth` links, oldest first. Tags and
/// annotations describe a node and do not depend on it, so they are left out.
///
/// It fails if there is no such node, or if the log cannot be read.
pub fn impact(reader: &FolderReader, node: Index, depth: Option<u64>) -> Result<Vec<Reached>> {
    let mut waiting = BTreeMap::from([(node.0, 0)]);
    let mut reached = Vec::new();
    let starts = Default::default();
    while let Some((index, distance)) = waiting.pop_first() {
        let index = Index(index);
        let is_about = |header: Header<'_>| header.is_record() || header.kind == ANNOTATION;
        let children =
            if depth == Some(distance) { Vec::new() } else { reader.children_in_walk(index, &starts)? };
        if !children.is_empty() || !is_about(reader.link(index)?.header) || index == node {
            reached.push(Reached { index, depth: distance });
        }
        for child in children {
            offer(&mut waiting, child.0, distance + 1);
        }
    }
    Ok(reached)
}

/// Returns the indexes of a run's nodes and of all their causes, including inherited and merged nodes, oldest first. It
/// fails if there is no such run, or if the log cannot be read.
pub fn run_history(reader: &FolderReader, run: &str) -> Result<Vec<Index>> {
    Ok(trace_back(reader, reader.run(run)?, None, Index(0))?
        .into_iter()
        .map(|reached| reached.index)
        .collect())
}

/// Returns the common ancestors of two nodes from which no other common ancestor descends, newest first. A node counts
/// as its own ancestor. There are several only after criss-cross merges. It fails if a node cannot be read.
pub fn merge_bases(reader: &FolderReader, ours: Index, theirs: Index) -> Result<Vec<Index>> {
    const BOTH: u8 = 3;
    const SUPERSEDED: u8 = 4;
    let mut waiting = BTreeMap::from([(ours.0, 1)]);
    let mut bases = Vec::new();
    let mut parents = reader.parents();
    *waiting.entry(theirs.0).or_default() |= 2;
    // Once every remaining path leads through a base, no older node can be a base.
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

/// Follows fork nodes back to the node that they were forked from, and returns its index. Returns `index` itself if
/// that node is not a fork. It fails if a node cannot be read.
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

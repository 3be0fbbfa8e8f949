//! Which nodes a legal hold covers: its run's own, and then every cause of a covered node and all that ran within one.

use std::{cell::RefCell, collections::BTreeSet};

use foldhash::HashSet;

use crate::{
    error::Result,
    log::{FolderReader, policy::HOLD},
    node::{Index, erasure::ErasureSet},
};

/// The most nodes that are visited to learn which holds could cover a selection. Beyond that, every hold is looked at.
const MAX_VISITS: usize = 4096;

/// Returns the nodes that a hold on `run` covers now, oldest first. It fails if there is no such run, or the log is
/// damaged or unreadable.
pub fn held_nodes(reader: &FolderReader, run: &str) -> Result<Vec<Index>> {
    let mut held = HashSet::default();
    add_held(reader, run, &mut held)?;
    let mut held = Vec::from_iter(held);
    held.sort_unstable();
    Ok(held)
}

/// Adds the nodes that a hold on `run` covers to `held`, and returns those that were not in it. A node that is in it
/// already is not followed again.
pub(super) fn add_held(reader: &FolderReader, run: &str, held: &mut HashSet<Index>) -> Result<Vec<Index>> {
    let mut added = Vec::new();
    let mut parents = reader.parents();
    let mut waiting = BTreeSet::from_iter(reader.run(run)?);
    while !waiting.is_empty() {
        let mut round = Vec::new();
        while let Some(index) = waiting.pop_last() {
            if held.insert(index) {
                round.push(index);
                waiting.extend(parents.of(index.0)?.iter().copied().map(Index));
            }
        }
        round.reverse();
        waiting.extend(reader.nested_in(&round)?);
        added.append(&mut round);
    }
    Ok(added)
}

/// Returns the runs whose holds would cover any of `selected`, or `None` if those are too many to find quickly. This
/// follows the links of [`add_held`] backwards, so that an erasure's cost does not grow with the number of holds.
pub(super) fn runs_that_cover(
    reader: &FolderReader,
    selected: &ErasureSet,
) -> Result<Option<BTreeSet<String>>> {
    let each = selected.0.iter().flat_map(|(nodes, _)| nodes.clone().map(Index));
    let mut waiting: Vec<_> = each.take(MAX_VISITS + 1).collect();
    let mut visited = HashSet::default();
    let mut runs = BTreeSet::new();
    let starts = RefCell::default();
    while let Some(index) = waiting.pop() {
        if visited.len() + waiting.len() >= MAX_VISITS {
            return Ok(None);
        }
        if visited.insert(index) {
            let link = reader.link(index)?;
            runs.insert(link.run());
            // A hold also keeps the reason in its own record.
            runs.extend(link.header.name.filter(|_| link.header.kind == HOLD).map(String::from));
            waiting.extend(reader.children_in_walk(index, &starts)?);
            waiting.extend(reader.enclosing(index)?);
        }
    }
    Ok(Some(runs))
}

//! Which nodes a legal hold covers: those of its run and of that run's subagents, and then every cause of a covered
//! node and all that ran within one.

use std::{cell::RefCell, collections::BTreeSet};

use foldhash::{HashMap, HashSet};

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
    add_held(reader, run, &mut Subagents::default(), &mut held)?;
    let mut held = Vec::from_iter(held);
    held.sort_unstable();
    Ok(held)
}

/// Adds the nodes that a hold on `run` covers to `held`, and returns those that were not in it. A node that is in it
/// already is not followed again.
pub(super) fn add_held(
    reader: &FolderReader,
    run: &str,
    subagents: &mut Subagents,
    held: &mut HashSet<Index>,
) -> Result<Vec<Index>> {
    let mut added = Vec::new();
    let mut parents = reader.parents();
    let mut waiting = BTreeSet::from_iter(reader.run(run)?);
    for subagent in subagents.of(reader, run)? {
        waiting.extend(reader.run(subagent)?);
    }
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
            let run = link.run();
            runs.extend(session_of(&run).map(String::from));
            runs.insert(run);
            // A hold also keeps the reason in its own record.
            runs.extend(link.header.name.filter(|_| link.header.kind == HOLD).map(String::from));
            waiting.extend(reader.children_in_walk(index, &starts)?);
            waiting.extend(reader.enclosing(index)?);
        }
    }
    Ok(Some(runs))
}

/// Returns the other runs that hold steps which ran within `run`, such as those of its subagents.
pub(super) fn runs_within(reader: &FolderReader, run: &str) -> Result<BTreeSet<String>> {
    let mut runs = BTreeSet::from_iter(Subagents::default().of(reader, run)?.iter().cloned());
    let own = reader.run(run)?;
    for index in reader.nested_in(&own)?.into_iter().filter(|index| own.binary_search(index).is_err()) {
        runs.insert(reader.link(index)?.run());
    }
    Ok(runs)
}

/// The runs of each Claude Code session's subagents, which are listed on first use. If a subagent's file was imported
/// before its session, only its run's name links the two.
#[derive(Default)]
pub(super) struct Subagents(Option<HashMap<String, Vec<String>>>);

impl Subagents {
    fn of(&mut self, reader: &FolderReader, run: &str) -> Result<&[String]> {
        if self.0.is_none() && is_session(run) {
            let mut by_session = HashMap::<_, Vec<_>>::default();
            for other in reader.runs()? {
                let name = other?.name;
                if let Some(session) = session_of(&name) {
                    by_session.entry(session.into()).or_default().push(name.clone());
                }
            }
            self.0 = Some(by_session);
        }
        Ok(self.0.as_ref().and_then(|by_session| by_session.get(run)).map_or(&[], Vec::as_slice))
    }
}

/// Returns the run of the session that a subagent's run, named `SESSION/agent-ID`, belongs to.
fn session_of(run: &str) -> Option<&str> {
    Some(run.rsplit_once("/agent-")?.0).filter(|session| is_session(session))
}

/// Returns whether a run is named by a UUID, as a session is, after the name of any log that it was adopted from.
fn is_session(run: &str) -> bool {
    let name = run.rsplit(':').next().unwrap_or(run);
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

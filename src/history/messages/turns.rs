//! Selecting the nodes that make up a run's conversation.

use foldhash::HashSet;

use crate::{
    error::Result,
    history::{kinds::RUN_START, walk::trace},
    log::{FolderReader, Link},
    node::Index,
};

/// Returns the nodes of a run's conversation: those that it continues from in other runs, and then its own. Subagents'
/// steps, abandoned turns and earlier takes are left out.
pub(super) fn turns(reader: &FolderReader, run: &str) -> Result<Vec<Index>> {
    let mut steps = with_inherited(reader, run)?;
    steps.drain(..steps.iter().rposition(|step| step.header.kind == RUN_START).unwrap_or(0));
    let calls = steps.iter().filter(|step| step.header.kind == "tool_call");
    let calls: HashSet<_> = calls.filter_map(|call| call.header.key.clone()).collect();
    steps.retain(|step| step.header.within.as_ref().is_none_or(|key| !calls.contains(key)));

    // The conversation is the one that led to the model's last word. Editing a prompt leaves others behind.
    let is_models = |step: &&Link| ["llm_call", "tool_call"].contains(&&*step.header.kind);
    let Some(tip) = steps.iter().rfind(is_models).or(steps.last()) else { return Ok(Vec::new()) };
    let causes: HashSet<_> = trace(reader, tip.index, None)?.into_iter().map(|cause| cause.index).collect();
    let followed: HashSet<_> = steps.iter().flat_map(|step| &step.parents).collect();
    let mut later = HashSet::from_iter([tip.index]);
    let mut abandoned = HashSet::default();
    for Link { index, header, parents, .. } in steps.iter().filter(|step| !causes.contains(&step.index)) {
        let is_turn = ["message", "llm_call"].contains(&&*header.kind) && header.within.is_none();
        let is_linked = !parents.is_empty() || followed.contains(index);
        if parents.iter().any(|parent| later.contains(parent)) {
            later.insert(*index);
        } else if is_turn && is_linked || parents.iter().any(|parent| abandoned.contains(parent)) {
            abandoned.insert(*index);
        }
    }
    Ok(steps.iter().map(|step| step.index).filter(|index| !abandoned.contains(index)).collect())
}

fn with_inherited(reader: &FolderReader, run: &str) -> Result<Vec<Link>> {
    let links =
        |run: &str| reader.run(run)?.into_iter().map(|index| reader.link(index)).collect::<Result<Vec<_>>>();
    let mut parts = Vec::new();
    let mut part = links(run)?;
    loop {
        // A subagent's run does not inherit the conversation of the agent that started it.
        let first = part.iter().find(|step| step.header.kind != "record" || !step.parents.is_empty());
        let origin =
            first.filter(|first| first.header.within.is_none()).and_then(|first| first.parents.first());
        let origin = origin.filter(|&origin| part.iter().all(|step| step.index != *origin)).copied();
        parts.push(part);
        let Some(origin) = origin else { return Ok(parts.into_iter().rev().flatten().collect()) };
        let causes = trace(reader, origin, None)?;
        part = links(&reader.link(origin)?.run())?;
        part.retain(|step| causes.binary_search_by_key(&step.index, |cause| cause.index).is_ok());
    }
}

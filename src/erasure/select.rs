//! Choosing the payloads to erase or prune, and refusing those that must be kept.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::{
    holds::{all_held, refuse_if_held},
    retention::{ages, refuse_after_jump, retention},
    selection::Selection,
};
use crate::{
    error::{EpochTime, ErasureError, Result},
    history::{self, Needle, Query},
    log::{Age, FolderReader},
    merkle::size::TreeSize,
    node::{
        Field, Index, Node, Time,
        erasure::{self, ErasureSet, Fields},
        header::source_in,
    },
    pages,
    search::Matcher,
    segment::{Depth, Head},
};

/// The payloads that a [`Selection`] comes to, and what was learnt in choosing them.
#[derive(Default)]
pub(super) struct Chosen {
    pub to_erase: ErasureSet,
    pub through: TreeSize,
    pub spared: u64,
    /// The selected records that the log itself reads, and so must keep.
    pub permanent: Vec<Index>,
    /// For each text to look for, whether a payload has it.
    pub is_found: Vec<bool>,
    pub cutoff: Option<Time>,
    pub delayed_by: Option<EpochTime>,
    pub is_within_retention: bool,
}

/// Returns the payloads that `what` selects and that are not erased yet. It fails if a hold or the retention period
/// forbids erasing any of them.
pub(super) fn choose(reader: &FolderReader, what: &Selection, texts: Option<&Matcher>) -> Result<Chosen> {
    let through = what.through.unwrap_or(reader.size()).min(reader.size());
    let mut chosen = match what.older_than {
        Some(age) => choose_old(reader, what, age, through)?,
        None => choose_named(reader, what, texts, through)?,
    };
    if let Some((newest, _)) = chosen.to_erase.0.last()
        && let Some(age) = retention(reader)?
    {
        let now = (reader.folder.env.clock)();
        let retained = ages(reader, age, now)?;
        chosen.is_within_retention = age > Age::ZERO && newest.end > retained.size;
        if chosen.is_within_retention && !what.despite_retention {
            let node = Index(newest.end - 1);
            return Err(
                ErasureError::Retained { node, age: format!("{age:#}"), cutoff: age.before(now) }.into()
            );
        }
        if !what.confirm_clock && !chosen.is_within_retention {
            refuse_after_jump(&retained)?;
        }
    }
    Ok(chosen)
}

fn choose_old(reader: &FolderReader, what: &Selection, age: Age, through: TreeSize) -> Result<Chosen> {
    let now = (reader.folder.env.clock)();
    let old = ages(reader, age, now)?;
    let through = through.min(TreeSize(old.size));
    let mut chosen =
        Chosen { through, cutoff: Some(age.before(now)), delayed_by: old.delayed_by, ..Chosen::default() };
    let erased = reader.erasures()?;
    let spared = spared_by_pruning(reader)?;
    each_head(reader, through.0, |head| {
        if head.names.run.starts_with(reader.folder.own_run.as_bytes()) {
            return;
        }
        if spared.contains(&Index(head.index)) {
            chosen.spared += 1;
        } else {
            chosen.to_erase.push(head.index, what.fields() & !erased.fields_of(head.index));
        }
    })?;
    if !chosen.to_erase.0.is_empty() && !what.confirm_clock {
        refuse_after_jump(&old)?;
    }
    Ok(chosen)
}

/// Returns what a hold covers, the current version of each page, and each node that has ever been tagged. So moving a
/// tag ends no node's protection.
fn spared_by_pruning(reader: &FolderReader) -> Result<HashSet<Index>> {
    let mut spared = all_held(reader)?;
    spared.extend(pages::list(reader, reader.size())?.iter().map(|page| page.index));
    for tag in history::tags(reader)? {
        for placement in history::tag_history(reader, &tag.name)? {
            spared.insert(history::through_forks(reader, placement.index)?);
        }
    }
    Ok(spared)
}

fn choose_named(
    reader: &FolderReader,
    what: &Selection,
    texts: Option<&Matcher>,
    through: TreeSize,
) -> Result<Chosen> {
    let mut is_found = vec![false; what.containing.len()];
    let named = named_nodes(reader, what)?;
    let mut candidates = match texts {
        Some(texts) => containing(reader, named, texts, &mut is_found)?,
        None => named.into_iter().map(|index| (index.0, what.fields())).collect(),
    };
    candidates.split_off(&through.0);
    let own_id = reader.id().to_string();
    let chosen = reader.with_view(|view| {
        let mut chosen = Chosen::default();
        view.each_head(candidates.keys().copied(), |head| {
            // The log itself reads its adoption records, so their payloads must stay.
            if source_in(head.names.run).is_some_and(|(log, _)| log == own_id.as_bytes()) {
                chosen.permanent.push(Index(head.index));
            } else {
                let erased = view.erasures_of(head.index)?.fields_of(head.index);
                chosen.to_erase.push(head.index, candidates[&head.index] & what.fields() & !erased);
            }
            Ok(())
        })?;
        Ok(chosen)
    })?;
    refuse_if_held(reader, &chosen.to_erase)?;
    Ok(Chosen { through, is_found, ..chosen })
}

fn named_nodes(reader: &FolderReader, what: &Selection) -> Result<BTreeSet<Index>> {
    let mut named = BTreeSet::new();
    for name in &what.nodes {
        match reader.resolve_how(name)? {
            (head, true) => return Err(ErasureError::RunAsNode { run: name.clone(), head }.into()),
            (index, false) => named.insert(index),
        };
    }
    if let Some(run) = &what.run {
        named.extend(reader.run(run)?);
    }
    Ok(named)
}

/// Returns the nodes that have any of `texts`, among `named` or else in the whole log, each with the fields that do. A
/// node that cannot be read is an error, since it might contain a text.
fn containing(
    reader: &FolderReader,
    named: BTreeSet<Index>,
    texts: &Matcher,
    is_found: &mut [bool],
) -> Result<BTreeMap<u64, Fields>> {
    let query = Query { text: Some(Needle::exhaustive(texts.clone())), ..Query::default() };
    let nodes: Box<dyn Iterator<Item = Result<Node>>> = match named.is_empty() {
        true => Box::new(history::query(reader, &query)?),
        false => Box::new(reader.nodes_at(named)),
    };
    let mut found = BTreeMap::new();
    for node in nodes {
        let node = node?;
        let mut fields = 0;
        for field in Field::ALL {
            if node.payloads[field]
                .value()
                .is_some_and(|value| texts.mark_found(value.as_msgpack(), is_found))
            {
                fields |= erasure::bit(field);
            }
        }
        found.extend((fields != 0).then_some((node.index.0, fields)));
    }
    Ok(found)
}

/// Calls `look` with the head of each of the first `size` nodes.
pub(super) fn each_head(reader: &FolderReader, size: u64, mut look: impl FnMut(&Head<'_>)) -> Result<()> {
    let mut next = 0;
    while next < size {
        let frame = reader.with_view(|view| view.frame(next, Depth::Heads))?;
        frame.check(Depth::Heads)?;
        for head in frame.heads().take((size - frame.start.size) as usize) {
            look(&head?);
        }
        next = frame.end.size;
    }
    Ok(())
}

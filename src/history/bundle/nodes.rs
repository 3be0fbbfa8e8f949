//! Bundles of a run, of a node's causes and of a descent. What each claims is checked before any of it is written, and each
//! node is hashed again as it is read.

use std::{collections::BTreeSet, io::Write};

use super::output::{Output, Reveal};
use crate::{
    anchors::with_times,
    error::{ConsistencyError, Error, ProofError, Result},
    history::walk::{trace, trace_back},
    log::FolderReader,
    merkle::{self, hash::Hash, size::TreeSize},
    node::{Index, Payload, header::has_writer},
    segment::cold::second_root,
    snapshot,
    verify::{
        Checkpoint, Entry, MAX_BUNDLE_BYTES, Snapshot, Subject,
        bundle::{Hop, Magic, packer::Packer},
        disclosure::joined,
        state::Claim,
    },
};

/// The number of a run's nodes that are kept in memory while it is hashed or packed. It is a power of two, so that the roots
/// over such pieces are subtrees of the run's tree.
const NODES_AT_ONCE: usize = 1 << 14;

/// What a bundle claims of its nodes.
enum Claimed {
    /// They are a run, as the snapshot at this index has it.
    Run(Box<Claim>, Index),
    Causes,
    Descent(Vec<Hop>),
}

/// Writes a bundle of a run's own nodes as of a snapshot, with the proof that none is missing.
///
/// It fails if the run has no nodes in the snapshot, if the snapshot disagrees with the log, or for any of the reasons
/// that [`bundle_causes`] gives.
pub fn bundle_run(
    reader: &FolderReader,
    run: &Subject,
    snapshot: &Snapshot,
    reveal: &Reveal,
    at: &Checkpoint,
    out: &mut dyn Write,
) -> Result<()> {
    let mut members = snapshot::nodes_of(reader, run)?;
    members.retain(|index| index.0 < snapshot.size.0);
    let (claim, end) = snapshot::claim(reader, run, snapshot, at)?;
    let mut subtrees = Vec::new();
    for some in members.chunks(NODES_AT_ONCE) {
        let leaves: Vec<_> = leaves_of(reader, some)?.into_iter().map(|(_, leaf)| leaf.0).collect();
        subtrees.extend(second_root(&leaves));
    }
    let Some(root) = second_root(&subtrees) else {
        return Err(ProofError::NotInSnapshot { snapshot: snapshot.index, subject: run.to_string() }.into());
    };
    if end
        != merkle::sparse::End::Value(Entry::Run { nodes: members.len() as u64, root: Hash(root) }.encode())
    {
        return Err(ConsistencyError::FalseSnapshot(snapshot.index).into());
    }
    write(reader, members, Claimed::Run(claim.into(), snapshot.index), reveal, at, out)
}

/// Writes a bundle of a node and all its causes, proven against the checkpoint `at`.
///
/// It fails if `at` is not this log's or does not cover the nodes, if a node cannot be read, if `reveal` has a filter
/// that no node passes, if the bundle would be too large, or if `out` cannot be written.
pub fn bundle_causes(
    reader: &FolderReader,
    node: Index,
    reveal: &Reveal,
    at: &Checkpoint,
    out: &mut dyn Write,
) -> Result<()> {
    let causes = trace(reader, node, None)?.into_iter().map(|cause| cause.index).collect();
    write(reader, causes, Claimed::Causes, reveal, at, out)
}

/// Writes a bundle of two nodes, with the proof that `ancestor` led to `node`. The nodes in between appear only as
/// hashes.
///
/// It fails if `ancestor` is not a cause of `node`, or for any of the reasons that [`bundle_causes`] gives.
pub fn bundle_descent(
    reader: &FolderReader,
    ancestor: Index,
    node: Index,
    reveal: &Reveal,
    at: &Checkpoint,
    out: &mut dyn Write,
) -> Result<()> {
    let way = way_between(reader, ancestor, node)?
        .ok_or_else(|| Error::from(ProofError::NotACause { ancestor, node }))?;
    let mut from = reader.id_at(ancestor)?;
    let mut hops = Vec::new();
    for between in reader.nodes_to_prove(way) {
        let between = between?;
        hops.push(Hop::new(&between, std::mem::replace(&mut from, between.id)));
    }
    write(reader, vec![ancestor, node], Claimed::Descent(hops), reveal, at, out)
}

/// Returns the nodes on a shortest path from `ancestor` to `node`, oldest first and without the two ends.
fn way_between(reader: &FolderReader, ancestor: Index, node: Index) -> Result<Option<Vec<Index>>> {
    let causes = trace_back(reader, [node], None, ancestor)?;
    let Some(mut depth) =
        causes.first().filter(|first| first.index == ancestor && ancestor != node).map(|first| first.depth)
    else {
        return Ok(None);
    };
    let mut way = vec![ancestor];
    let mut parents = reader.parents();
    for cause in &causes {
        if cause.depth + 1 == depth
            && cause.depth > 0
            && parents.of(cause.index.0)?.contains(&way[way.len() - 1].0)
        {
            depth = cause.depth;
            way.push(cause.index);
        }
    }
    Ok(Some(way.split_off(1)))
}

fn leaves_of(reader: &FolderReader, indexes: &[Index]) -> Result<Vec<(Index, Hash)>> {
    reader.with_view(|view| {
        let leaf =
            |&index: &Index| view.check_wanted().and_then(|()| Ok((index, Hash::leaf(&view.id(index.0)?.0))));
        indexes.iter().map(leaf).collect()
    })
}

/// Writes a bundle of the nodes at `indexes`, which are ascending and not empty.
fn write(
    reader: &FolderReader,
    mut indexes: Vec<Index>,
    claimed: Claimed,
    reveal: &Reveal,
    at: &Checkpoint,
    out: &mut dyn Write,
) -> Result<()> {
    let checkpoint = with_times(reader, at.clone(), TreeSize(indexes[indexes.len() - 1].0 + 1))?;
    if reveal.only.is_selective() {
        let mut nodes = reader.nodes_at(indexes.iter().copied());
        nodes
            .find(|node| node.as_ref().map_or(true, |node| reveal.only.matches(node)))
            .ok_or(ProofError::NoMatch)??;
    }
    // A bundle of causes must name every parent by its place, however far back that is.
    let window = if matches!(claimed, Claimed::Causes) { usize::MAX } else { NODES_AT_ONCE };
    let (claim, hops) = match claimed {
        Claimed::Run(claim, snapshot) => {
            indexes.push(snapshot);
            (Some(claim), None)
        }
        Claimed::Causes => (None, None),
        Claimed::Descent(hops) => (None, Some(hops)),
    };
    let hashes = prove(reader, &indexes, at)?;

    let magic = if any_writer(reader, &indexes)? { Magic::WithWriters } else { Magic::Plain };
    let mut bundle =
        Output::new(reader, magic, Packer::new(0, window), reveal, MAX_BUNDLE_BYTES as u64, out)?;
    bundle.list(6);
    bundle.value(&checkpoint.to_string())?;
    bundle.value(&claim)?;
    bundle.value(&hops)?;
    bundle.list(indexes.len());
    let mut erasers = BTreeSet::new();
    for node in reader.nodes_to_prove(indexes) {
        let node = node?;
        erasers.extend(node.payloads.0.iter().filter_map(Payload::erased_by));
        bundle.node(&node)?;
    }
    bundle.value(&joined(&hashes))?;
    bundle.value(&reader.carry_all(erasers, at)?)?;
    bundle.finish()
}

/// Returns the proof that the nodes at `indexes` are under the checkpoint `at`, after checking it.
fn prove(reader: &FolderReader, indexes: &[Index], at: &Checkpoint) -> Result<Vec<Hash>> {
    if let Some(&index) = indexes.last().filter(|last| last.0 >= at.size().0) {
        return Err(ProofError::NotCovered { index, size: at.size() }.into());
    }
    let leaves = leaves_of(reader, indexes)?;
    let hashes = merkle::prove_many(reader, &leaves, at.size())?;
    match merkle::check_many(&hashes, &leaves, at.tree()) {
        Ok(()) => Ok(hashes),
        Err(_) => reader.with_view(|view| Err(view.wrong_tree(indexes[0].0))),
    }
}

fn any_writer(reader: &FolderReader, indexes: &[Index]) -> Result<bool> {
    reader.with_view(|view| {
        let mut found = false;
        view.each_head(indexes.iter().map(|index| index.0), |head| {
            found |= has_writer(head.header);
            Ok(())
        })?;
        Ok(found)
    })
}

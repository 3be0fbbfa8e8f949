//! Building bundles, which prove many nodes at once. Each bundle is verified before it is returned.

use super::{
    query::Query,
    walk::{trace, trace_back},
};
use crate::{
    error::{ConsistencyError, Error, ProofError, Result},
    log::FolderReader,
    merkle::{self, hash::Hash},
    node::{Field, Index},
    segment::cold::second_root,
    snapshot,
    verify::{
        Bundle, Checkpoint, Entry, MAX_BUNDLE_BYTES, Snapshot, Subject,
        bundle::{Hop, Packer},
        state::Claim,
    },
};

/// The payloads that a bundle reveals. By default it reveals none.
#[derive(Clone, Debug, Default)]
pub struct Reveal {
    /// The payload fields to reveal.
    pub fields: Vec<Field>,
    /// The query that a node must match for its payloads to be revealed.
    pub only: Query,
}

/// Builds a bundle of a run's own nodes as of a snapshot, with the proof that none is missing.
///
/// It fails if the run has no nodes in the snapshot, if the snapshot disagrees with the log, or for any of the reasons
/// that [`bundle_causes`] gives.
pub fn bundle_run(
    reader: &FolderReader,
    run: &Subject,
    snapshot: &Snapshot,
    reveal: &Reveal,
    at: &Checkpoint,
) -> Result<Bundle> {
    let mut members = snapshot::nodes_of(reader, run)?;
    members.retain(|index| index.0 < snapshot.size.0);
    let (claim, end) = snapshot::claim(reader, run, snapshot, at)?;
    let mut packer = pack(reader, members, reveal)?;
    let leaves: Vec<_> = packer.leaves.iter().map(|(_, leaf)| leaf.0).collect();
    let Some(root) = second_root(&leaves) else {
        return Err(ProofError::NotInSnapshot { snapshot: snapshot.index, subject: run.to_string() }.into());
    };
    if end != merkle::sparse::End::Value(Entry::Run { nodes: leaves.len() as u64, root: Hash(root) }.encode())
    {
        return Err(ConsistencyError::FalseSnapshot(snapshot.index).into());
    }
    packer.push(&reader.node_to_prove(snapshot.index)?, &[]);
    finish_bundle(reader, packer, Some(claim), None, at)
}

/// Builds a bundle of a node and all its causes, proven against the checkpoint `at`.
///
/// It fails if `at` is not this log's or does not cover the nodes, if a node cannot be read, if `reveal` has a filter
/// that no node passes, or if the bundle would be too large.
pub fn bundle_causes(reader: &FolderReader, node: Index, reveal: &Reveal, at: &Checkpoint) -> Result<Bundle> {
    finish_bundle(
        reader,
        pack(reader, trace(reader, node, None)?.into_iter().map(|cause| cause.index), reveal)?,
        None,
        None,
        at,
    )
}

/// Builds a bundle of two nodes, with the proof that `ancestor` led to `node`. The nodes in between appear only as
/// hashes.
///
/// It fails if `ancestor` is not a cause of `node`, or for any of the reasons that [`bundle_causes`] gives.
pub fn bundle_descent(
    reader: &FolderReader,
    ancestor: Index,
    node: Index,
    reveal: &Reveal,
    at: &Checkpoint,
) -> Result<Bundle> {
    let way = way_between(reader, ancestor, node)?
        .ok_or_else(|| Error::from(ProofError::NotACause { ancestor, node }))?;
    let mut from = reader.id_at(ancestor)?;
    let mut hops = Vec::new();
    for between in reader.nodes_to_prove(way) {
        let between = between?;
        hops.push(Hop::new(&between, std::mem::replace(&mut from, between.id)));
    }
    finish_bundle(reader, pack(reader, [ancestor, node], reveal)?, None, Some(hops), at)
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

fn pack(
    reader: &FolderReader,
    indexes: impl IntoIterator<Item = Index>,
    Reveal { fields, only }: &Reveal,
) -> Result<Packer> {
    let mut packer = Packer::default();
    let mut has_match = false;
    if !fields.is_empty() {
        reader.folder.check_unlocked()?;
    }
    for node in reader.nodes_to_prove(indexes) {
        let node = node?;
        let matches = only.matches(&node);
        packer.push(&node, if matches { fields } else { &[] });
        has_match |= matches;
        check_size(packer.bytes)?;
    }
    let in_vain = || Error::from(ProofError::NoMatch);
    if has_match || !only.is_selective() { Ok(packer) } else { Err(in_vain()) }
}

fn finish_bundle(
    reader: &FolderReader,
    packer: Packer,
    claim: Option<Claim>,
    hops: Option<Vec<Hop>>,
    at: &Checkpoint,
) -> Result<Bundle> {
    reader.check_own(at)?;
    if let Some(&(index, _)) = packer.leaves.last().filter(|(last, _)| last.0 >= at.size().0) {
        return Err(ProofError::NotCovered { index, size: at.size() }.into());
    }
    let hashes = merkle::prove_many(reader, &packer.leaves, at.size())?;
    let erasures = reader.carry_all(packer.erasers.iter().copied(), at)?;
    let bundle = packer.finish(claim, hops, &hashes, erasures, at.clone());
    check_size(bundle.to_bytes().len())?;
    bundle.verify(reader.signer_of(at)?)?;
    Ok(bundle)
}

fn check_size(bytes: usize) -> Result<()> {
    let too_large = || Error::from(ProofError::BundleTooLarge);
    if bytes <= MAX_BUNDLE_BYTES { Ok(()) } else { Err(too_large()) }
}

//! Proving what a run, tag or page was at a snapshot.

use serde::{Deserialize, Serialize};

use super::{
    compute::{Nodes, State, with_store},
    records::record_indexes,
};
use crate::{
    anchors::with_times,
    error::{ProofError, Result},
    log::{FolderReader, index::entry::Name},
    merkle::{size::TreeSize, sparse::End},
    node::{Field, Index, NodeId, header::is_own_run, limits, page},
    segment::Source,
    verify::{Checkpoint, Snapshot, Sort, StateProof, Subject, state::Claim},
};

/// A snapshot, and how far it is out of date for one run, tag or page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The snapshot that the subject was compared with.
    pub snapshot: Snapshot,
    /// The number of the subject's nodes that were appended after the snapshot.
    pub left_out: u64,
}

/// Resolves a name to the run, tag or page that a state proof would be about, whether or not that subject exists.
///
/// It fails if no subject of this sort could have the name.
pub fn subject(reader: &FolderReader, sort: Sort, name: &str) -> Result<Subject> {
    let (source, name) = match sort {
        Sort::Page => (None, page::run_of(name)?.split_off(page::RUN_PREFIX.len())),
        Sort::Tag => (None, name.into()),
        Sort::Run => reader.with_view(|view| {
            let is_local = view.find_name(Name::run(Source::LOCAL, name.as_bytes()))?.is_some();
            let adopted = view.split_source(name)?.filter(|_| !is_local);
            Ok(adopted.map_or((None, name.into()), |(source, name)| (Some(Index(source.0 - 1)), name.into())))
        })?,
    };
    let is_no_run = sort == Sort::Run && (is_own_run(name.as_bytes()) || name.starts_with(page::RUN_PREFIX));
    if is_no_run || name.is_empty() || name.len() > limits::HEADER_TEXT_BYTES {
        return Err(ProofError::InvalidSubject.into());
    }
    Ok(Subject { sort, name, source })
}

/// Returns the indexes of a run's nodes, a tag's records or a page's versions, oldest first.
pub(crate) fn nodes_of(reader: &FolderReader, subject: &Subject) -> Result<Vec<Index>> {
    let run = match subject.sort {
        Sort::Run => subject.name.clone(),
        Sort::Tag => reader.folder.tag_run(&subject.name),
        Sort::Page => page::run_of(&subject.name)?,
    };
    let members = reader.with_view(|view| view.members_of(Source(subject.source_number()), &run))?;
    Ok(members.into_iter().map(Index).collect())
}

/// Counts the nodes of a run, tag or page that were appended after a snapshot.
///
/// It fails if the subject is a page with an invalid path, or if the log's index cannot be read.
pub fn coverage(reader: &FolderReader, subject: &Subject, snapshot: Snapshot) -> Result<Coverage> {
    let left_out =
        nodes_of(reader, subject)?.iter().rev().take_while(|index| index.0 >= snapshot.size.0).count();
    Ok(Coverage { snapshot, left_out: left_out as u64 })
}

/// Proves what a run, tag or page was at a snapshot, or that it did not exist, under the checkpoint `at`. If `reveal`
/// is not empty, the proof also includes the tagged node or the page's version, with those payloads.
///
/// It fails if `reveal` is not empty for a run, if `at` is not this log's or does not cover the snapshot, or if the
/// snapshot is false.
pub fn prove(
    reader: &FolderReader,
    subject: &Subject,
    snapshot: &Snapshot,
    reveal: &[Field],
    at: &Checkpoint,
) -> Result<StateProof> {
    if subject.sort == Sort::Run && !reveal.is_empty() {
        return Err(ProofError::RunPayloads.into());
    }
    let (claim, end) = claim(reader, subject, snapshot, at)?;
    let id = if let End::Value(value) = end { value.try_into().ok().map(NodeId) } else { None };
    let index = id.filter(|_| !reveal.is_empty()).map(|id| reader.find_id(&id)).transpose()?.flatten();
    let node = index.map(|index| reader.prove(index, reveal, at)).transpose()?;
    let dated = with_times(reader, at.clone(), TreeSize(index.unwrap_or(snapshot.index).0 + 1))?;
    let proof = StateProof::new(claim, reader.prove(snapshot.index, &[], &dated)?, node);
    proof.verify(reader.signer_of(at)?)?;
    Ok(proof)
}

pub(crate) fn claim(
    reader: &FolderReader,
    subject: &Subject,
    snapshot: &Snapshot,
    at: &Checkpoint,
) -> Result<(Claim, End)> {
    reader.check_own(at)?;
    reader.with_view(|view| {
        let mut known = record_indexes(view)?;
        known.truncate(known.partition_point(|&index| index <= snapshot.index.0));
        let (end, siblings) = with_store(view, |store| {
            let mut state = State::nearest(store, view, &known)?;
            state.reach(Nodes::of(view), known.len().saturating_sub(1), snapshot)?;
            state.store.path(state.tree, &subject.key(&reader.folder.config.id.0))
        })?;
        Ok((Claim::new(subject, end.clone(), &siblings, view.epochs().voucher(at)?), end))
    })
}

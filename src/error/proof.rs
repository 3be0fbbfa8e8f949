//! Why a proof or a bundle cannot be made.

use serde::{Deserialize, Serialize};

use crate::{merkle::TreeSize, node::Index, verify::MAX_BUNDLE_BYTES};

/// Why a proof or a bundle cannot be made.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ProofError {
    /// The node is newer than the checkpoint, so the checkpoint cannot prove it.
    #[error("node @{index} is not under the checkpoint of size {size}; use a later one")]
    NotCovered { index: Index, size: TreeSize },
    /// The old checkpoint of a consistency proof is larger than the new one.
    #[error("the old checkpoint (size {old}) is newer than the one to prove against (size {new})")]
    Backwards { old: TreeSize, new: TreeSize },
    /// No run, tag or page can have this name.
    #[error("nothing of that sort has that name")]
    InvalidSubject,
    /// Payloads were to be revealed in a proof of a run's state.
    #[error("a proof of a run shows no payloads")]
    RunPayloads,
    /// The evidence needs a snapshot, and the folder is a copy that has none.
    #[error("this folder has no snapshot, and only the log's primary takes one")]
    NoSnapshotInCopy,
    /// The evidence needs a snapshot, and taking one failed for this reason.
    #[error("the log has no snapshot, and none can be taken here: {0}")]
    CannotTakeSnapshot(String),
    /// The run to bundle did not exist at the snapshot.
    #[error("the snapshot @{snapshot} has no {subject}")]
    NotInSnapshot { snapshot: Index, subject: String },
    /// No chain of parents leads from `node` back to `ancestor`.
    #[error("node @{ancestor} is not among the causes of @{node}")]
    NotACause { ancestor: Index, node: Index },
    /// A bundle has filters that choose which nodes' payloads to reveal, but names no payload fields to reveal.
    #[error("filters choose whose payloads a bundle reveals; name those")]
    NothingToReveal,
    /// No node of the bundle passes its filters.
    #[error("no node passes the filters, so nothing would be revealed")]
    NoMatch,
    /// The text is no bound of a period.
    #[error(
        "{0:?} is not a month such as 2026-03, a date, or FROM..TO with those, times, epochs' numbers or checkpoints' files"
    )]
    InvalidPeriod(String),

    /// A period's end is before its start.
    #[error("the period ends before it starts")]
    BackwardsPeriod,

    /// The bundle would exceed its size limit.
    #[error("a bundle takes at most {} GiB; reveal fewer payloads, or fewer nodes', or bundle a period", MAX_BUNDLE_BYTES >> 30)]
    BundleTooLarge,
}

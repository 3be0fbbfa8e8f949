//! Evidence that a log, or a copy of it, is not the history that its key has signed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{merkle::TreeSize, node::Index, verify::ForkProof};

/// Evidence that a log, or a copy of it, is not the history that its key has signed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ConsistencyError {
    /// The folder lacks nodes under a checkpoint that the key folder, an archive or another copy has.
    #[error(
        "this log ({size} nodes) does not extend a checkpoint that its key signed ({signed} nodes, in \
        {file}), so it is an old copy or was cut short or rewritten, and adding to it would fork its \
        history"
    )]
    Behind { size: TreeSize, signed: TreeSize, file: PathBuf },
    /// The log has fewer nodes than a checkpoint that its key signed.
    #[error("the log was cut short: its key signed a checkpoint of {signed} nodes, and it has {size}")]
    CutShort { signed: TreeSize, size: TreeSize },
    /// The log has another root at the size of a checkpoint that its key signed.
    #[error(
        "the log was rewritten: its first {0} nodes are not those under the checkpoint that its key signed"
    )]
    Rewritten(TreeSize),
    /// A repair's source and the log each have nodes that the other lacks.
    #[error(
        "this log has nodes that {0} lacks, and lacks some that it has; nothing was taken from it. Go on in \
        the copy that was signed last, and keep this one's nodes in a new log"
    )]
    Diverged(String),
    /// One key has signed two conflicting histories. Anyone can verify the enclosed proof of that.
    #[error("the log has forked: its key signed two histories, of {} and of {} nodes", .0.smaller.size(), .0.larger.size())]
    #[serde(skip)]
    Forked(Box<ForkProof>),
    /// Another log, or its server, shows fewer nodes than a checkpoint that was seen from it before.
    #[error("{place} has gone back: it shows {size} nodes, after a checkpoint of {seen}")]
    RolledBack { place: String, size: TreeSize, seen: TreeSize },
    /// A snapshot's state root does not match the state that is computed from the nodes that it covers.
    #[error("the snapshot @{0} is false: the nodes that it speaks of do not give the state that it claims")]
    FalseSnapshot(Index),
}

//! Errors for a name or a number that matches nothing in the log, or more than one thing.

use serde::{Deserialize, Serialize};

use crate::{
    merkle::TreeSize,
    node::{Index, NodeId},
};

/// Why a lookup failed: a name or a number matches nothing in the log, or more than one thing.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum LookupError {
    /// No node has this name.
    #[error("no node has the id, index, key, run or tag {0:?}")]
    NoNode(String),
    /// No run has this name.
    #[error("there is no run {0:?}")]
    NoRun(String),
    /// The name matches several nodes. Each candidate has its index, its id and the kind of name that matched.
    #[error("{name:?} names more than one node; use one of these ids:{}", list(candidates))]
    Ambiguous { name: String, candidates: Vec<(Index, NodeId, String)> },
    /// The log has no epoch with this number yet.
    #[error("there is no epoch {asked}; the latest is {latest}")]
    NoEpoch { asked: u64, latest: u64 },
    /// The log has not grown to this size.
    #[error("the log has only {size} nodes, not {asked}")]
    BeyondEnd { asked: TreeSize, size: TreeSize },
    /// No tag has this name.
    #[error("there is no tag {0:?}")]
    NoTag(String),
    /// No snapshot has this name, index or id.
    #[error("there is no snapshot {0:?}")]
    NoSnapshot(String),
    /// No page has this path.
    #[error("there is no page {0:?}")]
    NoPage(String),
    /// The name is neither a version of the page nor a snapshot.
    #[error("{name:?} is no snapshot, and no version of {path:?}")]
    NoVersion { path: String, name: String },
    /// A payload has no value at the requested path, or the payload was erased.
    #[error("there is no such value, or it was erased")]
    NoValue,
    /// No masking rule has this name.
    #[error("there is no mask {0:?}")]
    NoMask(String),
    /// The log has no peer of this name.
    #[error("the log has no peer named {0:?}")]
    NoPeer(String),
    /// No witness has this name, URL or key.
    #[error("there is no witness {0:?}")]
    NoWitness(String),
    /// No token in force has this id.
    #[error("there is no such token")]
    NoToken,
    /// A replica asked for bytes that are not in a sealed part of a segment.
    #[error("no segment has those sealed bytes")]
    NoSegment,
}

fn list(candidates: &[(Index, NodeId, String)]) -> String {
    candidates.iter().map(|(index, id, how)| format!("\n  {id}  @{index}, by {how}")).collect()
}

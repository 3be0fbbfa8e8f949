//! Why a well-formed step does not fit the log.

use serde::{Deserialize, Serialize};

use crate::node::{NodeId, limits::COMMIT_NODES};

/// Why the log refused to append a well-formed step, such as an unknown parent or a key that is taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Refusal {
    /// A parent that the step names is not in the log.
    #[error("the parent {0:?} is not a key or id in the log; a parent must come before its children")]
    UnknownParent(String),
    /// The step repeats a key, and differs from the node that has it.
    #[error("the key {key:?} is taken by a node with a different {differs}; give this step its own key")]
    KeyTaken { key: String, differs: String },
    /// A copied node does not hash to the id that it claims.
    #[error("the node does not hash to its \"id\" {0}, so it was changed after it was exported")]
    WrongId(NodeId),
    /// The commit has too many steps.
    #[error("a commit holds at most {COMMIT_NODES} nodes; split it")]
    CommitTooLarge,
    /// The step poses as one of the log's own records.
    #[error("the node claims to be one of this log's own records, which only the log itself writes")]
    ActsOnThisLog,
    /// The run that a fork would create already exists.
    #[error("there is a run {0:?} already; choose another name")]
    RunExists(String),
    /// Another writer has extended the run since the step was made.
    #[error("the run {0:?} has moved on meanwhile; try again")]
    HeadMoved(String),
    /// An adoption record, which announces nodes copied from another log, was not appended with exactly the nodes that
    /// it counts.
    #[error(
        "an adoption record and the nodes that it counts must be copies that are appended together, all new or all not"
    )]
    BrokenAdoption,
    /// The step's run or key has the name of one that was adopted from another log, and would hide it.
    #[error("{0:?} is another log's, and was adopted; to go on from it, fork it or name it as a parent")]
    AdoptedName(String),
    /// A page was to be written with a token that cannot read it.
    #[error("the node is a version of a page, and writing one needs a token with the roles append and audit")]
    PageNeedsPayloads,
    /// The step is malformed, and the string says how. A request with many steps reports this as a refusal.
    #[error("{0}")]
    Malformed(String),

    /// The token with which the step was sent may not append it. The string says why.
    #[error("{0}")]
    Forbidden(String),
}

//! Why payloads cannot be erased or read, or a legal hold cannot be changed.

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::node::{Field, Index, NodeId};

/// Why payloads cannot be erased or read, or a legal hold cannot be changed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ErasureError {
    /// A payload that is needed has been erased.
    #[error("the {} of node @{index} was erased, by {record}", field.name())]
    Erased { index: Index, field: Field, record: NodeId },
    /// The erasure would touch a run that is under a legal hold.
    #[error("nothing was erased: the run {run:?} is under a legal hold")]
    Held { run: String, record: Index },
    /// The erasure is recorded, but some copies of the payloads could not be removed. The string lists them.
    #[error(
        "the erasure is recorded and the log no longer gives that content, but copies of it are left:\n{0}"
    )]
    Unfinished(String),
    /// The erasure's reason is empty.
    #[error("an erasure needs a reason")]
    NoReason,
    /// The erasure's reason or author contains the text to erase, so the erasure's own record would keep that text.
    #[error("the reason or the name repeats the text to erase, and would keep it in the log")]
    ReasonRepeatsText,
    /// The selection names nothing, or mixes an age with other criteria.
    #[error("name nodes, a run or a text to erase, or else an age to prune from")]
    InvalidSelection,
    /// A second hold was to be placed on a run. One release would end both.
    #[error("{run:?} is under a hold already, by node @{record}")]
    AlreadyHeld { run: String, record: Index },
    /// The hold's reason is empty.
    #[error("a hold needs a reason")]
    HoldNeedsReason,
    /// The run to release is not held.
    #[error("{0:?} is under no hold")]
    NotHeld(String),
}

impl ErasureError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::Unfinished(_) => Fault::System,
            _ => Fault::Input,
        }
    }
}

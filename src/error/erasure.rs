//! Why payloads cannot be erased or read, or a legal hold cannot be changed.

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::node::{Field, Index, NodeId, Time};

/// An epoch's number, and the time at which it claims to have been sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EpochTime {
    /// The epoch's number.
    pub epoch: u64,
    /// The time of sealing, by the writer's clock.
    pub time: Time,
}

impl std::fmt::Display for EpochTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "epoch {}, sealed {:.0}", self.epoch, self.time)
    }
}

/// Why payloads cannot be erased or read, or a legal hold cannot be changed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ErasureError {
    /// A payload that is needed has been erased.
    #[error("the {} of node @{index} was erased, by {record}", field.name())]
    Erased { index: Index, field: Field, record: NodeId },
    /// The erasure would touch a node that a legal hold covers.
    #[error("nothing was erased: node @{node} is under a legal hold on the run {run:?}")]
    Held { run: String, record: Index, node: Index },
    /// The erasure would touch a node that is younger than the log's retention period.
    #[error(
        "nothing was erased: the log retains payloads for {age}, and node @{node} is not known to have been sealed by {cutoff:.0}"
    )]
    Retained { node: Index, age: String, cutoff: Time },
    /// The nodes are old enough only if the clock is right, and the clock seems to have jumped.
    #[error(
        "nothing was erased: the clock may have jumped, since after {last}, its next reading is {next:.0}"
    )]
    ClockJumped { last: EpochTime, next: Time },
    /// An epoch's time is in the future or out of order with a neighbouring epoch, so some nodes count as younger than they may be.
    #[error(
        "the time of {0}, is in the future or out of order, so the nodes from there on count as no older than the next epoch in order"
    )]
    DoubtfulTime(EpochTime),
    /// A run's name was given where a node is expected, and would have erased only the run's newest node.
    #[error(
        "nothing was erased: {run:?} is a run, so it could mean all its nodes, or only its newest, @{head}"
    )]
    RunAsNode { run: String, head: Index },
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

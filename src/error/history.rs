//! Why a search, a fork, a tag, a merge or a replay cannot be done.

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::node::Index;

/// Why a search, a fork, a tag, a merge or a replay cannot be done.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum HistoryError {
    /// A program's calls are to be answered from a run that the proxy did not record.
    #[error(
        "the run {0:?} was not recorded from a program's requests, so it cannot answer any; if it is a fork in a bundle, use what `export --run` writes, which has its earlier calls too"
    )]
    NotProxied(String),
    /// A new run or tag has an empty name.
    #[error("a {0} needs a name")]
    EmptyName(String),
    /// The name for a new run or tag already refers to a node.
    #[error("{name:?} is {used_as} already; give the {new} another name")]
    NameTaken { name: String, used_as: String, new: String },
    /// The text to search for is empty or too long.
    #[error("{0}")]
    InvalidSearch(String),
    /// The text cannot be parsed as a query condition.
    #[error("{0}")]
    InvalidCondition(String),
    /// A query that reads only headers has a condition on payloads.
    #[error("a test of payloads cannot be made on headers alone")]
    NeedsPayloads,
    /// The run to merge into does not exist.
    #[error("there is no run {0:?} to merge into")]
    NoMergeTarget(String),
    /// The run to merge into was adopted from another log.
    #[error("{0:?} is another log's run; merge it into one of this log's, or fork it")]
    AdoptedTarget(String),
    /// One side of a merge has no output.
    #[error("node @{0} has no output to merge")]
    NoOutput(Index),
    /// A merge's resolution is not an object, although both outputs are.
    #[error("the resolution must be an object, as the two outputs are")]
    ResolutionNotAnObject,
    /// The node at which a replay was to start is not among the steps that led to the replay's last node.
    #[error("node @{from} is not among the steps that led to @{node}")]
    NotAStep { from: Index, node: Index },
    /// A run has no take with the number that was asked for.
    #[error("the run {run:?} has no take {number}; it has {takes}")]
    NoTake { run: String, number: usize, takes: usize },
    /// A replayed call matches steps from two executions of a program, which ended differently.
    #[error("the run was recorded more than once, and this call of {name} could mean @{first} or @{second}")]
    AmbiguousCall { name: String, first: Index, second: Index },
    /// No call can be matched with a recorded step, because its input is not available.
    #[error("the input of @{index} {why}, so no call can be matched with it")]
    UnmatchableStep { index: Index, why: String },
    /// The shell cannot find or run the caller's program.
    #[error("cannot run {0:?}")]
    CannotRun(String),
    /// The caller's program, which was to settle a merge or replay a step, failed.
    #[error("the command failed: {0}")]
    ProgramFailed(String),
}

impl HistoryError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::ProgramFailed(_) => Fault::System,
            _ => Fault::Input,
        }
    }
}

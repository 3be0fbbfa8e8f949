//! The calls that append one node, or seal.

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::Record,
    lists::EpochReport,
};
use crate::{
    error::{Error, NetworkError, Refusal, Result},
    history::{self, Conflict, Merge, Path, Program, Settle, Strategy},
    log::Receipt,
    node::{NodeId, Value},
    tokens::Rights,
};

impl Local<'_> {
    pub(super) fn id_of(&self, node: &str) -> Result<NodeId> {
        self.reader.id_at(self.reader.resolve(node)?)
    }
}

/// Signs all that is not signed yet.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seal {}

impl Call for Seal {
    const PATH: &str = "/v1/seal";
    const CHANGES: bool = true;
    type Item = EpochReport;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, EpochReport>) -> Result<()> {
        emit.one(at.writer()?.seal()?.into())
    }
}

/// Starts a run that inherits all that led to a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fork {
    /// Where to branch off.
    pub node: String,
    /// The new run.
    pub run: String,
}

impl Call for Fork {
    const PATH: &str = "/v1/fork";
    const CHANGES: bool = true;
    type Item = Receipt;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Receipt>) -> Result<()> {
        emit.one(history::fork(at.writer()?, at.id_of(&self.node)?, &self.run)?)
    }
}

/// Puts a tag on a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlaceTag {
    /// The tag.
    pub name: String,
    /// The node.
    pub node: String,
}

impl Call for PlaceTag {
    const PATH: &str = "/v1/tag";
    const CHANGES: bool = true;
    type Item = Receipt;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Receipt>) -> Result<()> {
        emit.one(history::tag(at.writer()?, &self.name, at.id_of(&self.node)?)?)
    }
}

/// Adds a remark to a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Annotate {
    /// The node.
    pub node: String,
    /// The remark.
    pub text: String,
    /// Who makes it.
    pub by: Option<String>,
}

impl Call for Annotate {
    const PATH: &str = "/v1/annotate";
    const CHANGES: bool = true;
    type Item = Receipt;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Receipt>) -> Result<()> {
        emit.one(history::annotate(at.writer()?, at.id_of(&self.node)?, &self.text, self.by.as_deref())?)
    }
}

/// Merges one head's output into another's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeRuns {
    /// The run that gets the merge node.
    pub into: String,
    /// The run or node to merge.
    pub from: String,
    /// A rule for the conflicts.
    pub strategy: Option<Strategy>,
    /// Or what should stand at each.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Value<'static>>,
    /// The question that the resolution answers, if an arbiter gave it. The merge fails if that has changed.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub question: Option<Value<'static>>,
}

/// What came of a merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merged {
    /// The merge node's, if one was appended.
    pub receipt: Option<Receipt>,
    /// Those that were settled or, without a receipt, those that were not.
    pub conflicts: Vec<Conflict>,
    /// The other places that a resolution changed.
    pub also_changed: Vec<Path>,
    /// What to ask an arbiter, if conflicts are left.
    pub question: Option<Value<'static>>,
}

impl MergeRuns {
    /// The same merge with a program's answer to what an earlier attempt asked. The program runs here.
    pub fn arbitrated(&self, question: Value<'static>, arbiter: &Program) -> Result<Self> {
        Ok(Self { resolution: Some(arbiter.arbitrate(&question)?), question: Some(question), ..self.clone() })
    }
}

impl Call for MergeRuns {
    const PATH: &str = "/v1/merge";
    const CHANGES: bool = true;
    type Item = Merged;

    fn needs(&self) -> Rights {
        Rights::APPEND.with(Rights::PAYLOADS)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Merged>) -> Result<()> {
        let answer = |asked: &Value<'_>| {
            let moved = || Error::Refused { position: 0, refusal: Refusal::HeadMoved(self.into.clone()) };
            self.resolution
                .clone()
                .filter(|_| self.question.as_ref().is_some_and(|known| known.is_same(asked)))
                .ok_or_else(moved)
        };
        let settle = match (self.strategy, &self.resolution) {
            (Some(_), Some(_)) => {
                return Err(NetworkError::InvalidParameters(
                    "give a strategy or a resolution, not both".into(),
                )
                .into());
            }
            (Some(strategy), _) => Settle::Strategy(strategy),
            (_, Some(_)) if self.question.is_some() => Settle::Ask(&answer),
            (_, resolution) => resolution.as_ref().map_or(Settle::Never, Settle::Resolution),
        };
        emit.one(match history::merge(at.writer()?, &self.into, at.reader.resolve(&self.from)?, settle)? {
            Merge::Done { receipt, conflicts, also_changed } => {
                Merged { receipt: Some(receipt), conflicts, also_changed, question: None }
            }
            Merge::NothingNew => Merged::default(),
            Merge::Unsettled(conflicts, question) => {
                Merged { conflicts, question: Some(question), ..Merged::default() }
            }
        })
    }
}
impl Record for Merged {}

//! The requests that append one node, or seal the log.

use crate::{
    history::CiteOptions,
    verify::{Evidence, VerifierKey, VerifyError},
};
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
    tokens::{Rights, check_not_token},
};

impl Local<'_> {
    pub(super) fn id_of(&self, node: &str) -> Result<NodeId> {
        self.reader.id_at(self.reader.resolve(node)?)
    }
}

/// A request to seal the log, which signs all nodes that are not signed yet.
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

/// A request to start a run that inherits a node and all its causes.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fork {
    /// The node to fork from.
    pub node: String,
    /// The name of the new run.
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

/// A request to put a tag on a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlaceTag {
    /// The name of the tag to create or move.
    pub name: String,
    /// The node to tag.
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

/// A request to add an annotation to a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Annotate {
    /// The node to annotate.
    pub node: String,
    /// The text of the annotation.
    pub text: String,
    /// The author of the annotation.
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
        self.by.as_deref().map_or(Ok(()), check_not_token)?;
        emit.one(history::annotate(at.writer()?, at.id_of(&self.node)?, &self.text, self.by.as_deref())?)
    }
}

/// A request to record another log's step by its proof.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cite {
    /// The text of the other log's inclusion proof.
    pub proof: String,
    /// The verifier keys that are trusted for the other log, one to a line.
    pub key: String,
    /// The run that the citation extends.
    pub run: Option<String>,
    /// The citation's own key.
    #[serde(rename = "as")]
    pub name: Option<String>,
}

impl Call for Cite {
    const PATH: &str = "/v1/cite";
    const CHANGES: bool = true;
    type Item = Receipt;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Receipt>) -> Result<()> {
        let Evidence::Inclusion(proof) = self.proof.parse()? else {
            return Err(VerifyError::Unsuitable("only the proof of one step can be cited".into()).into());
        };
        let options = CiteOptions { run: self.run.as_deref(), key: self.name.as_deref() };
        emit.one(history::cite(at.writer()?, &proof, &VerifierKey::parse_all(&self.key)?, &options)?)
    }
}

/// A request to merge the output of a node into the output of a run's head.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeRuns {
    /// The run that gets the merge node.
    pub into: String,
    /// The run or node to merge.
    pub from: String,
    /// The rule that settles conflicts. It cannot be combined with `resolution`.
    pub strategy: Option<Strategy>,
    /// A value, shaped like the output, that holds the result for each conflict.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Value<'static>>,
    /// The merge's base, sides and conflicts as they were shown to the arbiter that gave `resolution`, if one did. The
    /// merge fails if they have changed since.
    #[serde(default, deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    pub question: Option<Value<'static>>,
}

/// The result of a merge request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Merged {
    /// The receipt of the merge node, if one was appended.
    pub receipt: Option<Receipt>,
    /// The conflicts that were settled or, if there is no receipt, the conflicts that remain.
    pub conflicts: Vec<Conflict>,
    /// The paths outside the conflicts that a resolution also changed.
    pub also_changed: Vec<Path>,
    /// The input for an arbiter program, if conflicts remain: a map with `base`, `ours`, `theirs` and `conflicts`.
    pub question: Option<Value<'static>>,
}

impl MergeRuns {
    /// Runs `arbiter` locally on the question from an earlier attempt, and returns the same merge request with the
    /// arbiter's resolution. It fails if the arbiter fails or does not print JSON.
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

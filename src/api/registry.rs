//! The list of all request types, for the server's routes and for language bindings that name a request by its path.

use super::{
    bundles,
    call::{Answers, Call, Emit},
    changes, diff, erasure,
    item::{Item, decode},
    lists, pages, proofs, replication, snapshots, stats, tokens, walks,
};
use crate::{
    error::{NetworkError, Result},
    node::{Node, Value},
};

/// An action to perform once for each request type.
pub(crate) trait ForEachCall {
    fn with<C: Call>(&mut self);
}

macro_rules! calls {
    ($($call:ty),+ $(,)?) => {
        pub(crate) fn for_each_call(each: &mut impl ForEachCall) {
            $(each.with::<$call>();)+
        }
    };
}

calls! {
    lists::GetStatus,
    stats::ListRuns,
    stats::GetStats,
    lists::GetSealTimes,
    lists::GetHead,
    lists::ListEpochs,
    lists::ListKeys,
    lists::Show,
    lists::GetMarks,
    lists::ListTags,
    lists::ListNodes,
    lists::Follow,
    walks::Trace,
    walks::Impact,
    walks::Draw,
    walks::Explain,
    walks::Messages,
    walks::Trajectory,
    walks::Replay,
    diff::Diff,
    proofs::GetCheckpoint,
    proofs::ProveNode,
    proofs::ProveSince,
    changes::Seal,
    changes::Fork,
    changes::PlaceTag,
    changes::Annotate,
    changes::Cite,
    changes::MergeRuns,
    pages::GetPage,
    pages::ListPages,
    pages::PageHistory,
    pages::DiffPage,
    pages::WritePages,
    pages::RestorePages,
    snapshots::TakeSnapshot,
    snapshots::ListSnapshots,
    snapshots::GetCoverage,
    snapshots::ProveState,
    bundles::GetBundle,
    erasure::PreviewErasure,
    erasure::Erase,
    erasure::FinishErasures,
    erasure::ChangeHold,
    erasure::ListHolds,
    erasure::CountHeld,
    replication::Export,
    replication::GetBirth,
    replication::GetEpochRecords,
    replication::GetSegment,
    replication::GetAnchors,
    replication::GetStandby,
    tokens::CreateToken,
    tokens::ListTokens,
    tokens::RevokeToken,
}

/// Makes the request that a server accepts at `path`, and returns the answers as the server would encode them in
/// MessagePack. It stops after the answer with which they reach `max_bytes`.
///
/// It fails if no request has that path, if the parameters are invalid, or if the request fails.
pub fn ask(
    log: &impl Answers,
    path: &str,
    parameters: &Value<'_>,
    max_bytes: usize,
) -> Result<Vec<Value<'static>>> {
    let mut asking = Asking { log, path, parameters, max_bytes, answers: None };
    for_each_call(&mut asking);
    asking
        .answers
        .unwrap_or_else(|| Err(NetworkError::InvalidParameters(format!("there is no call {path:?}")).into()))
}

struct Asking<'a, A> {
    log: &'a A,
    path: &'a str,
    parameters: &'a Value<'a>,
    max_bytes: usize,
    answers: Option<Result<Vec<Value<'static>>>>,
}

impl<A: Answers> Asking<'_, A> {
    fn ask<C: Call>(&self) -> Result<Vec<Value<'static>>> {
        let mut answers = Vec::new();
        let mut bytes = 0;
        let mut keep = |item: Result<C::Item>| {
            let answer = item.and_then(|item| item.to_value());
            bytes += answer.as_ref().map_or(self.max_bytes - bytes, |answer| answer.as_msgpack().len());
            answers.push(answer);
            bytes < self.max_bytes
        };
        self.log.answer(&decode::<C>(self.parameters.as_msgpack())?, Emit::Each(&mut keep))?;
        answers.into_iter().collect()
    }
}

impl<A: Answers> ForEachCall for Asking<'_, A> {
    fn with<C: Call>(&mut self) {
        if C::PATH == self.path {
            self.answers = Some(self.ask::<C>());
        }
    }
}

/// Returns a node as a server would encode it in MessagePack. Like [`ask`], it exists for the Python package. It fails
/// if the node cannot be encoded.
pub fn node_value(node: &Node) -> Result<Value<'static>> {
    node.to_value()
}

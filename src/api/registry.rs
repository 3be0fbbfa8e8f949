//! The list of all request types, for the server's routes and for language bindings that name a request by its path.

use super::{
    call::{Answers, Call},
    changes, diff, erasure,
    item::{Item, decode},
    lists, pages, proofs, replication, snapshots, tokens, walks,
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
    lists::ListRuns,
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
    walks::Replay,
    diff::Diff,
    proofs::GetCheckpoint,
    proofs::ProveNode,
    proofs::ProveSince,
    changes::Seal,
    changes::Fork,
    changes::PlaceTag,
    changes::Annotate,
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
    snapshots::GetBundle,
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
    tokens::CreateToken,
    tokens::ListTokens,
    tokens::RevokeToken,
}

/// Makes the request that a server accepts at `path`, and returns the answers as the server would encode them in
/// MessagePack. It fails if no request has that path, if the parameters are invalid, or if the request fails.
pub fn ask(log: &impl Answers, path: &str, parameters: &Value<'_>) -> Result<Vec<Value<'static>>> {
    let mut asking = Asking { log, path, parameters, answers: None };
    for_each_call(&mut asking);
    asking
        .answers
        .unwrap_or_else(|| Err(NetworkError::InvalidParameters(format!("there is no call {path:?}")).into()))
}

struct Asking<'a, A> {
    log: &'a A,
    path: &'a str,
    parameters: &'a Value<'a>,
    answers: Option<Result<Vec<Value<'static>>>>,
}

impl<A: Answers> ForEachCall for Asking<'_, A> {
    fn with<C: Call>(&mut self) {
        let ask = || {
            self.log.all(&decode::<C>(self.parameters.as_msgpack())?)?.iter().map(Item::to_value).collect()
        };
        self.answers = self.answers.take().or_else(|| (C::PATH == self.path).then(ask));
    }
}

/// Returns a node as a server would encode it in MessagePack. Like [`ask`], it exists for the Python package. It fails
/// if the node cannot be encoded.
pub fn node_value(node: &Node) -> Result<Value<'static>> {
    node.to_value()
}

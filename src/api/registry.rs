//! Every call, for a server that routes them and for a language that names them.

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

/// Something to do for each sort of call.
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
    replication::Export,
    replication::GetBirth,
    replication::GetEpochRecords,
    replication::GetSegment,
    tokens::CreateToken,
    tokens::ListTokens,
    tokens::RevokeToken,
}

/// All the answers to the call that a server takes at `path`, as it would give them in MessagePack.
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

/// Returns a node as a server would give it in MessagePack. Like [`ask`], it is for the Python package.
pub fn node_value(node: &Node) -> Result<Value<'static>> {
    node.to_value()
}

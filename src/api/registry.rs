//! Every call, for a server that routes them and for a language that names them.

use super::{
    call::{Answers, Call},
    item::{Item, decode},
    replication,
};
use crate::{
    api,
    error::{Error, NetworkError, Result},
    node::Value,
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
    api::GetStatus,
    api::ListRuns,
    api::GetHead,
    api::ListEpochs,
    api::ListKeys,
    api::Show,
    api::GetMarks,
    api::ListTags,
    api::ListNodes,
    api::Follow,
    api::Trace,
    api::Impact,
    api::Draw,
    api::Explain,
    api::Messages,
    api::Replay,
    api::Diff,
    api::GetCheckpoint,
    api::ProveNode,
    api::ProveSince,
    api::Seal,
    api::Fork,
    api::PlaceTag,
    api::Annotate,
    api::MergeRuns,
    api::GetPage,
    api::ListPages,
    api::PageHistory,
    api::DiffPage,
    api::WritePages,
    api::RestorePages,
    api::TakeSnapshot,
    api::ListSnapshots,
    api::GetCoverage,
    api::ProveState,
    api::GetBundle,
    api::PreviewErasure,
    api::Erase,
    api::FinishErasures,
    api::ChangeHold,
    api::ListHolds,
    api::Export,
    replication::GetBirth,
    replication::GetEpochRecords,
    replication::GetSegment,
    api::CreateToken,
    api::ListTokens,
    api::RevokeToken,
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

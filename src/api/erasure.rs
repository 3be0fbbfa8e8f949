//! The requests for erasure, pruning and legal holds.

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::Record,
};
use crate::{
    erasure::{self, Erased, Hold, Preview, Selection},
    error::Result,
    log::Receipt,
    tokens::{Rights, check_not_token},
};

impl Local<'_> {
    /// Returns the author to record. Anyone can claim a name, so the token's id is added if there is one.
    fn who(&self, claimed: &Option<String>) -> Result<Option<String>> {
        claimed.as_deref().map_or(Ok(()), check_not_token)?;
        let token = self.token.map(|id| format!("token {id}"));
        Ok(claimed.clone().into_iter().chain(token).reduce(|name, token| format!("{name} ({token})")))
    }
}

/// A request to preview an erasure. It is a POST, to keep the text that is to be erased out of URLs.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PreviewErasure {
    /// The payloads that would be erased.
    pub what: Selection,
}

impl Call for PreviewErasure {
    const PATH: &str = "/v1/erasure/preview";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = Preview;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Preview>) -> Result<()> {
        emit.one(erasure::preview(at.reader, &self.what)?)
    }
}

/// A request to erase or prune payloads permanently.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Erase {
    /// The payloads to erase.
    pub what: Selection,
    /// The reason for the erasure.
    pub reason: String,
    /// The name of whoever asks for the erasure.
    pub by: Option<String>,
}

impl Call for Erase {
    const PATH: &str = "/v1/erasure";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = Erased;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Erased>) -> Result<()> {
        emit.one(erasure::erase(at.log, &self.what, &self.reason, at.who(&self.by)?.as_deref())?)
    }
}

/// A request to remove the data that unfinished erasures have left behind.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FinishErasures {}

impl Call for FinishErasures {
    const PATH: &str = "/v1/erasure/finish";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = Erased;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Erased>) -> Result<()> {
        emit.one(erasure::finish(at.log)?)
    }
}

/// A request to put a run under a legal hold, or to release the hold.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChangeHold {
    /// The name of the run to hold or release.
    pub run: String,
    /// Whether to release the run's hold, rather than place one.
    #[serde(default)]
    pub release: bool,
    /// The reason for placing or releasing the hold.
    #[serde(default)]
    pub reason: String,
    /// The name of whoever places or releases the hold.
    pub by: Option<String>,
}

impl Call for ChangeHold {
    const PATH: &str = "/v1/hold";
    const CHANGES: bool = true;
    type Item = Receipt;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Receipt>) -> Result<()> {
        let change = if self.release { erasure::release } else { erasure::hold };
        emit.one(change(at.writer()?, &self.run, &self.reason, at.who(&self.by)?.as_deref())?)
    }
}

/// A request for the legal holds that are in force, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListHolds {}

impl Call for ListHolds {
    const PATH: &str = "/v1/holds";
    const IS_LIST: bool = true;
    type Item = Hold;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Hold>) -> Result<()> {
        emit.all(erasure::holds(at.reader)?.into_iter().map(Ok))
    }
}

/// A request for the number of nodes that a hold on a run covers, or would cover.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CountHeld {
    /// The name of the run whose hold is measured.
    pub run: String,
}

impl Call for CountHeld {
    const PATH: &str = "/v1/hold/nodes";
    type Item = Held;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Held>) -> Result<()> {
        emit.one(Held { nodes: erasure::held_nodes(at.reader, &self.run)?.len() as u64 })
    }
}

/// The number of nodes that a legal hold on a run covers, or would cover.
#[derive(Serialize, Deserialize)]
pub(crate) struct Held {
    pub nodes: u64,
}

impl Record for Held {}

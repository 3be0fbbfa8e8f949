//! Erasing, pruning and holds.

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    erasure::{self, Erased, Hold, Preview, Selection},
    error::Result,
    log::Receipt,
    tokens::Rights,
};

impl Local<'_> {
    /// Anyone can claim a name, so a server adds the token's id.
    fn who(&self, claimed: &Option<String>) -> Option<String> {
        let token = self.token.map(|id| format!("token {id}"));
        claimed.clone().into_iter().chain(token).reduce(|name, token| format!("{name} ({token})"))
    }
}

/// What an erasure would do. It is a POST, to keep the text out of URLs.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PreviewErasure {
    /// Which payloads.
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

/// Erases or prunes, for good.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Erase {
    /// Which payloads.
    pub what: Selection,
    /// Why.
    pub reason: String,
    /// Who does it.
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
        emit.one(erasure::erase(at.log, &self.what, &self.reason, at.who(&self.by).as_deref())?)
    }
}

/// Removes whatever earlier erasures have left.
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

/// Puts a run under a legal hold, or releases it.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChangeHold {
    /// The run.
    pub run: String,
    /// Whether to end its hold.
    #[serde(default)]
    pub release: bool,
    /// Why.
    #[serde(default)]
    pub reason: String,
    /// Who does it.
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
        emit.one(change(at.writer()?, &self.run, &self.reason, at.who(&self.by).as_deref())?)
    }
}

/// The holds in force, oldest first.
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

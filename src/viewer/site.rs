//! What all views share, and what a view is.

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::Semaphore;

use super::{auth::Auth, frame::Reply};
use crate::{
    api::Local,
    audit::LastAudit,
    error::{Error, Result},
    log::Location,
    service::readers::Readers,
};

/// What came of this viewer's own audits, as far as the key folder does not have it.
#[derive(Clone, Default)]
pub(super) struct Unkept {
    /// An outcome that could not be written there.
    pub(super) outcome: Option<LastAudit>,
    /// Why the latest came to no verdict.
    pub(super) interruption: Option<Error>,
}

pub(super) struct Site {
    pub(super) log: Location,
    pub(super) readers: Arc<Readers>,
    pub(super) places: Arc<Semaphore>,
    pub(super) door: Auth,
    pub(super) is_auditing: AtomicBool,
    pub(super) unkept: Mutex<Unkept>,
}

/// What an address stands for. Its fields are the query.
pub(super) trait View: Default + Serialize + DeserializeOwned + Send + 'static {
    const NAME: &str;

    fn needs_payloads(&self) -> bool {
        false
    }

    fn show(&self, at: &Local<'_>, site: &Site) -> Result<Reply>;

    fn address(&self) -> String {
        let query = serde_html_form::to_string(self).unwrap_or_default();
        format!("./{}{}{query}", Self::NAME, if query.is_empty() { "" } else { "?" })
    }
}

/// A form sends a field that was left empty.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

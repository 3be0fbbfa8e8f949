//! What all views share, and what a view is.

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use serde::{Serialize, de::DeserializeOwned};

use super::{auth::Auth, frame::Reply};
use crate::{
    api::Local,
    audit::LastAudit,
    error::{Error, Result},
    http::blocking::Lanes,
    log::Location,
    service::readers::Readers,
};

/// The results of this viewer's own audits that are not stored in the key folder.
#[derive(Clone, Default)]
pub(super) struct Unkept {
    /// An audit's outcome that could not be written to the key folder.
    pub(super) outcome: Option<LastAudit>,
    /// The error that kept the latest audit from reaching a verdict.
    pub(super) interruption: Option<Error>,
}

pub(super) struct Site {
    pub(super) log: Location,
    pub(super) readers: Arc<Readers>,
    pub(super) places: Arc<Lanes>,
    pub(super) door: Auth,
    pub(super) is_auditing: AtomicBool,
    pub(super) unkept: Mutex<Unkept>,
}

/// A page or download of the viewer. The implementing type's fields are the URL's query parameters.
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

/// Returns a form field's text without the space around it, or `None` if there is none. A browser also sends the fields left empty.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

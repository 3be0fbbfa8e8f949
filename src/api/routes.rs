//! The routes that take a body of nodes or a file.

use serde::{Deserialize, Serialize};

use crate::import::Format;

pub(crate) const APPEND: &str = "/v1/append";
pub(crate) const IMPORT: &str = "/v1/import";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ImportOptions {
    pub name: String,
    pub format: Option<Format>,
}

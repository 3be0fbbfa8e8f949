//! The id that binds files to their log.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The random id of one log. The log's files are bound to this id, so that another log's files are never mistaken for
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogId(
    #[serde(serialize_with = "hex::serialize", deserialize_with = "hex::deserialize")] pub [u8; 16],
);

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

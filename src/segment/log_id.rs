//! The id that binds a log's files to it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The random name of one log. Its files are bound to it, so that another log's are never taken for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogId(
    #[serde(serialize_with = "hex::serialize", deserialize_with = "hex::deserialize")] pub [u8; 16],
);

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

//! Why a folder may not do something in its role as primary, copy or replica, or cannot be promoted.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why a folder may not do something in its role as primary, copy or replica, or cannot be promoted.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum RoleError {
    /// The folder is a copy, and only the primary may do the operation.
    #[error(
        "{dir} is a copy ({reason}), so it does not append, sign, erase or archive; write to the primary"
    )]
    Copy { dir: PathBuf, reason: String },
    /// The folder is a replica, and only the primary may do the operation.
    #[error("{0} is a replica; write to the log that it follows")]
    Replica(PathBuf),
    /// A pull was attempted in a folder that is not a replica.
    #[error("{0} is no replica")]
    NotReplica(PathBuf),
    /// A key was to be rotated in a folder that may be a copy.
    #[error("{0} has no signing key, and nothing shows that it is the log's primary")]
    NotPromoted(PathBuf),
    /// A read needed the log to be sealed first, but the key folder names another folder as the log's primary.
    #[error("the log was last written in another folder, at {0}")]
    WrittenElsewhere(PathBuf),
    /// A promotion could not consult an archive, witness, key folder or old primary that may know of later nodes.
    #[error("nothing was promoted, since {name} could not be asked whether this folder is behind: {cause}")]
    Unasked { name: String, cause: String },
    /// A promotion was told to waive the check of a source that the log does not have.
    #[error(
        "{0:?} cannot be waived; name archive, key-folder, primary, standby, a witness or an earlier archive"
    )]
    UnknownWaiver(String),
}

impl RoleError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::Unasked { .. } => Fault::System,
            _ => Fault::Input,
        }
    }
}

//! Why pages cannot be written, restored, or kept in step with a folder of files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::node::Index;

/// Why pages cannot be written, restored, or kept in step with a folder of files.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum PageError {
    /// These pages have changed since their base versions, in the same places as the new texts.
    #[error("nothing was written, since what the log now has for {} cannot be merged with your change", listed(.0))]
    Conflict(Vec<String>),
    /// A checkout would overwrite these files, whose text the log does not have.
    #[error("the log lacks what was written in {}", listed(.0))]
    UnrecordedEdits(Vec<String>),
    /// One write has two changes to this page.
    #[error("{0:?} is written twice at once")]
    WrittenTwice(String),
    /// A name fits both a snapshot and another version of the page.
    #[error(
        "{name:?} is a snapshot and also a version; write @{snapshot} for the snapshot, or the version's id"
    )]
    AmbiguousVersion { name: String, snapshot: Index },
    /// The page to restore did not exist at that snapshot or version.
    #[error("there was no page {path:?} at {at}")]
    AbsentThen { path: String, at: String },
    /// Something in the folder is in the way of a page's file.
    #[error("the page {path:?} cannot be a file, since {by} {cause}")]
    Blocked { path: String, by: PathBuf, cause: String },
    /// A file that was synced can now be reached only through a symbolic link.
    #[error("{0} is now behind a symbolic link, which is not followed")]
    BehindLink(PathBuf),
    /// A file kept changing while the folder was read.
    #[error("{0} is still being written; nothing was recorded")]
    StillChanging(PathBuf),
    /// A file's name cannot be a page's path.
    #[error("the name of {0} is not UTF-8")]
    NameNotUtf8(PathBuf),
    /// The folder's record of its last sync cannot be read.
    #[error("{file}: {cause}; delete that file to start afresh")]
    BadSyncState { file: PathBuf, cause: String },
    /// The folder was last synced with another log.
    #[error("{0} names versions that this log lacks; delete it to start afresh")]
    SyncedElsewhere(PathBuf),
}

impl PageError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::Conflict(_) | Self::UnrecordedEdits(_) => Fault::Check,
            _ => Fault::Input,
        }
    }
}

fn listed(paths: &[String]) -> String {
    const MAX_LISTED: usize = 10;
    let more = paths
        .get(MAX_LISTED..)
        .filter(|rest| !rest.is_empty())
        .map(|rest| format!("and {} more", rest.len()));
    paths.iter().take(MAX_LISTED).map(|path| format!("{path:?}")).chain(more).collect::<Vec<_>>().join(", ")
}

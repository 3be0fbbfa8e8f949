//! How `log.json` and the key folder name the folder that is a log's primary.

use std::{ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::PathBuf};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::disk::interface::FileId;

/// The mark in a copy's `log.json`, which says how the folder became a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CopyMark {
    Backup,
    Restored,
    Replaced,
    /// A repair rebuilt the folder's `log.json`, and nothing showed that the folder had been the primary.
    Repaired,
}

impl fmt::Display for CopyMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Backup => "it is a backup",
            Self::Restored => "it was restored from an archive",
            Self::Replaced => "another folder was promoted in its place",
            Self::Repaired => "its role was lost with its log.json",
        })
    }
}

/// A folder's identity, which survives a rename, a symbolic link, a bind mount and a reboot, but not copying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FolderId {
    inode: u64,
    birth: i64,
}

impl From<FileId> for FolderId {
    fn from(FileId { inode, birth, .. }: FileId) -> Self {
        Self { inode, birth }
    }
}

/// A record of the promotion that made a folder the log's primary: its sequence number, and that folder's identity. A
/// copy of the folder carries the same term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Term {
    /// The term's number, which is higher than that of every earlier promotion. The folder in which the log was created
    /// has term 0.
    pub number: u64,
    pub folder: FolderId,
}

/// An absolute path, in a form that JSON can hold whatever its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredPath(pub String);

impl StoredPath {
    pub fn path(&self) -> PathBuf {
        OsStr::from_bytes(&percent_decode_str(&self.0).collect::<Vec<_>>()).into()
    }
}

/// The key folder's record of which folder is a log's primary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PrimaryRecord {
    pub term: u64,
    pub folder: FolderId,
    /// The paths at which the primary has been seen, latest first.
    pub places: Vec<StoredPath>,
}

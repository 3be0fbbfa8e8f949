//! Why a place cannot be used as a log's archive, or to publish to.

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why a place cannot be used as a log's archive, or to publish to.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ArchiveError {
    /// No URL was given, and the log remembers none.
    #[error("this log has no archive yet; name a folder or s3://BUCKET/PREFIX")]
    NoArchive,
    /// Nothing was ever archived at this URL.
    #[error("there is no archive at {0}: it has no archive.json; check the URL")]
    NotArchive(String),
    /// Another log's archive or tiles are at this URL.
    #[error("{0} is not this log's; each log needs a place of its own")]
    OtherArchive(String),
    /// This replica is a backup of another replica, and the archive that it remembers belongs to that other replica.
    #[error(
        "this replica is a backup of the one that archives to {0}; give it an archive of its own or, if it \
        has taken that one's place, name the same URL again"
    )]
    Inherited(String),
    /// Another folder has the right to write to the archive.
    #[error("the archive at {url} is written by {owner}, so this folder only reads it")]
    Claimed { url: String, owner: String },
    /// The archive is of format 1, and the log has merged segments or evicted epochs.
    #[error(
        "the archive at {0} is of format 1, which cannot hold this log's merged segments; archive to a new URL"
    )]
    OldFormat(String),
    /// The store let an object be overwritten although the request forbade it.
    #[error(
        "the store of {0} ignores `If-None-Match`, so two writers could overwrite each other's objects; use a store \
        that has conditional writes"
    )]
    Overwrites(String),
    /// The URL to forget is not one of the log's earlier archives.
    #[error("{0} is not an earlier archive of this log")]
    NotEarlier(String),
    /// The archive would be inside the log's folder.
    #[error("an archive must be outside the log's folder, which it is to outlive")]
    InsideLog,
    /// The folder to publish to is inside the log's, or contains it.
    #[error("hosting {0} would give away the log's payloads; publish to a folder apart from it")]
    OverlapsLog(String),
    /// The text is neither a folder nor a bucket's URL.
    #[error("{url:?} is no place to store in: {cause}")]
    InvalidUrl { url: String, cause: String },
    /// An `s3://` URL is malformed. The message does not repeat the URL, since it may hold a password.
    #[error("write s3://BUCKET/PREFIX, and give credentials in AWS_* variables")]
    InvalidBucket,
    /// The URL's scheme is neither `file` nor `s3`.
    #[error(
        "{0}:// is not supported: name a folder or s3://BUCKET/PREFIX; name another S3 service in \
        AWS_ENDPOINT_URL"
    )]
    UnsupportedScheme(String),
    /// An earlier archive that is to be forgotten still has segments.
    #[error(
        "{url} is not gone: it has {objects} segment(s), which later erasures would miss. Delete them first"
    )]
    NotGone { url: String, objects: u64 },
    /// An archive's objects look deleted, but the bucket still keeps their versions. `commands` shows how to delete the
    /// versions of the first object.
    #[error(
        "{url} is not gone: its bucket keeps the versions of {objects} deleted segment(s). Delete each as this does the \
        first: {commands}"
    )]
    KeepsVersions { url: String, objects: u64, commands: String },
}

impl ArchiveError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::OtherArchive(_) => Fault::Check,
            _ => Fault::Input,
        }
    }
}

//! Why a log cannot compare with, pull from, adopt from or migrate to another.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why this log cannot compare with, pull from, adopt from or migrate to another.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ExchangeError {
    /// The source is not a copy of this log.
    #[error("{0} is a copy of another log")]
    OtherLog(String),
    /// Data from another log or its server does not match that log's own signed checkpoint.
    #[error("{place} gave what its signed checkpoint does not bear out: {cause}")]
    BadPeer { place: String, cause: String },
    /// No log is served or published at this place.
    #[error("{0} has no checkpoint; is that where the log is served or published?")]
    NoCheckpoint(String),
    /// Nodes were requested from published tiles, which hold only hashes.
    #[error("{0} has only hashes, and no nodes")]
    OnlyHashes(String),
    /// A checkpoint alone cannot be compared with a log whose ids differ.
    #[error(
        "that checkpoint is of a log that was recorded separately; give its folder or URL, to compare their \
        steps"
    )]
    RecordedSeparately,
    /// A monitor's file does not hold a checkpoint of this log.
    #[error("the checkpoint kept in {file} cannot be used: {cause}")]
    BadMonitorState { file: PathBuf, cause: String },
    /// An encrypted log's nodes were to be adopted into a plain one without consent.
    #[error("{0} is encrypted and this log is not, so its payloads would be stored here in clear text")]
    WouldDecrypt(String),
    /// The log to adopt from was adopted before under a different source name, which the string gives.
    #[error("that log was adopted as {0:?} before")]
    AdoptedAs(String),
    /// The source name is empty or contains `:` or `>`, so it cannot prefix a run's name.
    #[error("a source's name is not empty, and has no `:` or `>`")]
    InvalidSourceName,
    /// The source name is already used for another adopted log.
    #[error("another log was adopted as {0:?}; give this one its own name")]
    SourceNameTaken(String),
    /// A migration's new log would be inside the old one.
    #[error("the new log must be outside the old one's folder")]
    MigrationInsideLog,
    /// A migration's new log would have the old one's origin.
    #[error("the new log needs an origin of its own, or verifiers would take it for a fork")]
    SameOrigin,
    /// An unfinished migration may hold payloads that have since been erased.
    #[error(
        "the old log has erased payloads since this migration began, and {0} may still have them; delete \
        {0} and migrate again"
    )]
    ErasedSinceMigration(PathBuf),
}

impl ExchangeError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::BadPeer { .. } => Fault::Check,
            Self::NoCheckpoint(_) => Fault::System,
            _ => Fault::Input,
        }
    }
}

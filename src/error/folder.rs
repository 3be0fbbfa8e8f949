//! Why a folder cannot be opened as a log, or made into one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why a folder cannot be opened as a log, or made into one.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum FolderError {
    /// The folder holds no log.
    #[error("there is no log at {0}")]
    NoLog(PathBuf),
    /// A log was to be created where there is one.
    #[error("there is a log at {0} already")]
    Exists(PathBuf),
    /// A log was to be created among other files.
    #[error("{0} holds other files; choose a new or empty folder")]
    NotEmpty(PathBuf),
    /// A newer release wrote the file, in a format that this release cannot read.
    #[error("{file} has format {format}, from a newer Stepseal; upgrade to open it")]
    NewerFormat { file: PathBuf, format: u32 },
    /// The restore, backup or migration that was filling the folder was stopped.
    #[error("{0} is an unfinished copy")]
    Unfinished(PathBuf),
    /// The folder cannot be promoted, since a pull or a repair was stopped in it.
    #[error("a pull or a repair was stopped in this folder; run it again first")]
    Interrupted,
    /// The replica cannot be backed up until a pull has finished.
    #[error("this replica is in the middle of a pull; let one finish first")]
    MidPull,
}

impl FolderError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::NewerFormat { .. } => Fault::System,
            _ => Fault::Input,
        }
    }
}

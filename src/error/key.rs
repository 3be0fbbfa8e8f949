//! What is wrong with a log's signing key, its secret or its key folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::verify::VerifierKey;

/// What is wrong with a log's signing key, its secret or its key folder.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum KeyError {
    /// The signing key is not in the key folder.
    #[error("the log's signing key is not at {0}, so it can be read but not added to")]
    Missing(PathBuf),
    /// The key folder has lost its record of what the key has signed.
    #[error("{0} should hold the last checkpoint that the key signed, and is missing or damaged")]
    LastCheckpointMissing(PathBuf),
    /// The log is encrypted, and its secret is not in the key folder.
    #[error(
        "the log is encrypted, and its secret is not at {0}, so only headers and proofs can be read; copy \
        that file from your backup"
    )]
    SecretMissing(PathBuf),
    /// The secret in the key folder is not the log's.
    #[error("{0} is not this log's secret; put the right one there, or remove it to read only headers")]
    WrongSecret(PathBuf),
    /// The agent that holds the signing key, or is to hold it, cannot sign. The string says why.
    #[error("the key agent cannot sign for the log: {0}")]
    Agent(String),

    /// No single key of the agent's is the one to use. The string says why.
    #[error("{0}")]
    AgentKeyChoice(String),

    /// The agent's key signs for another log, or has signed for this one.
    #[error("that key of the agent's is, or was, a log's already; each needs a new one of its own")]
    AgentKeyUsed,

    /// The text to import is not an exported key.
    #[error("this is not an exported key: {0}")]
    BadExport(String),
    /// The last epoch is signed by a key that the caller does not trust.
    #[error(
        "the log's last epoch is signed by {0}, which is not a key that you gave; if its owner confirms \
        that the key was rotated to this, give it too"
    )]
    Untrusted(Box<VerifierKey>),
    /// No key folder was named, and the user has no data folder.
    #[error("there is no home folder for keys; set STEPSEAL_KEY_DIR")]
    NoKeyFolder,
    /// The key folder is inside the log's folder.
    #[error("the key folder must be outside the log, or handing over the log would hand over its key")]
    FolderInsideLog,
}

impl KeyError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::AgentKeyChoice(_)
            | Self::AgentKeyUsed
            | Self::BadExport(_)
            | Self::NoKeyFolder
            | Self::FolderInsideLog => Fault::Input,
            Self::Untrusted(_) => Fault::Check,
            _ => Fault::System,
        }
    }
}

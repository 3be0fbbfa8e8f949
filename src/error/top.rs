//! The top-level error type, which wraps the error of each layer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    archive::ArchiveError, consistency::ConsistencyError, erasure::ErasureError, exchange::ExchangeError,
    fault::Fault, folder::FolderError, history::HistoryError, input::InputError, key::KeyError,
    lookup::LookupError, network::NetworkError, page::PageError, proof::ProofError, refusal::Refusal,
    role::RoleError, setting::SettingError, standby::StandbyError,
};
use crate::{
    disk::error::DiskError,
    node::invalid::Invalid,
    segment::{self, Damage},
    verify::error::VerifyError,
};

/// The result of an operation on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a log failed. Most variants hold the error of one layer, which names the exact case.
///
/// An error that a server reports arrives as the same variant, unless it holds a cause that cannot be sent.
/// Those are `Disk`, `Unreadable`, `Damaged`, `BadIndex`, `Invalid` and `Verify`, which arrive as a [`NetworkError`].
///
/// ```
/// use stepseal::{Error, Log, error::FolderError};
///
/// let opened = Log::at("/nowhere").reader();
/// assert!(matches!(opened, Err(Error::Folder(FolderError::NoLog(_)))));
/// ```
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// An operation on one of the log's files, or on its archive, failed.
    #[error(transparent)]
    #[serde(skip)]
    Disk(Box<DiskError>),
    /// A file that the user named cannot be read.
    #[error(transparent)]
    #[serde(skip)]
    Unreadable(Box<DiskError>),
    /// Stored bytes are not what the log wrote. The enclosed value says which nodes are affected.
    #[error(transparent)]
    #[serde(skip)]
    Damaged(Box<Damage>),
    /// An index file disagrees with the log. A repair rebuilds it.
    #[error("the index file {file} is wrong: {cause}")]
    #[serde(skip)]
    BadIndex {
        /// The path of the index file.
        file: PathBuf,
        /// A description of what is wrong with the file.
        #[serde(skip)]
        cause: &'static str,
    },
    /// One computation gave two results, which only faulty hardware explains.
    #[error("the same tree came out differently when computed twice; this machine's memory may be faulty")]
    BadMemory,
    /// A step or a value is not well formed.
    #[error(transparent)]
    #[serde(skip)]
    Invalid(#[from] Invalid),
    /// The log refused to append a well-formed step, for example because a parent is unknown or its key is taken.
    #[error("{refusal}")]
    Refused {
        /// The position of the refused step in its commit, counted from 0.
        position: usize,
        /// The reason why the step was refused.
        refusal: Refusal,
    },
    /// A proof, checkpoint or bundle was not accepted.
    #[error(transparent)]
    #[serde(skip)]
    Verify(#[from] VerifyError),
    /// A folder cannot be opened as a log, or made into one.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// A setting or an option is not accepted.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// Something is wrong with the log's signing key, its secret or its key folder.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The folder's role as primary, copy or replica forbids the operation, or the folder cannot be promoted.
    #[error(transparent)]
    Role(#[from] RoleError),
    /// A name or a number matches nothing in the log, or more than one thing.
    #[error(transparent)]
    Lookup(#[from] LookupError),
    /// A proof or a bundle cannot be made.
    #[error(transparent)]
    Proof(#[from] ProofError),
    /// The log, or a copy of it, is not the history that its key has signed.
    #[error(transparent)]
    Consistency(#[from] ConsistencyError),
    /// A place cannot be used as the log's archive, or to publish to.
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    /// The log cannot seal through its standby store, or cannot be taken over from one.
    #[error(transparent)]
    Standby(#[from] StandbyError),
    /// A search, a fork, a tag, a merge or a replay cannot be done.
    #[error(transparent)]
    History(#[from] HistoryError),
    /// Pages cannot be written, restored, or kept in step with a folder of files.
    #[error(transparent)]
    Page(#[from] PageError),
    /// Payloads cannot be erased or read, or a legal hold cannot be changed.
    #[error(transparent)]
    Erasure(#[from] ErasureError),
    /// The log cannot compare with, pull from, adopt from or migrate to another log.
    #[error(transparent)]
    Exchange(#[from] ExchangeError),
    /// A server or a witness cannot be started or asked, or answered with an error.
    #[error(transparent)]
    Network(#[from] NetworkError),
    /// A user's input file cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
}

impl Error {
    /// Returns whether the error is damage to some stored nodes, so that other nodes may still be read.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Network(NetworkError::Damage(_)))
    }

    /// Returns whether a write failed because the disk or the user's quota is full.
    pub fn is_full_disk(&self) -> bool {
        matches!(self, Self::Disk(error) if error.is_full_disk())
    }

    /// Returns the error's broad category: a failed check, wrong input, or a system failure.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Verify(error) if error.is_inconclusive() => Fault::Input,
            Self::Damaged(_) | Self::BadIndex { .. } | Self::Verify(_) => Fault::Check,
            Self::Disk(_) | Self::BadMemory => Fault::System,
            Self::Unreadable(_) | Self::Invalid(_) | Self::Refused { .. } => Fault::Input,
            Self::Folder(error) => error.fault(),
            Self::Setting(_) => Fault::Input,
            Self::Key(error) => error.fault(),
            Self::Role(error) => error.fault(),
            Self::Lookup(_) => Fault::Input,
            Self::Proof(_) => Fault::Input,
            Self::Consistency(_) => Fault::Check,
            Self::Archive(error) => error.fault(),
            Self::Standby(error) => error.fault(),
            Self::History(error) => error.fault(),
            Self::Page(error) => error.fault(),
            Self::Erasure(error) => error.fault(),
            Self::Exchange(error) => error.fault(),
            Self::Network(error) => error.fault(),
            Self::Input(error) => error.fault(),
        }
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Disk(error.into())
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.into())
    }
}

impl From<segment::Error> for Error {
    fn from(error: segment::Error) -> Self {
        match error {
            segment::Error::Disk(error) => error.into(),
            segment::Error::Damaged(damage) => Self::Damaged(damage),
        }
    }
}

pub(crate) fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        result => result.map(Some),
    }
}

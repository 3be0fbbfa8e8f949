//! Why a log cannot seal through its standby store, or cannot be taken over from one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::{merkle::size::TreeSize, node::counted, verify::VerifierKey};

/// Why a log cannot seal through its standby store, or cannot be taken over from one.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum StandbyError {
    /// A request to the store failed.
    #[error("the standby store cannot be used: {0}")]
    Unreachable(String),
    /// Nodes or a changed setting are stored in the folder, but the standby store does not have them.
    #[error("this is stored here, but stays unsigned and would not survive a failover, since {0}")]
    Unconfirmed(String),
    /// An erasure could not begin, since the segment of its nodes could not be closed.
    #[error("nothing was erased, since {0}; erase again once it is back")]
    NotErased(String),
    /// The active segment has grown as far as it may without the standby store.
    #[error("nothing was appended, since too much is waiting for the standby store: {0}")]
    Overrun(String),
    /// Writers did not pause for as long as it took the store to confirm the end of a segment.
    #[error("the segment was not closed, since the standby store is too slow for the log's other writers")]
    TooSlow,
    /// The store's head is older than one that it had confirmed, or is gone.
    #[error("the standby store {0} has been emptied or rolled back, so nothing more is signed")]
    RolledBack(String),
    /// The store has a head of this folder's term that this folder did not write.
    #[error(
        "another folder has written to the standby store {0} in this one's name, so nothing more is signed; \
         this machine was cloned, or its disk was rolled back"
    )]
    OtherWriter(String),
    /// The folder has no record of the head that it last wrote.
    #[error("this folder has no record of what it wrote to the standby store {0}")]
    NoRecord(String),
    /// The log has no standby store, and the operation needs one.
    #[error("the log has no standby store")]
    NotSet,
    /// The place cannot serve as a standby store.
    #[error("{url} cannot be a standby store: {cause}")]
    Unsuitable { url: String, cause: String },
    /// There is no head at the URL.
    #[error("{0} is no standby store, or an empty one")]
    NoHead(String),
    /// The store's head says that the log no longer seals through it.
    #[error("the log has stopped using the standby store {0}, which may lack signed nodes")]
    Closed(String),
    /// The log's earlier segments have yet to reach its archive.
    #[error(
        "the standby store {url} has only the nodes from @{from} on, and the archive lacks some before them"
    )]
    Incomplete { url: String, from: u64 },
    /// The key that signed the store's head is not in the key folder.
    #[error("nothing was promoted, since the key folder lacks the log's current signing key, that of {0}")]
    LacksKey(Box<VerifierKey>),
    /// Something has more signed nodes than the store's head.
    #[error(
        "nothing was promoted, since {found_in} has {signed} signed nodes and the standby store has only {stored}: \
         the store was rolled back"
    )]
    BehindSigned { found_in: String, signed: TreeSize, stored: TreeSize },
    /// The primary replaced the head before every attempt to claim it.
    #[error("nothing was promoted, since the primary is still sealing through {0}; stop it first")]
    PrimaryIsBusy(String),
    /// Another promotion claimed the head first.
    #[error("nothing was promoted, since another folder has just taken over from {0}")]
    LostRace(String),
    /// A promotion did not go through the standby store that the log seals through.
    #[error("the log seals through the standby store {0}, so only a takeover from there is safe")]
    MustTakeOver(String),
    /// A folder that is to follow another has nodes that it never signed, and no file was named for them.
    #[error("{dir} has {} that it never signed, and would lose them", counted(*nodes, "node"))]
    UnsignedNodes { dir: PathBuf, nodes: u64 },
    /// A folder that is still the primary was to become a replica.
    #[error("{0} is the log's primary, and nothing shows that another has replaced it")]
    NotReplaced(PathBuf),
    /// The file for a folder's unsigned nodes already holds something else.
    #[error("{0} is there already; name a new file")]
    FileExists(PathBuf),
    /// A key was to be rotated without being exported.
    #[error("the log has a standby store, and a takeover needs the new key, so that must be exported first")]
    RotationNeedsExport,
    /// A server's folder was replaced by a takeover, so its answers would be stale.
    #[error("this server's folder was replaced by another, and is out of date")]
    Replaced,
}

impl StandbyError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::BehindSigned { .. } => Fault::Check,
            Self::Unsuitable { .. }
            | Self::NotSet
            | Self::NoHead(_)
            | Self::Closed(_)
            | Self::MustTakeOver(_)
            | Self::UnsignedNodes { .. }
            | Self::NotReplaced(_)
            | Self::FileExists(_)
            | Self::RotationNeedsExport => Fault::Input,
            _ => Fault::System,
        }
    }
}

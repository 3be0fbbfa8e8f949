//! Snapshots, which are a log's signed claims of what each run, tag and page was, and the entries that they hold.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lines::decimal;
use crate::{
    merkle::{hash::Hash, size::TreeSize, sparse},
    node::{Header, Index, NodeId, Time, hash, header::OWN_PREFIX, quoted},
};

pub(crate) const KIND: &str = "stepseal.snapshot";
/// The suffix that follows the log's id in the run name of its snapshots.
pub(crate) const RUN_SUFFIX: &str = "/snapshot";

/// A snapshot: a node that holds the root hash of a log's state, which is a map of its runs, tags and pages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The index of the snapshot's node.
    pub index: Index,
    /// The id of the snapshot's node.
    pub id: NodeId,
    /// The name that the snapshot was given, if any.
    pub name: Option<String>,
    /// The time at which the snapshot was taken, according to the log.
    pub time: Option<Time>,
    /// The number of nodes, from the start of the log, that the snapshot covers.
    pub size: TreeSize,
    /// The root of the sparse Merkle tree over the state as of `size` nodes.
    pub state: Hash,
}

impl Snapshot {
    /// Parses the snapshot in `header`, and returns it with the id of the log that it names. Returns `None` if the
    /// header is not a well-formed snapshot.
    pub(crate) fn read(index: Index, id: NodeId, header: &Header<'_>) -> Option<(Self, [u8; 16])> {
        let digits = header.run.strip_prefix(OWN_PREFIX)?.strip_suffix(RUN_SUFFIX)?;
        let log = hex::FromHex::from_hex(digits).ok().filter(|log| hex::encode(log) == digits)?;
        let (size, state) = header.name.as_deref().filter(|_| header.kind == KIND)?.split_once(' ')?;
        let name = header.key.as_deref().and_then(|key| key.strip_prefix(&*header.run)?.strip_prefix('/'));
        let size = TreeSize(decimal(size).filter(|&size| size <= index.0)?);
        let state = Hash::from_base64(state)?;
        Some((Self { index, id, name: name.map(Into::into), time: header.time, size, state }, log))
    }
}

/// The kinds of subject that have an entry in a snapshot's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// The subject is a run: a named line of history.
    #[default]
    Run,
    /// The subject is a tag: a name that points to a node.
    Tag,
    /// The subject is a page: a versioned text, addressed by its path.
    Page,
}

/// A run, tag or page that can be looked up in a snapshot's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subject {
    /// Whether the subject is a run, a tag or a page.
    pub sort: Sort,
    /// The name of the run or tag, or the path of the page.
    pub name: String,
    /// For an adopted run, the index of the first adoption record of its source. Otherwise `None`.
    pub source: Option<Index>,
}

impl Subject {
    pub(crate) fn source_number(&self) -> u64 {
        self.source.map_or(0, |first| first.0 + 1)
    }

    pub(crate) fn key(&self, log: &[u8; 16]) -> sparse::Key {
        key_of(log, self.sort, self.source_number(), self.name.as_bytes())
    }
}

pub(crate) fn key_of(log: &[u8; 16], sort: Sort, source: u64, name: &[u8]) -> sparse::Key {
    let message = [&[sort as u8][..], &source.to_le_bytes(), name].concat();
    blake3::keyed_hash(&hash::key(b"stepseal 1 name ", log), &message).into()
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", ["run", "tag", "page"][self.sort as usize], quoted(&self.name))?;
        self.source.map_or(Ok(()), |first| write!(f, " of the source that was first adopted at @{first}"))
    }
}

/// The value that a snapshot's state holds for a [`Subject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Entry {
    /// A snapshot's summary of a run: its number of nodes, and the Merkle root over their ids.
    Run {
        /// The number of nodes that the run had.
        nodes: u64,
        /// The RFC 6962 root over the ids of the run's nodes.
        root: Hash,
    },
    /// The node that a tag pointed to, or that was a page's current version, at the snapshot.
    Node {
        /// The id of the tagged node, or of the page's version.
        id: NodeId,
    },
}

impl Entry {
    #[cfg(feature = "store")]
    pub(crate) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Run { nodes, root } => [&nodes.to_le_bytes()[..], &root.0].concat(),
            Self::Node { id } => id.0.into(),
        }
    }

    pub(crate) fn decode(sort: Sort, value: &[u8]) -> Option<Self> {
        if sort != Sort::Run {
            return Some(Self::Node { id: NodeId(value.try_into().ok()?) });
        }
        let (nodes, root) = value.split_first_chunk()?;
        Some(Self::Run { nodes: u64::from_le_bytes(*nodes), root: Hash(root.try_into().ok()?) })
    }
}

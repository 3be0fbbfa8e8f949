//! The RFC 6962 Merkle tree over node ids: roots, proofs and their checks. Nothing here does I/O.

mod check;
mod many;
mod prove;
pub mod sparse;
pub mod tiles;
mod tree;

use std::{convert::Infallible, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::{Digest, Sha256};

pub use check::{BadProof, check_consistency, check_inclusion};
pub use many::{check_many, prove_many};
#[cfg(feature = "net")]
pub(crate) use prove::siblings_of;
pub use prove::{first_difference, prove_consistency, prove_inclusion, root};
pub use tree::Tree;
#[cfg(feature = "store")]
pub(crate) use tree::{Frontier, KEPT_LEVEL, fold, kept_count, kept_position};

/// A hash in the tree: of a leaf, a subtree or the whole.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The root of the tree with no leaves.
    pub fn empty() -> Self {
        Self(Sha256::digest([]).into())
    }

    /// The hash of a leaf. In a log, the entry is a node id.
    #[inline]
    pub fn leaf(entry: &[u8]) -> Self {
        Self(Sha256::new().chain_update([0]).chain_update(entry).finalize().into())
    }

    /// The hash of the subtree with these two halves.
    #[inline]
    pub fn parent(left: &Self, right: &Self) -> Self {
        Self(Sha256::new().chain_update([1]).chain_update(left.0).chain_update(right.0).finalize().into())
    }

    /// Reads the base64 form that checkpoints and proofs use.
    pub fn from_base64(text: &str) -> Option<Self> {
        BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(Self)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hash({self})")
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_base64(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("not a base64 hash"))
    }
}

/// A number of leaves, and so one state of a growing tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TreeSize(pub u64);

impl fmt::Display for TreeSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where the proving functions get their hashes.
pub trait Subtrees {
    /// Why a hash could not be had.
    type Error;

    /// The root over the `2^level` leaves that start at leaf `position << level`.
    fn subtree(&self, level: u32, position: u64) -> Result<Hash, Self::Error>;
}

/// Leaf hashes in memory. Every subtree is computed when asked for, so this suits small trees.
impl Subtrees for [Hash] {
    type Error = Infallible;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash, Infallible> {
        Ok(tree::fold(&mut self[(position << level) as usize..][..1 << level].to_vec()))
    }
}

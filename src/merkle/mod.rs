//! The RFC 6962 Merkle tree over node ids: roots, proofs and their checks. Nothing here does I/O.

mod check;
#[cfg(all(feature = "store", target_arch = "x86_64"))]
mod kernel;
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
pub(crate) use tree::{GROUP, KEPT_LEVEL, fold, kept_count, kept_position, root_of_group};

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
        let Ok(id) = <&[u8; 32]>::try_from(entry) else {
            return Self(Sha256::new().chain_update([0]).chain_update(entry).finalize().into());
        };
        Self::of_blocks(&leaf_blocks(id))
    }

    /// The hash of the subtree with these two halves.
    #[inline]
    pub fn parent(left: &Self, right: &Self) -> Self {
        Self::of_blocks(&parent_blocks(left, right))
    }

    /// The tree's messages have two fixed lengths, and a hasher's buffering is a waste for those.
    #[inline]
    fn of_blocks<const N: usize>(padded: &[[u8; 64]; N]) -> Self {
        let (mut state, mut hash) = (SHA256_START, [0; 32]);
        sha2::block_api::compress256(&mut state, padded);
        hash.as_chunks_mut().0.copy_from_slice(&state.map(u32::to_be_bytes));
        Self(hash)
    }

    /// Reads the base64 form that checkpoints and proofs use.
    pub fn from_base64(text: &str) -> Option<Self> {
        BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(Self)
    }
}

#[inline(always)]
fn leaf_blocks(id: &[u8; 32]) -> [[u8; 64]; 1] {
    let mut block = const { padding(33) };
    block[0][1..33].copy_from_slice(id);
    block
}

#[inline(always)]
fn parent_blocks(left: &Hash, right: &Hash) -> [[u8; 64]; 2] {
    let mut blocks = const { padding(65) };
    let message = blocks.as_flattened_mut();
    message[0] = 1;
    message[1..33].copy_from_slice(&left.0);
    message[33..65].copy_from_slice(&right.0);
    blocks
}

/// FIPS 180-4, section 5.3.3.
const SHA256_START: [u32; 8] =
    [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a, 0x510e_527f, 0x9b05_688c, 0x1f83_d9ab, 0x5be0_cd19];

/// A message of so many zeros, padded as in section 5.1.1.
const fn padding<const N: usize>(bytes: usize) -> [[u8; 64]; N] {
    let mut blocks = [[0; 64]; N];
    blocks[bytes / 64][bytes % 64] = 0x80;
    [blocks[N - 1][62], blocks[N - 1][63]] = (8 * bytes as u16).to_be_bytes();
    blocks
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

//! The hashes of leaves and subtrees.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::{Digest, Sha256};

/// A SHA-256 hash in the Merkle tree: of a leaf, a subtree or the whole tree. The sparse tree uses the same type for
/// its BLAKE3 hashes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// Returns the root of the tree with no leaves.
    pub fn empty() -> Self {
        Self(Sha256::digest([]).into())
    }

    /// Returns the hash of the leaf that holds `entry`. In a log, the entry is a node id.
    #[inline]
    pub fn leaf(entry: &[u8]) -> Self {
        let Ok(id) = <&[u8; 32]>::try_from(entry) else {
            return Self(Sha256::new().chain_update([0]).chain_update(entry).finalize().into());
        };
        Self::of_blocks(&leaf_blocks(id))
    }

    /// Returns the hash of the subtree whose two children have these hashes.
    #[inline]
    pub fn parent(left: &Self, right: &Self) -> Self {
        Self::of_blocks(&parent_blocks(left, right))
    }

    /// Hashes a message that is already padded. The tree's messages have two fixed lengths, so a hasher's buffering
    /// would be wasted on them.
    #[inline]
    fn of_blocks<const N: usize>(padded: &[[u8; 64]; N]) -> Self {
        let mut state = SHA256_START;
        let mut hash = [0; 32];
        sha2::block_api::compress256(&mut state, padded);
        hash.as_chunks_mut().0.copy_from_slice(&state.map(u32::to_be_bytes));
        Self(hash)
    }

    /// Parses the base64 form that checkpoints and proofs use. Returns `None` unless the text encodes exactly 32 bytes.
    pub fn from_base64(text: &str) -> Option<Self> {
        BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(Self)
    }
}

#[inline(always)]
pub(super) fn leaf_blocks(id: &[u8; 32]) -> [[u8; 64]; 1] {
    let mut block = const { padding(33) };
    block[0][1..33].copy_from_slice(id);
    block
}

#[inline(always)]
pub(super) fn parent_blocks(left: &Hash, right: &Hash) -> [[u8; 64]; 2] {
    let mut blocks = const { padding(65) };
    let message = blocks.as_flattened_mut();
    message[0] = 1;
    message[1..33].copy_from_slice(&left.0);
    message[33..65].copy_from_slice(&right.0);
    blocks
}

/// The initial hash value of SHA-256, from FIPS 180-4, section 5.3.3.
pub(super) const SHA256_START: [u32; 8] =
    [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a, 0x510e_527f, 0x9b05_688c, 0x1f83_d9ab, 0x5be0_cd19];

/// Returns a message of `bytes` zeros, padded as in FIPS 180-4, section 5.1.1.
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

pub(crate) const KEPT_LEVEL: u32 = 4;

#[cfg(feature = "store")]
pub(crate) const GROUP: usize = 1 << KEPT_LEVEL;

/// Returns the root over one or more hashes, and overwrites `hashes` in the process. Going level by level keeps
/// neighbouring hashes independent, so the processor overlaps them.
pub(crate) fn fold(hashes: &mut [Hash]) -> Hash {
    let mut count = hashes.len();
    while count > 1 {
        for pair in 0..count / 2 {
            hashes[pair] = Hash::parent(&hashes[2 * pair], &hashes[2 * pair + 1]);
        }
        // An odd one out moves up unchanged.
        hashes[count / 2] = hashes[count - 1];
        count = count.div_ceil(2);
    }
    hashes[0]
}

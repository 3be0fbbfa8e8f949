//! Where proofs get the hashes of complete subtrees.

use std::convert::Infallible;

use super::hash::{Hash, fold};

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
        Ok(fold(&mut self[(position << level) as usize..][..1 << level].to_vec()))
    }
}

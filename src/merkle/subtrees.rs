//! Where proofs get the hashes of complete subtrees.

use std::convert::Infallible;

use super::hash::{Hash, fold};

/// A source of the hashes of complete subtrees, from which roots and proofs are computed.
pub trait Subtrees {
    /// The error for a hash that cannot be supplied.
    type Error;

    /// Returns the root over the `2^level` leaves that start at leaf `position << level`. It fails if the source cannot
    /// read or compute that hash.
    fn subtree(&self, level: u32, position: u64) -> Result<Hash, Self::Error>;
}

/// Leaf hashes in memory. Every subtree is computed when asked for, so this suits small trees.
impl Subtrees for [Hash] {
    type Error = Infallible;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash, Infallible> {
        Ok(fold(&mut self[(position << level) as usize..][..1 << level].to_vec()))
    }
}

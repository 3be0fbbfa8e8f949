//! The incremental tree, and which of its hashes are worth keeping.
//!
//! The hashes of subtrees with 16 or more leaves are kept, in the order in which the subtrees become complete. That
//! costs four bytes a leaf and never moves a hash. Smaller subtrees are recomputed from at most eight ids.

use super::{
    hash::{Hash, KEPT_LEVEL},
    size::TreeSize,
    subtrees::Subtrees,
};

#[cfg(feature = "store")]
use super::hash::fold;

#[cfg(feature = "store")]
use super::hash::GROUP;

/// The right edge of a growing tree: enough to add leaves and give the root, in O(log size) space.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub(crate) size: u64,
    /// The roots of the complete subtrees that cover the leaves, largest first.
    pub(crate) peaks: Vec<Hash>,
}

impl Tree {
    /// Restores the right edge of a stored tree as of `size` leaves. It fails if `stored` cannot supply a hash.
    pub fn resume<T: Subtrees + ?Sized>(stored: &T, TreeSize(size): TreeSize) -> Result<Self, T::Error> {
        let levels = (0..u64::BITS).rev().filter(|level| size >> level & 1 == 1);
        let peaks = levels.map(|level| stored.subtree(level, (size >> level) - 1));
        Ok(Self { size, peaks: peaks.collect::<Result<_, _>>()? })
    }

    /// Returns the number of leaves.
    pub fn size(&self) -> TreeSize {
        TreeSize(self.size)
    }

    /// Adds a leaf in amortised constant time. Calls `keep` with the root of each newly completed subtree of 16 or more
    /// leaves, so that the caller can store it.
    #[inline]
    pub fn push(&mut self, leaf: Hash, mut keep: impl FnMut(Hash)) {
        let mut hash = leaf;
        let joined = self.peaks.len() - self.size.trailing_ones() as usize;
        for (level, left) in (1..).zip(self.peaks[joined..].iter().rev()) {
            hash = Hash::parent(left, &hash);
            if level >= KEPT_LEVEL {
                keep(hash);
            }
        }
        self.peaks.truncate(joined);
        self.peaks.push(hash);
        self.size += 1;
    }

    /// Returns the roots of the complete subtrees that cover the leaves, largest first.
    pub fn frontier(&self) -> Vec<Hash> {
        self.peaks.clone()
    }

    /// Returns the root over all the leaves.
    pub fn root(&self) -> Hash {
        self.peaks
            .iter()
            .copied()
            .rev()
            .reduce(|right, left| Hash::parent(&left, &right))
            .unwrap_or_else(Hash::empty)
    }
}

/// Returns the root over one group of 16 ids, which is the smallest subtree whose hash is stored. Where the processor
/// allows, this uses different code from [`Tree`].
#[cfg(feature = "store")]
pub(crate) fn root_of_group(ids: &[[u8; 32]; GROUP]) -> Hash {
    #[cfg(target_arch = "x86_64")]
    if let Some(root) = super::kernel::root_over(ids) {
        return root;
    }
    fold(&mut ids.map(|id| Hash::leaf(&id)))
}

/// Returns the number of subtree hashes that are stored for a tree of `size` leaves: one for each complete subtree of
/// 16 or more leaves.
#[cfg(feature = "store")]
pub(crate) fn kept_count(size: u64) -> u64 {
    let groups = size >> KEPT_LEVEL;
    2 * groups - u64::from(groups.count_ones())
}

/// Returns the position of a subtree's root in the list of stored subtree hashes. `level` must be at least
/// [`KEPT_LEVEL`].
#[cfg(feature = "store")]
pub(crate) fn kept_position(level: u32, position: u64) -> u64 {
    let last_leaf = ((position + 1) << level) - 1;
    kept_count(last_leaf) + u64::from(level - KEPT_LEVEL)
}

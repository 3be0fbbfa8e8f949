//! The incremental tree, and which of its hashes are worth keeping.
//!
//! Subtrees of 16 leaves and more are kept, in the order in which they become complete. That costs four
//! bytes a leaf and never moves a hash. Lower ones are recomputed from at most eight ids.

use super::{
    hash::{GROUP, Hash, KEPT_LEVEL, fold},
    size::TreeSize,
    subtrees::Subtrees,
};

/// The right edge of a growing tree: enough to add leaves and give the root, in O(log size) space.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub(crate) size: u64,
    /// The complete subtrees that cover the leaves, largest first.
    pub(crate) peaks: Vec<Hash>,
}

impl Tree {
    /// Takes up a stored tree at `size`.
    pub fn resume<T: Subtrees + ?Sized>(stored: &T, TreeSize(size): TreeSize) -> Result<Self, T::Error> {
        let levels = (0..u64::BITS).rev().filter(|level| size >> level & 1 == 1);
        let peaks = levels.map(|level| stored.subtree(level, (size >> level) - 1));
        Ok(Self { size, peaks: peaks.collect::<Result<_, _>>()? })
    }

    /// How many leaves there are.
    pub fn size(&self) -> TreeSize {
        TreeSize(self.size)
    }

    /// Adds a leaf in amortised constant time, and hands each subtree that is to be kept to `keep`.
    #[inline]
    pub fn push(&mut self, leaf: Hash, mut keep: impl FnMut(Hash)) {
        let (mut hash, joined) = (leaf, self.peaks.len() - self.size.trailing_ones() as usize);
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

    /// The complete subtrees that cover the leaves, largest first.
    pub fn frontier(&self) -> Vec<Hash> {
        self.peaks.clone()
    }

    /// The root over all the leaves.
    pub fn root(&self) -> Hash {
        self.peaks
            .iter()
            .copied()
            .rev()
            .reduce(|right, left| Hash::parent(&left, &right))
            .unwrap_or_else(Hash::empty)
    }
}

/// The lowest kept hash over these ids. Where it can, this uses other code than [`Tree`] does.
#[cfg(feature = "store")]
pub(crate) fn root_of_group(ids: &[[u8; 32]; GROUP]) -> Hash {
    #[cfg(target_arch = "x86_64")]
    if let Some(root) = super::kernel::root_over(ids) {
        return root;
    }
    fold(&mut ids.map(|id| Hash::leaf(&id)))
}

/// How many hashes a tree of `size` leaves has kept.
#[cfg(feature = "store")]
pub(crate) fn kept_count(size: u64) -> u64 {
    let groups = size >> KEPT_LEVEL;
    2 * groups - u64::from(groups.count_ones())
}

/// Where a subtree of at least [`KEPT_LEVEL`] stands among the kept hashes.
#[cfg(feature = "store")]
pub(crate) fn kept_position(level: u32, position: u64) -> u64 {
    let last_leaf = ((position + 1) << level) - 1;
    kept_count(last_leaf) + u64::from(level - KEPT_LEVEL)
}

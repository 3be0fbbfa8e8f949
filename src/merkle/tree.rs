//! The incremental tree, and which of its hashes are worth keeping.
//!
//! Subtrees of 16 leaves and more are kept, in the order in which they become complete. That costs four
//! bytes a leaf and never moves a hash. Lower ones are recomputed from at most eight ids.

use super::{Hash, Subtrees, TreeSize};

pub(crate) const KEPT_LEVEL: u32 = 4;
const GROUP: usize = 1 << KEPT_LEVEL;

/// The right edge of a growing tree: enough to add leaves and give the root, in O(log size) space.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// How many whole groups of leaves there are.
    groups: u64,
    /// The complete subtrees that cover those groups, largest first.
    peaks: Vec<Hash>,
    /// The leaves after them.
    loose: Vec<Hash>,
}

impl Tree {
    /// Takes up a stored tree at `size`.
    pub fn resume<T: Subtrees + ?Sized>(stored: &T, size: TreeSize) -> Result<Self, T::Error> {
        let levels = (KEPT_LEVEL..u64::BITS).rev().filter(|level| size.0 >> level & 1 == 1);
        let groups = size.0 >> KEPT_LEVEL;
        Ok(Self {
            groups,
            peaks: levels
                .map(|level| stored.subtree(level, (size.0 >> level) - 1))
                .collect::<Result<_, _>>()?,
            loose: (groups << KEPT_LEVEL..size.0)
                .map(|leaf| stored.subtree(0, leaf))
                .collect::<Result<_, _>>()?,
        })
    }

    /// How many leaves there are.
    pub fn size(&self) -> TreeSize {
        TreeSize((self.groups << KEPT_LEVEL) + self.loose.len() as u64)
    }

    /// Adds a leaf in amortised constant time, and hands each subtree that is to be kept to `keep`.
    #[inline]
    pub fn push(&mut self, leaf: Hash, mut keep: impl FnMut(Hash)) {
        self.loose.push(leaf);
        if self.loose.len() < GROUP {
            return;
        }
        let mut hash = fold(&mut self.loose);
        self.loose.clear();
        keep(hash);
        let joined = self.peaks.len() - self.groups.trailing_ones() as usize;
        for left in self.peaks.drain(joined..).rev() {
            hash = Hash::parent(&left, &hash);
            keep(hash);
        }
        self.peaks.push(hash);
        self.groups += 1;
    }

    /// The complete subtrees that cover the leaves, largest first.
    pub fn frontier(&self) -> Vec<Hash> {
        let mut loose = &mut self.loose.clone()[..];
        let small = (0..KEPT_LEVEL).rev().filter_map(|level| loose.split_off_mut(..1 << level).map(fold));
        self.peaks.iter().copied().chain(small).collect()
    }

    /// The root over all the leaves.
    pub fn root(&self) -> Hash {
        let mut loose = [Hash([0; 32]); GROUP];
        let loose = &mut loose[..self.loose.len()];
        loose.copy_from_slice(&self.loose);
        let parts = self.peaks.iter().copied().chain((!loose.is_empty()).then(|| fold(loose)));
        parts.rev().reduce(|right, left| Hash::parent(&left, &right)).unwrap_or_else(Hash::empty)
    }
}

/// The root over one or more hashes, which it overwrites. Going level by level keeps neighbouring
/// hashes independent, so the processor overlaps them.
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

/// A tree that is kept as its complete subtrees alone, largest first.
#[cfg(feature = "store")]
#[derive(Default)]
pub(crate) struct Frontier {
    pub size: u64,
    pub peaks: Vec<Hash>,
}

#[cfg(feature = "store")]
impl Frontier {
    pub fn push(&mut self, leaf: Hash) {
        let joined = self.peaks.drain(self.peaks.len() - self.size.trailing_ones() as usize..);
        let peak = joined.rfold(leaf, |right, left| Hash::parent(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        self.peaks
            .iter()
            .copied()
            .rev()
            .reduce(|right, left| Hash::parent(&left, &right))
            .unwrap_or_else(Hash::empty)
    }
}

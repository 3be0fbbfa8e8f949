//! Roots and proofs for any size that the tree has had. Each reads O(log size) subtrees.

use std::ops::Range;

use super::{hash::Hash, size::TreeSize, subtrees::Subtrees};
use crate::node::Index;

/// Returns the root over the first `size` leaves (RFC 6962, section 2.1). It fails if `tree` cannot supply a hash.
pub fn root<T: Subtrees + ?Sized>(tree: &T, size: TreeSize) -> Result<Hash, T::Error> {
    if size.0 == 0 { Ok(Hash::empty()) } else { root_of(tree, 0..size.0) }
}

/// Returns the path from `leaf` to the root over `size` leaves, lowest hash first (RFC 6962, section 2.1.1). It fails
/// if `tree` cannot supply a hash.
///
/// # Panics
/// If the leaf is not below `size`.
pub fn prove_inclusion<T: Subtrees + ?Sized>(
    tree: &T,
    leaf: Index,
    size: TreeSize,
) -> Result<Vec<Hash>, T::Error> {
    assert!(leaf.0 < size.0, "leaf {leaf} is not in a tree of {size}");
    siblings_of(leaf, size).map(|leaves| root_of(tree, leaves)).collect()
}

/// Returns the range of leaves under each hash of the inclusion path of `leaf`, lowest hash first.
pub(crate) fn siblings_of(leaf: Index, size: TreeSize) -> impl ExactSizeIterator<Item = Range<u64>> {
    descend(leaf.0, size, |leaves| leaves.end - leaves.start == 1).0.into_iter().rev()
}

/// Returns the proof that the tree of `new` leaves extends the tree of `old` leaves (RFC 6962, section 2.1.2). The
/// proof is empty if `old` is 0 or equals `new`. It fails if `tree` cannot supply a hash.
///
/// # Panics
/// If `old` is larger than `new`.
pub fn prove_consistency<T: Subtrees + ?Sized>(
    tree: &T,
    old: TreeSize,
    new: TreeSize,
) -> Result<Vec<Hash>, T::Error> {
    assert!(old <= new, "a tree of {new} cannot extend one of {old}");
    if old.0 == 0 {
        return Ok(Vec::new());
    }
    let (mut parts, last) = descend(old.0 - 1, new, |leaves| leaves.end == old.0);
    // A subtree that starts at 0 is the old root, which the verifier has.
    if last.start > 0 {
        parts.push(last);
    }
    parts.into_iter().rev().map(|leaves| root_of(tree, leaves)).collect()
}

/// Returns the index of the first leaf in which two trees differ, or `None` if their first `size` leaves are the same.
/// It fails if either tree cannot supply a hash.
pub fn first_difference<E>(
    ours: &(impl Subtrees<Error = E> + ?Sized),
    theirs: &(impl Subtrees<Error = E> + ?Sized),
    size: TreeSize,
) -> Result<Option<Index>, E> {
    // Everything before `agreed` is the same. Each level halves what is in doubt.
    let mut agreed = 0;
    for level in (0..u64::BITS).rev() {
        let position = agreed >> level;
        if position < size.0 >> level && ours.subtree(level, position)? == theirs.subtree(level, position)? {
            agreed += 1 << level;
        }
    }
    Ok((agreed < size.0).then_some(Index(agreed)))
}

/// Walks from the root towards `leaf` until `arrived` is true. Returns the sibling subtrees along the way, top first,
/// and the subtree at which the walk stopped.
pub(super) fn descend(
    leaf: u64,
    size: TreeSize,
    arrived: impl Fn(&Range<u64>) -> bool,
) -> (Vec<Range<u64>>, Range<u64>) {
    let mut siblings = Vec::with_capacity(32);
    let mut here = 0..size.0;
    while !arrived(&here) {
        let middle = here.start + (1 << (here.end - here.start - 1).ilog2());
        let left = here.start..middle;
        let right = middle..here.end;
        let sibling;
        (here, sibling) = if leaf < middle { (left, right) } else { (right, left) };
        siblings.push(sibling);
    }
    (siblings, here)
}

/// Returns the root over a subtree's leaves, by joining its complete subtrees, smallest first.
pub(super) fn root_of<T: Subtrees + ?Sized>(tree: &T, leaves: Range<u64>) -> Result<Hash, T::Error> {
    let mut end = leaves.end;
    let mut right = None;
    loop {
        let level = (end - leaves.start).trailing_zeros();
        end -= 1 << level;
        let part = tree.subtree(level, end >> level)?;
        let joined = right.map_or(part, |right| Hash::parent(&part, &right));
        if end == leaves.start {
            return Ok(joined);
        }
        right = Some(joined);
    }
}

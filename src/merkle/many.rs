//! One inclusion proof for many leaves. The proof is the roots of the largest subtrees that hold none of those leaves,
//! from left to right.

use std::ops::Range;

use super::{check::BadProof, hash::Hash, prove::root_of, size::TreeSize, subtrees::Subtrees};
use crate::node::Index;

/// Returns one inclusion proof for all of `leaves`, whose indexes must ascend and be below `size`. It fails if `tree`
/// cannot supply a hash.
pub fn prove_many<T: Subtrees + ?Sized>(
    tree: &T,
    leaves: &[(Index, Hash)],
    size: TreeSize,
) -> Result<Vec<Hash>, T::Error> {
    let mut proof = Vec::new();
    join(leaves, 0..size.0, &mut |rest| root_of(tree, rest).inspect(|&hash| proof.push(hash)))?;
    Ok(proof)
}

/// Checks that each leaf is at its index in the tree with this size and root. It fails if `leaves` is empty, not in
/// ascending order or outside the tree, or if `proof` has the wrong length or leads to another root.
pub fn check_many(
    proof: &[Hash],
    leaves: &[(Index, Hash)],
    (size, root): (TreeSize, Hash),
) -> Result<(), BadProof> {
    if leaves.last().is_none_or(|(last, _)| last.0 >= size.0) || !leaves.is_sorted_by(|a, b| a.0 < b.0) {
        return Err(BadProof::OutOfRange);
    }
    let mut hashes = proof.iter().copied();
    match join(leaves, 0..size.0, &mut |_| hashes.next().ok_or(BadProof::WrongLength))? {
        _ if hashes.next().is_some() => Err(BadProof::WrongLength),
        reached if reached == root => Ok(()),
        _ => Err(BadProof::WrongRoot),
    }
}

/// Returns the root over `span`, calling `other` for each subtree that holds none of `leaves`. The recursion is at most
/// 64 calls deep.
fn join<E>(
    leaves: &[(Index, Hash)],
    span: Range<u64>,
    other: &mut impl FnMut(Range<u64>) -> Result<Hash, E>,
) -> Result<Hash, E> {
    match leaves {
        [] => other(span),
        [(_, leaf), ..] if span.end - span.start == 1 => Ok(*leaf),
        _ => {
            let middle = span.start + (1 << (span.end - span.start - 1).ilog2());
            let (left, right) = leaves.split_at(leaves.partition_point(|(index, _)| index.0 < middle));
            Ok(Hash::parent(&join(left, span.start..middle, other)?, &join(right, middle..span.end, other)?))
        }
    }
}

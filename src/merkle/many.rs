//! One proof for many leaves: the roots of the largest subtrees that hold none of them, from left to right.

use std::ops::Range;

use super::{check::BadProof, hash::Hash, prove::root_of, size::TreeSize, subtrees::Subtrees};
use crate::node::Index;

/// The proof for these leaves, which ascend and are below `size`.
pub fn prove_many<T: Subtrees + ?Sized>(
    tree: &T,
    leaves: &[(Index, Hash)],
    size: TreeSize,
) -> Result<Vec<Hash>, T::Error> {
    let mut proof = Vec::new();
    join(leaves, 0..size.0, &mut |rest| root_of(tree, rest).inspect(|&hash| proof.push(hash)))?;
    Ok(proof)
}

/// Checks that each of one or more leaves is at its index. They must ascend.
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

/// It goes at most 64 calls deep.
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

//! Checking proofs, in O(log size) hashes.

use super::{
    hash::Hash,
    prove::{descend, siblings_of},
    size::TreeSize,
};
use crate::node::Index;

/// Why a Merkle proof does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadProof {
    /// The leaf is past the tree's end, the leaves are missing or out of order, or the old tree is larger than the new.
    #[error("it speaks of a position beyond the signed tree")]
    OutOfRange,
    /// The proof has too many hashes or too few.
    #[error("it has the wrong number of hashes")]
    WrongLength,
    /// The proof's hashes lead to a different root than the expected one.
    #[error("its hashes do not lead to the signed root")]
    WrongRoot,
}

/// Checks that `leaf` is at `index` in the tree with this size and root (RFC 6962, section 2.1.1). It fails if `index`
/// is outside the tree, or if `path` has the wrong length or leads to another root.
pub fn check_inclusion(
    path: &[Hash],
    leaf: Hash,
    index: Index,
    (size, root): (TreeSize, Hash),
) -> Result<(), BadProof> {
    if index.0 >= size.0 {
        return Err(BadProof::OutOfRange);
    }
    let siblings = siblings_of(index, size);
    if path.len() != siblings.len() {
        return Err(BadProof::WrongLength);
    }
    let reached = path.iter().zip(siblings).fold(leaf, |below, (hash, leaves)| {
        if leaves.start < index.0 { Hash::parent(hash, &below) } else { Hash::parent(&below, hash) }
    });
    if reached == root { Ok(()) } else { Err(BadProof::WrongRoot) }
}

/// Checks that the new tree extends the old tree (RFC 6962, section 2.1.2). It fails if the old tree is the larger, or
/// if `proof` has the wrong length or does not lead to both roots.
///
/// Every tree extends the empty one, by an empty proof, as in the C2SP witness protocol.
pub fn check_consistency(
    proof: &[Hash],
    (old_size, old_root): (TreeSize, Hash),
    (new_size, new_root): (TreeSize, Hash),
) -> Result<(), BadProof> {
    if old_size > new_size {
        return Err(BadProof::OutOfRange);
    }
    let reached = if old_size.0 > 0 {
        both_roots(proof, (old_size, old_root), new_size).ok_or(BadProof::WrongLength)?
    } else if proof.is_empty() {
        (Hash::empty(), if new_size.0 == 0 { Hash::empty() } else { new_root })
    } else {
        return Err(BadProof::WrongLength);
    };
    if reached == (old_root, new_root) { Ok(()) } else { Err(BadProof::WrongRoot) }
}

/// Returns the old and new roots to which a consistency proof leads, or `None` if the proof has the wrong length.
fn both_roots(
    proof: &[Hash],
    (old_size, old_root): (TreeSize, Hash),
    new_size: TreeSize,
) -> Option<(Hash, Hash)> {
    let (siblings, last) = descend(old_size.0 - 1, new_size, |leaves| leaves.end == old_size.0);
    let (&shared, path) = if last.start == 0 { (&old_root, proof) } else { proof.split_first()? };
    let roots =
        path.iter().zip(siblings.iter().rev()).fold((shared, shared), |(old, new), (hash, leaves)| {
            if leaves.start < old_size.0 {
                (Hash::parent(hash, &old), Hash::parent(hash, &new))
            } else {
                (old, Hash::parent(&new, hash))
            }
        });
    (path.len() == siblings.len()).then_some(roots)
}

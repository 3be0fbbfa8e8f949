//! A sparse Merkle tree: a map whose root hash can prove a key's value, or that the key is absent.
//!
//! A key's bits give its path down from the root. A subtree with one entry is replaced by that entry, so paths are
//! about log n long.

use super::hash::Hash;

/// A key in the sparse tree, which is the hash of a name.
pub type Key = [u8; 32];

/// The root of a subtree with no entries.
pub const EMPTY: Hash = Hash([0; 32]);

fn labelled(label: &[u8; 16], message: &[u8]) -> [u8; 32] {
    blake3::keyed_hash(&crate::node::hash::key(label, &[0; 16]), message).into()
}

/// Returns the digest that represents `value` in an entry's hash.
pub fn digest(value: &[u8]) -> [u8; 32] {
    labelled(b"stepseal 1 value", value)
}

/// Returns the root of a subtree that has one entry, given the entry's key and its value's digest.
pub fn entry(key: &Key, digest: &[u8; 32]) -> Hash {
    Hash(labelled(b"stepseal 1 entry", [*key, *digest].as_flattened()))
}

/// Returns the root of a subtree that has more than one entry, given the roots of its two halves.
pub fn split(left: &Hash, right: &Hash) -> Hash {
    Hash(labelled(b"stepseal 1 split", [left.0, right.0].as_flattened()))
}

/// Returns whether the path of `key` takes the right branch at `depth`, where the root has depth 0.
pub fn goes_right(key: &Key, depth: usize) -> bool {
    key[depth / 8] >> (7 - depth % 8) & 1 == 1
}

/// What a lookup in the sparse tree finds at the end of a key's path: the key's value, nothing, or another key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The key is present, and has this value.
    Value(Vec<u8>),
    /// The subtree is empty, so the key is absent.
    Empty,
    /// The subtree holds only another key, given with its value's digest, so the requested key is absent.
    Other(Key, [u8; 32]),
}

/// Returns the root to which a key's path leads, or `None` if `end` and `siblings` cannot be a path of that key.
/// `siblings` are ordered from the top down.
pub fn root_of_path(key: &Key, end: &End, siblings: &[Hash]) -> Option<Hash> {
    let depths = Some(0..siblings.len()).filter(|depths| depths.end <= 8 * key.len())?;
    let bottom = match end {
        End::Value(value) => entry(key, &digest(value)),
        End::Empty => EMPTY,
        End::Other(other, _) if other == key => return None,
        End::Other(other, _)
            if depths.clone().any(|depth| goes_right(other, depth) != goes_right(key, depth)) =>
        {
            return None;
        }
        End::Other(other, digest) => entry(other, digest),
    };
    Some(depths.zip(siblings).rfold(bottom, |below, (depth, sibling)| {
        if goes_right(key, depth) { split(sibling, &below) } else { split(&below, sibling) }
    }))
}

//! A sparse Merkle tree: a map whose root shows what a key has, or that it has nothing.
//!
//! A key's bits lead down from the root. A subtree with one entry is that entry, so paths are about log n long.

use super::hash::Hash;

/// The hash of a name.
pub type Key = [u8; 32];

/// The root of a subtree with no entries.
pub const EMPTY: Hash = Hash([0; 32]);

fn labelled(label: &[u8; 16], message: &[u8]) -> [u8; 32] {
    blake3::keyed_hash(&crate::node::hash::key(label, &[0; 16]), message).into()
}

/// What stands for a value in its entry.
pub fn digest(value: &[u8]) -> [u8; 32] {
    labelled(b"stepseal 1 value", value)
}

/// The root of a subtree with one entry.
pub fn entry(key: &Key, digest: &[u8; 32]) -> Hash {
    Hash(labelled(b"stepseal 1 entry", [*key, *digest].as_flattened()))
}

/// The root of a subtree with more.
pub fn split(left: &Hash, right: &Hash) -> Hash {
    Hash(labelled(b"stepseal 1 split", [left.0, right.0].as_flattened()))
}

/// Which way a key goes below a split that has `depth` others above it.
pub fn goes_right(key: &Key, depth: usize) -> bool {
    key[depth / 8] >> (7 - depth % 8) & 1 == 1
}

/// What is at the end of a key's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// Its value.
    Value(Vec<u8>),
    /// Nothing, so the key is absent.
    Empty,
    /// Another key and its value's digest, so this one is absent.
    Other(Key, [u8; 32]),
}

/// The root to which a key's path leads, unless it is no path of that key's. `siblings` are top first.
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

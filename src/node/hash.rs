//! From a node's bytes to its id, as `spec/node.md` defines it.
//!
//! Every hash is keyed BLAKE3. The key's first half names the use, and its second half carries the secret.

use std::fmt;

use super::{
    id::NodeId,
    payloads::{Field, Payloads},
};

pub(crate) type Digest = [u8; 32];

pub(crate) type Salt = [u8; 16];

pub(crate) type Key = [u8; 32];

pub(crate) const SALTS: &[u8; 16] = b"stepseal 1 salts";
pub(crate) const FIELD: &[u8; 16] = b"stepseal 1 field";
pub(crate) const CONTENT: &[u8; 16] = b"stepseal 1 node ";
pub(crate) const ID_KEY: Key = *b"stepseal 1 id   \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

pub(crate) fn key(domain: &[u8; 16], secret: &Salt) -> Key {
    let mut key = [0; 32];
    key[..16].copy_from_slice(domain);
    key[16..].copy_from_slice(secret);
    key
}

/// The random bytes from which a node's salts are derived. Anyone who has the seed can test guesses at the node's
/// payloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seed(pub [u8; 16]);

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

/// A node's nonce and the salts of its three payloads. They are one block of BLAKE3 output, so that all four cost one
/// compression.
#[derive(Clone, Copy)]
pub(crate) struct Salts(pub [u8; 64]);

impl Salts {
    pub fn of(seed: &Seed) -> Self {
        let mut block = [0; 64];
        blake3::Hasher::new_keyed(&key(SALTS, &seed.0)).finalize_xof().fill(&mut block);
        Self(block)
    }

    pub fn nonce(&self) -> &Salt {
        &self.0.as_chunks().0[0]
    }

    pub fn salt(&self, field: Field) -> &Salt {
        &self.0.as_chunks().0[1 + field as usize]
    }
}

pub(crate) fn commitment(salt: &Salt, payload: &[u8]) -> Digest {
    blake3::keyed_hash(&key(FIELD, salt), payload).into()
}

/// Appends to `out` the input of a node's content hash: which payloads are present, their commitments (salted hashes),
/// and the header.
pub(crate) fn content_message(header: &[u8], commitments: Payloads<Option<&Digest>>, out: &mut Vec<u8>) {
    out.push(presence(&commitments));
    for commitment in commitments.0.into_iter().flatten() {
        out.extend_from_slice(commitment);
    }
    out.extend_from_slice(header);
}

/// Returns a bit set of the payloads that are present. The lowest bit is `input`.
pub(crate) fn presence<T>(payloads: &Payloads<Option<T>>) -> u8 {
    payloads.0.iter().rev().fold(0, |bits, payload| bits << 1 | u8::from(payload.is_some()))
}

#[cfg(feature = "cold")]
pub(crate) fn content(header: &[u8], nonce: &Salt, commitments: Payloads<Option<&Digest>>) -> Digest {
    let mut message = Vec::with_capacity(97 + header.len());
    content_message(header, commitments, &mut message);
    blake3::keyed_hash(&key(CONTENT, nonce), &message).into()
}

/// Returns the id of the node with this content hash and these parents. `parents` must be in ascending order.
pub(crate) fn id(content: &Digest, parents: &[NodeId]) -> NodeId {
    NodeId(match parents {
        // Most nodes have one parent, and a single call skips the hasher's large state.
        [parent] => blake3::keyed_hash(&ID_KEY, [*content, parent.0].as_flattened()).into(),
        _ => {
            let mut hasher = blake3::Hasher::new_keyed(&ID_KEY);
            hasher.update(content);
            for parent in parents {
                hasher.update(&parent.0);
            }
            hasher.finalize().into()
        }
    })
}

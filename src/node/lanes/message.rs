//! The input to one keyed hash, shared by the vector kernel and the scalar code.

use crate::node::hash::Key;

/// The key and the input bytes of one keyed BLAKE3 hash.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub key: Key,
    pub bytes: &'a [u8],
}

pub(super) fn hash_one<const N: usize>(message: &Message<'_>) -> [u8; N] {
    let mut output = [0; N];
    blake3::Hasher::new_keyed(&message.key).update(message.bytes).finalize_xof().fill(&mut output);
    output
}

//! Hashing many messages, in vector lanes where the engine has them.

#[cfg(feature = "store")]
use super::kernel;
use super::message::{Message, hash_one};
use crate::node::hash::{Digest, Key};

/// Hashes each message with keyed BLAKE3, and returns the first `N` bytes (32 or 64) of each hash.
pub(crate) fn hash_all<const N: usize>(messages: &[Message<'_>]) -> Vec<[u8; N]> {
    #[cfg(feature = "store")]
    if messages.len() >= 4 {
        return kernel::Kernel::widest().hash_all(messages);
    }
    messages.iter().map(hash_one).collect()
}

/// A batch of messages to hash, built up from parts and stored end to end in one buffer.
#[derive(Default)]
pub(crate) struct Joined {
    pub bytes: Vec<u8>,
    ends: Vec<(Key, usize)>,
}

impl Joined {
    pub fn end_message(&mut self, key: Key) {
        self.ends.push((key, self.bytes.len()));
    }

    pub fn hash_and_clear(&mut self) -> Vec<Digest> {
        let mut start = 0;
        let message =
            |(key, end)| Message { key, bytes: &self.bytes[std::mem::replace(&mut start, end)..end] };
        let digests = hash_all(&self.ends.drain(..).map(message).collect::<Vec<_>>());
        self.bytes.clear();
        digests
    }
}

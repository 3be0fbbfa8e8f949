//! Encrypting payloads and salts at rest.

use std::sync::Arc;

#[cfg(feature = "store")]
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

const NONCE_BYTES: usize = 24;
/// The number of bytes that encryption adds to a message: the tag and the nonce.
const OVERHEAD_BYTES: usize = 16 + NONCE_BYTES;

type Fill = dyn Fn(&mut [u8]) + Send + Sync;

/// A hash of a log's encryption secret, which distinguishes a wrong secret from damaged data.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SecretCheck(
    #[serde(serialize_with = "hex::serialize", deserialize_with = "hex::deserialize")] pub [u8; 16],
);

impl SecretCheck {
    pub fn of(secret: &[u8; 32]) -> Self {
        Self(blake3::keyed_hash(secret, b"stepseal 1 check").as_bytes().as_chunks().0[0])
    }
}

/// Whether a log's payloads are encrypted, and the cipher that decrypts them if the secret is available.
#[derive(Clone, Default)]
pub(crate) struct Secrecy {
    pub check: Option<SecretCheck>,
    pub cipher: Option<Arc<Cipher>>,
}

impl Secrecy {
    pub fn without_secret(check: Option<SecretCheck>) -> Self {
        Self { check, cipher: None }
    }

    #[inline]
    pub fn is_encrypted(&self) -> bool {
        self.check.is_some()
    }

    #[inline]
    pub fn is_locked(&self) -> bool {
        self.is_encrypted() && self.cipher.is_none()
    }
}

/// AES-256-GCM with a separate key for each message, derived from the secret and 192 random bits. So no counter has to
/// survive a crash or a restored backup, and there is no limit on the number of messages.
pub(crate) struct Cipher {
    pub secret: [u8; 32],
    pub random: Arc<Fill>,
}

#[cfg(not(feature = "store"))]
impl Cipher {
    /// Decrypts nothing, since only the engine has a key folder from which to read a secret.
    pub fn open(&self, _covered: &[u8], _sealed: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

#[cfg(feature = "store")]
impl Cipher {
    fn key_for(&self, nonce: &[u8]) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, blake3::keyed_hash(&self.secret, nonce).as_bytes());
        (LessSafeKey::new(key.expect("the key has 32 bytes")), Nonce::assume_unique_for_key([0; 12]))
    }

    /// Encrypts `bytes` from `start` on, and appends the tag and nonce. The tag also authenticates the last `plain`
    /// bytes before `start`, which stay unencrypted.
    pub fn seal(&self, bytes: &mut Vec<u8>, plain: usize, start: usize) {
        let (before, secret) = bytes.split_at_mut(start);
        let mut nonce = [0; NONCE_BYTES];
        (self.random)(&mut nonce);
        let (key, zeros) = self.key_for(&nonce);
        let tag = key.seal_in_place_separate_tag(zeros, Aad::from(&before[start - plain..]), secret);
        bytes.extend(tag.expect("no frame is too long for the cipher").as_ref().iter().chain(&nonce));
    }

    pub fn open(&self, covered: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (encrypted, rest) = sealed.split_at(sealed.len().checked_sub(OVERHEAD_BYTES)?);
        let (tag, nonce) = rest.split_at(16);
        let mut plain = vec![0; encrypted.len()];
        let (key, zeros) = self.key_for(nonce);
        key.open_separate_gather(zeros, Aad::from(covered), encrypted, tag, &mut plain).ok().map(|()| plain)
    }
}

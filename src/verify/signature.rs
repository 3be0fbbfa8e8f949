//! Checking Ed25519 signatures.
//!
//! Opening a log, refreshing a reader and opening a cold file all check signatures that were checked a moment before. So
//! each thread remembers the hashes of a few signatures that it found valid.

use std::cell::Cell;

use ed25519_dalek::{Signature, VerifyingKey};

thread_local! {
    /// The hash of a key, a valid signature and its message, at the place that the hash's first byte gives.
    static VALID: [Cell<Option<blake3::Hash>>; 256] = const { [const { Cell::new(None) }; 256] };
}

/// Returns whether `signature` is this key's signature of `message`, by the strict rules that allow no weak key and no
/// second encoding.
pub(super) fn is_valid(key: &VerifyingKey, message: &[u8], signature: &[u8]) -> bool {
    let Ok(signature) = Signature::from_slice(signature) else { return false };
    let hash =
        blake3::Hasher::new().update(key.as_bytes()).update(&signature.to_bytes()).update(message).finalize();
    VALID.with(|valid| {
        let place = &valid[usize::from(hash.as_bytes()[0])];
        let is_valid = place.get() == Some(hash) || key.verify_strict(message, &signature).is_ok();
        if is_valid {
            place.set(Some(hash));
        }
        is_valid
    })
}

#[cfg(test)]
mod tests {
    use ed25519_dalek::{Signer, SigningKey};

    use super::*;

    #[test]
    fn a_remembered_signature_vouches_for_nothing_else() {
        let [secret, other] = [1, 2].map(|byte| SigningKey::from_bytes(&[byte; 32]));
        let key = secret.verifying_key();
        let signature = secret.sign(b"message").to_bytes();
        for _ in 0..2 {
            assert!(is_valid(&key, b"message", &signature));
            assert!(!is_valid(&other.verifying_key(), b"message", &signature));
            assert!(!is_valid(&key, b"massage", &signature));
            assert!(!is_valid(&key, b"essage", &[&signature[..], b"m"].concat()));
            for place in 0..signature.len() {
                let mut changed = signature;
                changed[place] ^= 1;
                assert!(!is_valid(&key, b"message", &changed));
            }
        }
    }
}

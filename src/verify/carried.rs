//! An erasure record as a proof, a bundle or a cold file carries it, to account for the payloads that are missing there.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// The inclusion proof of the erasure record, as text.
    pub proof: String,
    /// An epoch's digest and signature. They show that the record belongs to its signer's log, and is not a copy from
    /// another log, which would have no effect.
    pub voucher: ByteArray<96>,
}

/// Returns the message that a log's key signs in each epoch. The signature is how a verifier that has only the key
/// learns the log's id.
pub(crate) fn epoch_message(log: &[u8; 16], digest: &[u8]) -> Vec<u8> {
    [b"\0stepseal 1 epoch", &log[..], digest].concat()
}

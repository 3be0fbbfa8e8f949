//! An epoch's record as evidence carries it, which is the log's signed word of when it sealed some nodes.

use sha2::{Digest, Sha256};

use crate::{
    merkle::{hash::Hash, size::TreeSize},
    node::Time,
    verify::{carried::epoch_message, error::VerifyError, key::VerifierKey},
};

/// The length of an epoch's record without its checksum: its fields, and then its second signature.
pub(crate) const SIGNED_BYTES: usize = FIELD_BYTES + 64;
/// The length of the fields that come before an epoch record's second signature.
pub(crate) const FIELD_BYTES: usize = 168;

/// An epoch whose record is signed by the key that it names. That key may not be one that the verifier trusts.
#[derive(Clone, Debug)]
pub(crate) struct SignedEpoch {
    pub time: Time,
    pub size: TreeSize,
    pub root: Hash,
    pub key: VerifierKey,
}

impl SignedEpoch {
    /// Checks the signature of an epoch of the log with this id. `signed` are the pieces of the bytes that its digest
    /// covers, followed by its second signature. The last piece has at least the fields and that signature. `likely` is a
    /// key of the log, which saves parsing the epoch's if it is the same.
    pub fn check(
        log: &[u8; 16],
        signed: &[&[u8]],
        origin: &str,
        likely: Option<&VerifierKey>,
    ) -> Result<Self, VerifyError> {
        let check = || {
            let (last, earlier) = signed.split_last()?;
            let (covered, signature) = last.split_last_chunk::<64>()?;
            let digest =
                earlier.iter().fold(Sha256::new(), Digest::chain_update).chain_update(covered).finalize();
            let (words, _) = covered.last_chunk::<FIELD_BYTES>()?.as_chunks::<8>();
            let key = words[9..13].as_flattened().try_into().ok()?;
            let epoch = Self {
                time: Time(i64::from_le_bytes(words[1])),
                size: TreeSize(u64::from_le_bytes(words[4])),
                root: Hash(words[5..9].as_flattened().try_into().ok()?),
                key: likely
                    .map_or_else(|| VerifierKey::of_bytes(origin, key), |likely| likely.sibling(key))?,
            };
            epoch.key.signed(&epoch_message(log, &digest), signature).then_some(epoch)
        };
        check().ok_or(VerifyError::BadTimes("the signature on a time of sealing is wrong"))
    }
}

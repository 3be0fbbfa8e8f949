//! An erasure record as a cold file or a bundle carries it, to account for the payloads that are missing there.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use super::{error::VerifyError, inclusion::InclusionProof, key::Trusted, state::epoch_message};
use crate::node::{
    erasure::{Erasure, RUN_SUFFIX},
    header::OWN_PREFIX,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// The record's inclusion proof.
    pub proof: String,
    /// An epoch's digest and signature. They show that the record belongs to its signer's log, and is not a copy from
    /// another log, which would have no effect.
    pub voucher: ByteArray<96>,
}

impl Carried {
    /// Returns the erasure record and the id of the log that it acts on, without checking who signed it. It fails
    /// unless `proof` is a valid inclusion proof, in canonical form, of an erasure record.
    pub fn read(&self) -> Result<(Erasure, [u8; 16]), VerifyError> {
        let proof: InclusionProof = self.proof.parse()?;
        let node = proof.included()?;
        let read = || {
            let digits = node.header.run.strip_prefix(OWN_PREFIX)?.strip_suffix(RUN_SUFFIX)?;
            let log: [u8; 16] =
                hex::FromHex::from_hex(digits).ok().filter(|log| hex::encode(log) == digits)?;
            Some((Erasure::read(node.index, node.id, &node.header, &node.header.run)?, log))
        };
        let is_exact = proof.to_string() == self.proof && node.parents.is_empty();
        read()
            .filter(|_| is_exact)
            .ok_or(VerifyError::Malformed("something is carried that is no erasure record with its proof"))
    }

    /// Checks that a trusted key signed the record for its own log. It fails if the record is malformed, if no trusted
    /// key signed it, or if it does not belong to the log named `origin`.
    pub fn check(&self, keys: impl Trusted, origin: &str) -> Result<(), VerifyError> {
        let signed = self.proof.parse::<InclusionProof>()?.checkpoint().verify(keys);
        let signed = signed.map_err(|error| {
            if error == VerifyError::Unsigned { VerifyError::UnknownEraser } else { error }
        })?;
        let (digest, signature) = self.voucher.split_at(32);
        match signed.origin() == origin
            && signed.key().signed(&epoch_message(&self.read()?.1, digest), signature)
        {
            true => Ok(()),
            false => Err(VerifyError::Malformed("an erasure record is not shown to be this log's own")),
        }
    }
}

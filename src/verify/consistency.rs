//! Proof that a log only grew: the body of c2sp.org/tlog-witness's `add-checkpoint` request.

use std::{fmt, str::FromStr};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint, write_hashes_and_checkpoint},
    error::VerifyError,
    key::Trusted,
    lines::{Lines, decimal},
};
use crate::merkle::{self, hash::Hash, size::TreeSize};

pub(super) const FIRST_WORD: &str = "old ";

/// A claim that a checkpoint extends an older one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsistencyProof {
    /// The size of the older checkpoint.
    pub old_size: TreeSize,
    /// The RFC 6962 consistency proof.
    pub hashes: Vec<Hash>,
    /// The newer checkpoint, not yet verified.
    pub checkpoint: Checkpoint,
}

/// The result of verifying a [`ConsistencyProof`]: every node that `old` covers is also in `new`, at the same index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenExtension {
    /// The older checkpoint, which the verifier already had.
    pub old: VerifiedCheckpoint,
    /// The newer checkpoint, which the verifier can keep from now on.
    pub new: VerifiedCheckpoint,
}

impl ConsistencyProof {
    /// Verifies that the proof's checkpoint extends `old`. It fails if either checkpoint is not signed by a trusted
    /// key, if they are of different logs, if the proof does not start at the size of `old`, or if its hashes do not
    /// lead from the old root to the new.
    pub fn verify(&self, keys: impl Trusted, old: &Checkpoint) -> Result<ProvenExtension, VerifyError> {
        let old = old.verify(&keys)?;
        let new = self.checkpoint.verify(&keys)?;
        if old.origin() != new.origin() {
            return Err(VerifyError::OtherLog { origin: old.origin().into(), expected: new.origin().into() });
        }
        if old.size() != self.old_size {
            return Err(VerifyError::OtherStart { proof: self.old_size, checkpoint: old.size() });
        }
        merkle::check_consistency(&self.hashes, old.tree(), new.tree())
            .map_err(VerifyError::NotConsistent)?;
        Ok(ProvenExtension { old, new })
    }

    /// Verifies that `new` extends `old` where that needs no hashes: `old` is empty, or is of the same size.
    pub(crate) fn check_trivial(
        old: &Checkpoint,
        new: &Checkpoint,
        keys: impl Trusted,
    ) -> Result<(), VerifyError> {
        if old.size().0 > 0 && old.size() != new.size() {
            return Err(VerifyError::NeedsConsistencyProof);
        }
        Self { old_size: old.size(), hashes: Vec::new(), checkpoint: new.clone() }.verify(keys, old).map(drop)
    }
}

impl FromStr for ConsistencyProof {
    type Err = VerifyError;

    /// Parses a consistency proof without verifying it. It fails if the text is too large or malformed.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let mut lines = Lines::new(text)?;
        let old_size = lines.after(FIRST_WORD).and_then(decimal);
        let old_size =
            TreeSize(old_size.ok_or(VerifyError::Malformed("the first line is not `old` and a size"))?);
        let (hashes, checkpoint) = lines.hashes_and_checkpoint()?;
        Ok(Self { old_size, hashes, checkpoint })
    }
}

impl fmt::Display for ConsistencyProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{FIRST_WORD}{}", self.old_size)?;
        write_hashes_and_checkpoint(&self.hashes, &self.checkpoint, f)
    }
}

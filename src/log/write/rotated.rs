//! The result of a key rotation.

use crate::{log::epoch::record::Epoch, verify::VerifierKey};

/// The result of rotating a log's signing key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rotated {
    /// The verifier key of the new signing key, which signs from now on.
    pub key: VerifierKey,
    /// The previous verifier key, whose signing key has been deleted.
    pub old_key: VerifierKey,
    /// The first epoch under the new key.
    pub epoch: Epoch,
}

//! What a verifier trusts, and what it demands.

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    error::VerifyError,
    key::VerifierKey,
    policy::Policy,
    time::{TimestampRoots, anchor::OutsideTime, carried::CheckedTimes},
};
use crate::{merkle::size::TreeSize, node::HeaderFilter};

/// The requirements that evidence or a log must meet: trusted keys, an old checkpoint, witnesses and timestamps.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// The trusted keys, one of which must have signed. The log keys in the policy are trusted too. With no key at all,
    /// an audit trusts the key that the log names.
    pub keys: Vec<VerifierKey>,
    /// An old checkpoint, which the log must extend.
    pub since: Option<Checkpoint>,
    /// The policy that says which witnesses must have cosigned.
    pub policy: Option<Policy>,
    /// The roots of the trusted timestamp authorities. If there are any, one of them must have dated the evidence.
    pub tsa_roots: TimestampRoots,
    /// The steps of a period that the verdict is to be about. By default it is about all its nodes.
    pub filter: HeaderFilter,
}

impl VerifyOptions {
    /// Returns the keys that were given, and the keys of the logs that the policy names.
    pub fn trusted_keys(&self) -> Vec<VerifierKey> {
        [&self.keys[..], self.policy.as_ref().map_or(&[][..], Policy::logs)].concat()
    }

    /// Checks the times that a checkpoint carries, and returns those that speak of at least its first `covering` nodes.
    pub(crate) fn check_times(
        &self,
        checkpoint: &VerifiedCheckpoint,
        covering: TreeSize,
    ) -> Result<CheckedTimes, VerifyError> {
        checkpoint.check_times(covering, self.policy.as_ref(), &self.tsa_roots)
    }

    /// Checks that a checkpoint has the policy's quorum, and that one of the `outside` times is a timestamp if there
    /// are roots to trust.
    pub(crate) fn check_demands(
        &self,
        checkpoint: &Checkpoint,
        outside: &[OutsideTime],
    ) -> Result<(), VerifyError> {
        if let Some(policy) = &self.policy {
            policy.check(checkpoint)?;
        }
        match self.tsa_roots.is_empty() || outside.iter().any(|time| time.is_timestamp) {
            true => Ok(()),
            false => Err(VerifyError::NoTimestamp),
        }
    }
}

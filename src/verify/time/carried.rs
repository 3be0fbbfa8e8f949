//! The times that a proof or a bundle carries. They travel as one more signature line of its checkpoint, since every
//! verifier, of any age or make, passes over a line by a key that it does not know.

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use super::{
    anchor::{Anchor, OutsideTime, witnessed},
    certificates::TimestampRoots,
    epoch::SignedEpoch,
};
use crate::{
    merkle::{self, hash::Hash, size::TreeSize},
    verify::{
        checkpoint::{Checkpoint, VerifiedCheckpoint},
        disclosure::{decode_exactly, hashes_in},
        error::VerifyError,
        policy::Policy,
    },
};

const LINE_NAME: &str = "stepseal/times";
const LINE_ID: [u8; 4] = *b"time";
const MAX_ANCHORS: usize = 4;

/// The earliest epoch and anchors that cover the nodes of a proof or a bundle. Each has the consistency proof from its
/// tree to that of the checkpoint that carries them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CarriedTimes {
    /// The log's id, the bytes that the epoch's digest covers followed by its second signature, and the proof.
    pub epoch: Option<(ByteArray<16>, ByteBuf, ByteBuf)>,
    pub anchors: Vec<(Anchor, ByteBuf)>,
}

/// What the times in a checkpoint have shown about its first nodes.
#[derive(Default)]
pub(crate) struct CheckedTimes {
    pub epoch: Option<SignedEpoch>,
    /// The outside times that the verifier trusts.
    pub outside: Vec<OutsideTime>,
    /// Whether there is an anchor that the verifier has no means to check.
    pub has_unchecked: bool,
}

impl Checkpoint {
    /// Returns the checkpoint with a line that holds `times`.
    #[cfg(feature = "store")]
    pub(crate) fn carrying(mut self, times: &CarriedTimes) -> Self {
        self.add(LINE_NAME, [&LINE_ID[..], &crate::verify::disclosure::encode(times)].concat());
        self
    }

    /// Returns the checkpoint without the times that it carries for a proof or a bundle.
    pub fn without_times(&self) -> Self {
        self.without(LINE_NAME)
    }

    /// Returns the anchors that the checkpoint carries, not yet checked. It fails if their line is malformed.
    pub fn anchors(&self) -> Result<Vec<Anchor>, VerifyError> {
        Ok(self.carried_times()?.anchors.into_iter().map(|(anchor, _)| anchor).collect())
    }

    fn carried_times(&self) -> Result<CarriedTimes, VerifyError> {
        // A line that has only the name or only the id was changed. No witness's line is that long and has this id.
        let decode = |bytes: &[u8]| decode_exactly::<CarriedTimes>(&bytes[LINE_ID.len()..]);
        let mut lines = self.lines().filter(|&(name, bytes)| {
            name == LINE_NAME || bytes.starts_with(&LINE_ID) && decode(bytes).is_some()
        });
        let times = match (lines.next(), lines.next()) {
            (None, _) => Some(CarriedTimes::default()),
            (Some((LINE_NAME, bytes)), None) if bytes.starts_with(&LINE_ID) => decode(bytes),
            _ => None,
        };
        times
            .filter(|times| times.anchors.len() <= MAX_ANCHORS)
            .ok_or(VerifyError::Garbled("the checkpoint's line of times is not whole"))
    }
}

impl VerifiedCheckpoint {
    /// Checks the times that the checkpoint carries, and returns those that speak of at least its first `covering`
    /// nodes. The checkpoint's own cosignatures count too. It fails if a time is wrong or of another history.
    pub(crate) fn check_times(
        &self,
        covering: TreeSize,
        policy: Option<&Policy>,
        roots: &TimestampRoots,
    ) -> Result<CheckedTimes, VerifyError> {
        let carried = self.carried_times()?;
        let mut checked = CheckedTimes::default();
        if let Some((log, signed, hashes)) = &carried.epoch {
            let epoch = SignedEpoch::check(log, &[signed], self.origin(), Some(self.key()))?;
            self.check_extends((epoch.size, epoch.root), hashes)?;
            checked.epoch = Some(epoch).filter(|epoch| epoch.size >= covering);
        }
        for (anchor, hashes) in &carried.anchors {
            if anchor.checkpoint.origin() != self.origin() {
                return Err(VerifyError::BadTimes("it is of another log"));
            }
            self.check_extends(anchor.checkpoint.tree(), hashes)?;
            let time = anchor.time(policy, roots)?;
            checked.has_unchecked |= time.is_none();
            checked.outside.extend(time.filter(|_| anchor.checkpoint.size() >= covering));
        }
        if let Some(policy) = policy {
            checked.outside.extend(witnessed(self, policy)?);
        }
        Ok(checked)
    }

    fn check_extends(&self, tree: (TreeSize, Hash), hashes: &[u8]) -> Result<(), VerifyError> {
        merkle::check_consistency(&hashes_in(hashes)?, tree, self.tree())
            .map_err(|_| VerifyError::BadTimes("it is of another history"))
    }
}

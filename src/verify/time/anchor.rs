//! Anchors: checkpoints that someone other than the log has dated.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{certificates::TimestampRoots, timestamp::Timestamp};
use crate::{
    node::Time,
    verify::{checkpoint::Checkpoint, error::VerifyError, policy::Policy},
};

/// A checkpoint with outside evidence of when it existed: witnesses' cosignatures, or an RFC 3161 timestamp. Nothing in
/// it has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Anchor {
    /// The checkpoint, with any cosignatures.
    pub checkpoint: Checkpoint,
    /// A timestamp authority's response, in DER, whose data is the checkpoint's text.
    pub timestamp: Option<Vec<u8>>,
}

type Stored = (String, Option<ByteBuf>);

/// A time by which some nodes existed, according to a clock that the log's owner does not control.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OutsideTime {
    /// The time by which the nodes existed.
    pub time: Time,
    /// Whose clock it is: the names of witnesses, or the subject of a timestamp authority's certificate.
    pub by: String,
    /// Whether the time is from an RFC 3161 timestamp, and not from witnesses.
    pub is_timestamp: bool,
}

impl Anchor {
    /// Returns the time that the anchor proves, or `None` if it is not dated by the witnesses that `policy` demands, or
    /// is a timestamp and there are no `roots`. It fails if a timestamp, or a known witness's cosignature, is wrong.
    pub fn time(
        &self,
        policy: Option<&Policy>,
        roots: &TimestampRoots,
    ) -> Result<Option<OutsideTime>, VerifyError> {
        let Some(response) = &self.timestamp else {
            return policy.map_or(Ok(None), |policy| witnessed(&self.checkpoint, policy));
        };
        if roots.is_empty() {
            return Ok(None);
        }
        let timestamp = Timestamp::read(response, self.checkpoint.to_string().as_bytes())?;
        timestamp.check_chain(roots)?;
        Ok(Some(OutsideTime { time: timestamp.time, by: timestamp.authority, is_timestamp: true }))
    }
}

/// Returns the time by which all of a policy's witnesses that cosigned a checkpoint had seen it, or `None` if they are
/// no quorum. The latest of their times is taken, so that no single witness can make the nodes older.
pub(crate) fn witnessed(
    checkpoint: &Checkpoint,
    policy: &Policy,
) -> Result<Option<OutsideTime>, VerifyError> {
    let cosignatures = match policy.check(checkpoint) {
        Err(VerifyError::NoQuorum(_)) => return Ok(None),
        checked => checked?,
    };
    let by = cosignatures.iter().map(|one| &*one.witness).collect::<Vec<_>>().join(", ");
    Ok(cosignatures.iter().map(|one| one.time).max().map(|time| OutsideTime {
        time,
        by,
        is_timestamp: false,
    }))
}

impl From<Anchor> for Stored {
    fn from(anchor: Anchor) -> Self {
        (anchor.checkpoint.to_string(), anchor.timestamp.map(Into::into))
    }
}

impl TryFrom<Stored> for Anchor {
    type Error = VerifyError;

    fn try_from((text, timestamp): Stored) -> Result<Self, VerifyError> {
        Ok(Self { checkpoint: Checkpoint::parse_exact(&text)?, timestamp: timestamp.map(ByteBuf::into_vec) })
    }
}

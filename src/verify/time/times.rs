//! The three times that a step can have, and when they disagree.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::node::Time;

/// How far apart two honest clocks may be.
pub(crate) const SKEW: Duration = Duration::from_secs(15 * 60);
/// How long after a step it may be sealed, or get an outside time, before a verdict points that out.
const DELAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The times of one step, each by another clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Times {
    /// The time at which the step's producer says that it happened.
    pub claimed: Option<Time>,
    /// The time at which the log signed the step, by the clock of the log's owner.
    pub sealed: Option<Time>,
    /// The earliest time at which trusted witnesses or a trusted timestamp authority had seen the step.
    pub outside: Option<Time>,
}

/// A way in which a step's times disagree. It displays as the end of a sentence about that step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Discrepancy {
    /// The step claims a time over a day before it was sealed, as a backdated or an imported step does.
    ClaimedEarly,
    /// The step claims a time after it was sealed or seen.
    ClaimedLate,
    /// The log's clock is ahead of the outside one.
    SealedLate,
    /// Nobody outside saw the step until over a day after the log says that it was sealed.
    SeenLate,
}

impl Times {
    /// Returns each way in which the times disagree.
    pub fn discrepancies(&self) -> impl Iterator<Item = Discrepancy> + use<> {
        let is_after = |later: Option<Time>, earlier: Option<Time>, by: Duration| {
            later.zip(earlier).is_some_and(|(later, earlier)| later.since(earlier) > by)
        };
        let Self { claimed, sealed, outside } = *self;
        let all = [
            (is_after(sealed.or(outside), claimed, DELAY), Discrepancy::ClaimedEarly),
            (is_after(claimed, sealed, SKEW) || is_after(claimed, outside, SKEW), Discrepancy::ClaimedLate),
            (is_after(sealed, outside, SKEW), Discrepancy::SealedLate),
            (is_after(outside, sealed, DELAY), Discrepancy::SeenLate),
        ];
        all.into_iter().filter_map(|(applies, discrepancy)| applies.then_some(discrepancy))
    }
}

impl fmt::Display for Discrepancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaimedEarly => "recorded over a day after the claimed time, so imported or backdated",
            Self::ClaimedLate => "recorded before the claimed time, so a clock or the claim is wrong",
            Self::SealedLate => "seen outside before the time of sealing, so the log's clock was wrong",
            Self::SeenLate => "first seen outside over a day after the log says it was sealed",
        })
    }
}

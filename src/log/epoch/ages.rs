//! How old sealed nodes are, judged from their epochs' times so that a wrong clock makes none seem older than it is.
//!
//! An epoch's time is *doubtful* if it is in the future, or earlier than the time of an epoch before it. Such an epoch
//! counts as sealed when the next epoch with a credible time was.

use std::time::Duration;

use crate::{error::EpochTime, log::age::Age, node::Time};

/// How far a time may be out of order before it is doubted. Clocks are corrected by small steps all the time.
const TOLERANCE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);

/// An epoch's number and time, and the log's size at its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub sealed: EpochTime,
    pub size: u64,
}

/// Returns whether `time` is later than `other` by more than the one minute that is allowed for clock error.
pub(crate) fn is_clearly_after(time: Time, other: Time) -> bool {
    time.since(other) > TOLERANCE
}

/// An accumulator that is fed the log's epochs in order, and counts the nodes that were sealed at least a given age
/// ago.
pub(crate) struct Ages {
    age: Age,
    now: Time,
    /// The epoch with the latest time so far, ignoring epochs whose times are in the future or out of order.
    latest: Option<EpochTime>,
    /// The last epoch that has reached the age, and the next plausible time after it: a later epoch's, or else the
    /// present.
    boundary: Option<(EpochTime, Time)>,
    /// The number of nodes, from the start of the log, that have reached the age.
    pub size: u64,
    /// The epoch, if any, whose implausible time has kept nodes from being counted although they may be old enough.
    pub delayed_by: Option<EpochTime>,
}

impl Ages {
    pub fn new(age: Age, now: Time) -> Self {
        Self { age, now, latest: None, boundary: None, size: 0, delayed_by: None }
    }

    pub fn add(&mut self, Stamp { sealed, size }: Stamp) {
        if self.age == Age::ZERO {
            self.size = size;
            return;
        }
        let has_aged = |epoch: EpochTime| self.age.has_passed(epoch.time, self.now);
        if is_clearly_after(sealed.time, self.now) {
            // Only if all before it are old enough might this epoch be too.
            if self.latest.is_none_or(has_aged) {
                self.delayed_by.get_or_insert(sealed);
            }
            return;
        }
        if let Some(latest) = self.latest.filter(|latest| is_clearly_after(latest.time, sealed.time)) {
            if has_aged(sealed) {
                self.delayed_by.get_or_insert(if has_aged(latest) { sealed } else { latest });
            }
            return;
        }
        let latest = self.latest.filter(|latest| latest.time > sealed.time).unwrap_or(sealed);
        if has_aged(latest) {
            (self.size, self.delayed_by, self.boundary) = (size, None, Some((latest, self.now)));
        } else if let Some((_, next)) = &mut self.boundary {
            *next = latest.time.min(*next);
        }
        self.latest = Some(latest);
    }

    /// Detects a likely jump of the clock. Returns the last epoch that has reached the age and the next time after it,
    /// if the gap between them is too long for the log to have merely been idle.
    ///
    /// A job that runs at least monthly never sees a gap of more than the age and a month. The limit also stays under a
    /// year, since a wrong year is the usual mistake.
    pub fn jump(&self) -> Option<(EpochTime, Time)> {
        let limit = Duration::from(self.age).min(300 * DAY) + 35 * DAY;
        self.boundary.filter(|(last, next)| next.since(last.time) > limit)
    }
}

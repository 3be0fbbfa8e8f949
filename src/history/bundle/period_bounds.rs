//! Finding the epochs of a period.

use std::str::FromStr;

use crate::{
    error::{Error, ProofError, Result},
    log::{FolderReader, epoch::file::Epochs},
    merkle::size::TreeSize,
    node::{Time, TimeSpan, shortened},
    verify::Checkpoint,
};

/// A stretch of a log's history, which includes both its ends. By default it is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Period {
    /// Where the period starts, or `None` for the log's start.
    pub from: Option<PeriodBound>,
    /// Where the period ends, or `None` for the log's end.
    pub to: Option<PeriodBound>,
}

/// One end of a [`Period`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PeriodBound {
    /// A time of sealing, by the log's clock.
    Time(Time),
    /// The epoch with this number, whose new nodes are part of the period.
    Epoch(u64),
    /// A checkpoint. A period that starts at one has the nodes after it, and one that ends at one has the nodes under it.
    Checkpoint(Box<Checkpoint>),
}

/// The epochs that a [`Period`] selects in one log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeriodEpochs {
    /// The number of the last epoch before the period.
    pub before: u64,
    /// The number of the period's last epoch, which is `before` if it has none.
    pub last: u64,
    /// The time at which the period starts, if it was chosen by time.
    pub from: Option<Time>,
    /// The time at which the period ends, if it was chosen by time.
    pub to: Option<Time>,
    /// Whether the epoch after `last` was sealed after `to`, and so shows that the period is whole.
    pub is_closed: bool,
}

impl FromStr for Period {
    type Err = Error;

    /// Parses `FROM..TO`, where each is an epoch's number, a month, a date, a time or nothing; or one month, date or time.
    fn from_str(text: &str) -> Result<Self> {
        let bound = |text: &str, end: fn(TimeSpan) -> Time| match text.trim() {
            "" => Ok(None),
            text => {
                let bound = text
                    .parse()
                    .map(PeriodBound::Epoch)
                    .or_else(|_| text.parse().map(end).map(PeriodBound::Time));
                bound.map(Some).map_err(|_| ProofError::InvalidPeriod(shortened(text)))
            }
        };
        // A number alone is more likely a year or a month than an epoch.
        if text.trim().parse::<u64>().is_ok() {
            return Err(ProofError::InvalidPeriod(shortened(text)).into());
        }
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        Ok(Self { from: bound(from, |span| span.first)?, to: bound(to, |span| span.last)? })
    }
}

impl Period {
    /// Finds the period's epochs. If the log's clock went wrong, they may include some whose time is outside it.
    ///
    /// It fails if a bound is an epoch or a checkpoint that the log does not have, or if the period ends before it starts.
    pub fn epochs(&self, reader: &FolderReader) -> Result<PeriodEpochs> {
        for bound in self.from.iter().chain(&self.to) {
            match bound {
                PeriodBound::Checkpoint(checkpoint) => reader.check_own(checkpoint)?,
                PeriodBound::Epoch(number) => _ = reader.epoch_summary(*number)?,
                PeriodBound::Time(_) => {}
            }
        }
        reader.with_view(|view| self.epochs_in(view.epochs()))
    }

    fn epochs_in(&self, epochs: &Epochs) -> Result<PeriodEpochs> {
        let time = |bound: &Option<PeriodBound>| {
            if let Some(PeriodBound::Time(time)) = *bound { Some(time) } else { None }
        };
        let mut found = PeriodEpochs {
            before: match &self.from {
                Some(PeriodBound::Epoch(number)) => number.saturating_sub(1),
                Some(PeriodBound::Checkpoint(checkpoint)) => epochs.number_within(checkpoint.size().0)?,
                Some(PeriodBound::Time(_)) | None => 0,
            },
            last: match &self.to {
                Some(PeriodBound::Epoch(number)) => *number,
                Some(PeriodBound::Checkpoint(checkpoint)) => epochs.first_reaching(checkpoint.size().0)?,
                Some(PeriodBound::Time(_)) | None => epochs.last.number,
            },
            from: time(&self.from),
            to: time(&self.to),
            is_closed: false,
        };
        if found.before > found.last || found.from.zip(found.to).is_some_and(|(from, to)| from > to) {
            return Err(ProofError::BackwardsPeriod.into());
        }
        if found.from.or(found.to).is_some() {
            found.narrow_by_time(epochs)?;
        }
        Ok(found)
    }
}

impl PeriodEpochs {
    /// Moves the ends inwards, to the last epoch that is too early before any of the period, and to the first that is too
    /// late after all of it. Every epoch is looked at, since their times may be out of order.
    fn narrow_by_time(&mut self, epochs: &Epochs) -> Result<()> {
        let candidates = self.before + 1..=self.last;
        let mut has_begun = false;
        let mut after = None;
        epochs.each_stamp(|stamp| {
            let number = stamp.sealed.epoch;
            if !candidates.contains(&number) {
                return;
            }
            if self.to.is_some_and(|to| stamp.sealed.time > to) {
                after.get_or_insert(number);
            } else if self.from.is_none_or(|from| stamp.sealed.time >= from) {
                has_begun = true;
                after = None;
            } else if !has_begun {
                self.before = number;
                after = None;
            }
        })?;
        if let Some(after) = after {
            self.last = after - 1;
            self.is_closed = true;
        }
        Ok(())
    }

    /// Returns the least size of a checkpoint that a bundle of the period can be proven against: it covers the epoch after
    /// the period, and the records that erased any of its payloads. It fails if the log cannot be read.
    pub fn size_to_prove(&self, reader: &FolderReader) -> Result<TreeSize> {
        reader.with_view(|view| {
            let size_at = |number| view.epochs().stamp(number).map(|stamp| stamp.size);
            let erasures = view.erasure_records(&(size_at(self.before)?..size_at(self.last)?), 0)?;
            let erased =
                erasures.iter().rfind(|record| !record.is_summary).map_or(0, |last| last.index.0 + 1);
            Ok(TreeSize(erased.max(size_at(self.last + u64::from(self.is_closed))?)))
        })
    }
}

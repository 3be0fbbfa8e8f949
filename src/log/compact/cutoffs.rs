//! The ages by which a log is regularly pruned and evicted, which limit how long a time a merged file may span.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    disk::absent_as_none,
    error::Result,
    log::{
        age::Age,
        config::to_json,
        folder::Folder,
        layout::{EVICTING, PRUNING},
    },
    node::{Time, Value},
};

const DAY: Duration = Duration::from_secs(86_400);
/// How long one run of a job is taken as a sign of more to come.
const EXPECTED_WITHIN: Duration = DAY.saturating_mul(35);

/// A job that works on the nodes above some age.
#[derive(Clone, Copy)]
pub(crate) enum AgedJob {
    Pruning,
    Evicting,
}

/// The stored note of a job's last run.
#[derive(Serialize, Deserialize)]
struct LastRun {
    older_than: Age,
    at: Time,
}

impl AgedJob {
    /// Notes that the job runs with `age`, unless it lately ran with a greater one.
    pub fn note(self, folder: &Folder, age: Age) -> Result<()> {
        if self.cutoff(folder)?.is_some_and(|last| last.age > age) {
            return Ok(());
        }
        let note = to_json(&LastRun { older_than: age, at: (folder.env.clock)() })?;
        Ok(folder.files.replace(&folder.path(self.file()), &note)?)
    }

    /// Returns the job's cut-off, if the job is expected to run again.
    fn cutoff(self, folder: &Folder) -> Result<Option<Cutoff>> {
        let json = absent_as_none(folder.files.read(&folder.path(self.file()), 1024))?;
        let last = json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode::<LastRun>().ok());
        let Some(LastRun { older_than: age, at }) = last else { return Ok(None) };
        let now = (folder.env.clock)();
        Ok((now.since(at) < EXPECTED_WITHIN).then_some(Cutoff { age, now }))
    }

    fn file(self) -> &'static str {
        match self {
            Self::Pruning => PRUNING,
            Self::Evicting => EVICTING,
        }
    }
}

/// The age that a job works by, and the time from which it counts.
#[derive(Clone, Copy)]
struct Cutoff {
    age: Age,
    now: Time,
}

impl Cutoff {
    /// Returns whether the cut-off has yet to pass `span`, and `span` is longer than `longest`.
    fn is_before_long(self, span: &Range<Time>, longest: Duration) -> bool {
        !self.age.has_passed(span.end, self.now) && span.end.since(span.start) > longest
    }
}

/// The cut-offs by which a log is expected to be pruned and evicted.
pub(super) struct Cutoffs {
    pruning: Option<Cutoff>,
    evicting: Option<Cutoff>,
}

impl Cutoffs {
    pub fn read(folder: &Folder) -> Result<Self> {
        Ok(Self { pruning: AgedJob::Pruning.cutoff(folder)?, evicting: AgedJob::Evicting.cutoff(folder)? })
    }

    pub fn any(&self) -> bool {
        self.pruning.is_some() || self.evicting.is_some()
    }

    /// Returns whether a file of the nodes that were sealed in `span` would be rewritten too often.
    ///
    /// Each nightly `prune` rewrites the file in which its cut-off falls, so one that held a year would be uploaded 365 times.
    /// The square root balances how often a file is rewritten against how many files there are.
    pub fn burdens_pruning(&self, span: &Range<Time>) -> bool {
        self.pruning.is_some_and(|cutoff| {
            let seconds = (Duration::from(cutoff.age).as_secs_f64() * DAY.as_secs_f64() / 2.0).sqrt();
            cutoff.is_before_long(span, Duration::from_secs_f64(seconds))
        })
    }

    /// Returns whether a file of the nodes that were sealed in `span` would keep the oldest of them on the disk for more than
    /// half the age again. A file is evicted only when its newest node has reached the age.
    pub fn delays_eviction(&self, span: &Range<Time>) -> bool {
        self.evicting.is_some_and(|cutoff| cutoff.is_before_long(span, Duration::from(cutoff.age) / 2))
    }
}

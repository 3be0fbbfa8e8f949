//! Sealing and committing in a log that may have a standby store, which is never asked under the write lock.

use crate::parallel::locked;
use std::{
    ops::ControlFlow,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    engine::Close,
    sequencer::{CommitOutcome, CommitRequest},
    shared_engine::SharedEngine,
};
use crate::{
    error::{Error, Result, StandbyError},
    log::{
        epoch::record::Epoch,
        standby::{
            notes::{MAX_PAUSE, Notes},
            session::{self, Session},
        },
    },
    segment::Position,
};

/// How long writers are first asked to pause while a segment's end is confirmed.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// How long a failure that took over [`SLOW_FAILURE`] is taken to last, so that a command that seals several times in a row
/// does not wait for each attempt.
const OUTAGE_MEMORY: Duration = Duration::from_millis(500);
const SLOW_FAILURE: Duration = Duration::from_secs(2);
const PAUSE_POLL: Duration = Duration::from_millis(2);
/// How many times its size a segment may reach while the standby store cannot be used, within [`MAX_OVERRUN_BYTES`].
const OVERRUN_FACTOR: u64 = 8;
const MAX_OVERRUN_BYTES: u64 = 1 << 30;

/// Returns the size of the active segment from which appends fail, unless the standby store lets it be closed.
pub(crate) fn overrun_limit(segment_size: u64) -> u64 {
    (OVERRUN_FACTOR * segment_size).min(segment_size + MAX_OVERRUN_BYTES)
}

/// Why a commit to a log with a standby store cannot be written yet.
enum Hindrance {
    /// Another handle is closing the segment.
    Pause,
    /// The segment has outgrown the background sealing, so the writer tries to close it first.
    Backlog,
    /// The segment may not grow any more.
    Limit,
}

impl SharedEngine {
    /// Writes the requests as one commit, and returns the outcome of each. With a standby store, it may first have to wait
    /// for the segment to be closed, and fails if that is long overdue and cannot be done.
    pub fn commit(self: &Arc<Self>, requests: &[CommitRequest]) -> Result<Vec<CommitOutcome>> {
        let mut has_tried_closing = false;
        loop {
            match self.with(|engine| engine.commit(requests, |end| self.hindrance(end, has_tried_closing)))? {
                ControlFlow::Continue(outcomes) => return Ok(outcomes),
                ControlFlow::Break(Hindrance::Pause) => thread::sleep(PAUSE_POLL),
                ControlFlow::Break(Hindrance::Backlog) => {
                    // The failure has been noted, and the segment may still grow.
                    let _ = self.seal_via_standby(Close::IfFull);
                    has_tried_closing = true;
                }
                ControlFlow::Break(Hindrance::Limit) => match self.seal_via_standby(Close::IfFull) {
                    Err(Error::Standby(cause)) => return Err(StandbyError::Overrun(cause.to_string()).into()),
                    sealed => drop(sealed?),
                },
            }
        }
    }

    fn hindrance(&self, end: Position, has_tried_closing: bool) -> Result<Option<Hindrance>> {
        let folder = self.primary.folder();
        let segment_size = folder.config.segment_size;
        let has_reached = |bytes| Close::IfFull.applies(end, bytes);
        Ok(if has_reached(overrun_limit(segment_size)) {
            Some(Hindrance::Limit)
        } else if Notes(folder).is_paused()? {
            Some(Hindrance::Pause)
        } else if has_reached(2 * segment_size) && !has_tried_closing && Notes(folder).failure()?.is_none() {
            Some(Hindrance::Backlog)
        } else {
            None
        })
    }

    /// Signs everything that has been appended, closes the active segment if `close` says so, and returns the last epoch.
    pub fn seal(self: &Arc<Self>, close: Close) -> Result<Epoch> {
        // The settings may gain or lose their standby store between the two attempts.
        loop {
            if let Some(epoch) = self.with(|engine| engine.seal(close))? {
                return Ok(epoch);
            }
            match self.seal_via_standby(close) {
                Ok(Some(epoch)) => return Ok(epoch),
                Ok(None) => {}
                Err(Error::Standby(cause @ StandbyError::Unreachable(_))) if close == Close::IfFull => {
                    return Err(StandbyError::Unconfirmed(cause.to_string()).into());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Seals through the standby store, and notes whether that worked. Returns `None` if the log has no such store.
    fn seal_via_standby(self: &Arc<Self>, close: Close) -> Result<Option<Epoch>> {
        self.with_standby(|session| {
            let folder = self.primary.folder();
            let is_due = |end| close.applies(end, folder.config.segment_size);
            // Most of the bytes go up while appends go on, so that writers pause only for the rest.
            let (mut epoch, mut end) = self.seal_once(session, |_| false)?;
            let mut pause = FIRST_PAUSE;
            while is_due(end) {
                if pause > MAX_PAUSE {
                    return Err(StandbyError::TooSlow.into());
                }
                Notes(folder).pause(pause)?;
                let sealed = self.seal_once(session, is_due);
                Notes(folder).end_pause()?;
                (epoch, end) = sealed?;
                if close == Close::IfFull {
                    break;
                }
                pause *= 2;
            }
            Ok(epoch)
        })
    }

    /// Has the store confirm the log's end, and signs it. Returns the last epoch and the position of the next commit.
    fn seal_once(
        self: &Arc<Self>,
        session: &Session<'_>,
        closes_at: impl Fn(Position) -> bool,
    ) -> Result<(Epoch, Position)> {
        // The last head may have been left unconfirmed, or confirmed and unsigned.
        let current = session.settle()?;
        let tip = self.with(|engine| {
            engine.sign_confirmed(&current.signed.head, false)?;
            engine.tip()
        })?;
        let closes = closes_at(tip.end);
        let confirmed = session.advance(current, &tip, closes)?;
        self.with(|engine| engine.sign_confirmed(&confirmed.signed.head, closes))
    }

    /// Runs `work` under the standby lock, and notes whether the store failed it. Returns `None` if the log has no standby
    /// store.
    pub fn with_standby<T>(&self, work: impl FnOnce(&Session<'_>) -> Result<T>) -> Result<Option<T>> {
        let folder = self.primary.folder();
        let _lock = session::lock(folder)?;
        let config = folder.current_config()?;
        let Some(url) = &config.standby else { return Ok(None) };
        folder.check_primary_under(&config)?;
        let mut outage = locked(&folder.standby_outage);
        if let Some((_, error)) = outage.as_ref().filter(|(noticed, _)| noticed.elapsed() < OUTAGE_MEMORY) {
            return Err(error.clone());
        }
        let start = Instant::now();
        let session = Session::new(folder, url);
        let done = session.as_ref().map_err(Clone::clone).and_then(work);
        *outage = match &done {
            Err(error @ Error::Standby(StandbyError::Unreachable(_))) if start.elapsed() > SLOW_FAILURE => {
                Some((Instant::now(), error.clone()))
            }
            _ => None,
        };
        // Without the note, only the reports of the failure are lacking.
        let _ = match &done {
            Ok(_) if session.is_ok_and(|session| session.has_answered.get()) => {
                Notes(folder).set_failure(None)
            }
            Err(error @ (Error::Standby(_) | Error::Damaged(_))) => Notes(folder).set_failure(Some(error)),
            _ => Ok(()),
        };
        done.map(Some)
    }
}

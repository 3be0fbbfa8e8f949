//! The threads that keep an open log sealed, cosigned and compacted. Each job has its own, so that none waits for another.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::state::{Job, State};
use crate::{
    error::Result,
    log::{epoch::extent::Extent, folder::Folder},
    merkle::TreeSize,
    snapshot,
};

/// How long the background thread waits for the witnesses after a seal.
const WITNESS_TIMEOUT: Duration = Duration::from_secs(5);
/// The number of ticks between checks for segments to compact and erasures to finish. Closing a segment triggers a
/// check too, but segments come of age, and other processes leave erasures unfinished, even while none is closed.
const TICKS_BETWEEN_SWEEPS: u64 = 30;
/// The number of ticks after which an idle primary asks its standby store whether it has been replaced.
const TICKS_BETWEEN_CHECKS: u64 = 5;

/// The background threads that seal, cosign, compact and snapshot an open log. Each ends when the sending end of its
/// channel is dropped.
pub(super) struct Maintenance {
    stop: Vec<SyncSender<()>>,
    threads: Vec<JoinHandle<()>>,
    is_closing: Arc<AtomicBool>,
}

impl Maintenance {
    pub fn start(state: &Arc<State>, folder: Arc<Folder>, tick: Duration) -> Self {
        // A witness may hang, so closing does not wait for this thread.
        let (wake_witnesses, _detached) = spawn(state, |state, woken| {
            for () in woken {
                state.cosign(WITNESS_TIMEOUT);
                state.timestamp_if_due();
            }
        });
        let is_closing = Arc::new(AtomicBool::new(false));
        let closing = is_closing.clone();
        let (wake_sweeper, sweeper) = spawn(state, move |state, woken| keep_sweeping(state, woken, &closing));
        let (stop_sealer, sealer) = spawn(state, move |state, stopped| {
            let mut sealer = Sealer { state, folder, wake_sweeper, ticks: 0, ticks_unsealed: 0, segment: 0 };
            while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
                state.report(Job::Seal, sealer.tick().err());
                // A full channel means that the thread has been woken already.
                let _ = wake_witnesses.try_send(());
                state.readers.refresh_oldest();
            }
        });
        let mut running = Self { stop: vec![stop_sealer], threads: vec![sealer, sweeper], is_closing };
        if let Some(every) = state.options.snapshot_every {
            let (stop, thread) = spawn(state, move |state, stopped| {
                while stopped.recv_timeout(every.max(tick / 10)) == Err(RecvTimeoutError::Timeout) {
                    state.report(Job::Snapshot, take_snapshot(state).err());
                }
            });
            running.stop.push(stop);
            running.threads.push(thread);
        }
        running
    }

    /// Tells the background threads to stop, runs `meanwhile`, and waits for them to finish their current work. It does
    /// not wait for the thread that asks the witnesses.
    pub fn stop(self, meanwhile: impl FnOnce()) {
        self.is_closing.store(true, Relaxed);
        drop(self.stop);
        meanwhile();
        for thread in self.threads {
            if let Err(panic) = thread.join() {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

fn spawn(
    state: &Arc<State>,
    work: impl FnOnce(&State, &Receiver<()>) + Send + 'static,
) -> (SyncSender<()>, JoinHandle<()>) {
    let (sender, receiver) = mpsc::sync_channel(1);
    let state = state.clone();
    (sender, thread::spawn(move || work(&state, &receiver)))
}

struct Sealer<'a> {
    state: &'a State,
    folder: Arc<Folder>,
    wake_sweeper: SyncSender<()>,
    ticks: u64,
    /// For how many ticks in a row the log has had unsealed nodes.
    ticks_unsealed: u64,
    /// The index of the first node of the segment that was active at the last tick.
    segment: u64,
}

impl Sealer<'_> {
    /// Runs one tick of the sealing thread, which seals any writer's nodes once they have waited for the sealing
    /// interval. It also reports the log's size to `on_tick`, and wakes the compaction thread when that is due.
    fn tick(&mut self) -> Result<()> {
        let extent = Extent::despite_damage(&self.folder)?;
        (self.state.options.on_tick)(TreeSize(extent.end.size));
        if self.ticks.is_multiple_of(TICKS_BETWEEN_SWEEPS) || self.segment != extent.end.segment {
            let _ = self.wake_sweeper.try_send(());
        }
        self.ticks += 1;
        self.segment = extent.end.segment;
        if extent.end.size == extent.epochs.last.end.size {
            self.ticks_unsealed = 0;
            self.check_standby_if_due();
            return Ok(());
        }
        self.ticks_unsealed += 1;
        self.state.unsealed_for(extent.epochs.last.end.size);
        let interval = self.folder.current_config()?.sealing_interval().map(Duration::from);
        // With a standby store, a commit does not close a full segment by itself.
        let is_full = extent.end.offset >= self.folder.config.segment_size;
        if interval.is_some_and(|interval| self.ticks_unsealed >= interval.as_secs())
            || is_full && self.folder.current_config()?.standby.is_some()
        {
            self.state.ensure_writer()?.seal()?;
            self.ticks_unsealed = 0;
        } else {
            self.check_standby_if_due();
        }
        Ok(())
    }

    /// Asks the standby store now and then whether the folder is still the primary, which a seal would find out too.
    fn check_standby_if_due(&self) {
        if let Some(writer) =
            self.state.open_writer().filter(|_| self.ticks.is_multiple_of(TICKS_BETWEEN_CHECKS))
        {
            self.state.check_standby(&writer);
        }
    }
}

/// Runs the thread that finishes interrupted erasures and compacts segments each time it is woken. Once the log is
/// closing it stops after one segment, so that a backlog does not delay the close.
fn keep_sweeping(state: &State, woken: &Receiver<()>, is_closing: &AtomicBool) {
    while woken.recv().is_ok() && !is_closing.load(Relaxed) {
        state.finish_erasure();
        if let Some(writer) = state.open_writer() {
            state.compact(&writer, || is_closing.load(Relaxed));
        }
    }
}

fn take_snapshot(state: &State) -> Result<()> {
    if let Some(writer) = state.open_writer()
        && writer.with_reader(|reader| Ok(reader.size()))? > TreeSize(0)
    {
        snapshot::take(&writer, None)?;
    }
    Ok(())
}

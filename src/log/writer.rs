//! The handle that appends.

use std::{
    mem,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{
    Epoch, Error, Receipt, Result, SetAside,
    batch::BatchBuilder,
    engine::Engine,
    folder::Folder,
    group::Group,
    index::{due_for_merge, merge},
    sequencer::{OnRefusal, Outcome, Request},
};
use crate::{merkle::TreeSize, node::Step, verify::Checkpoint};

/// Appends to a log. Share one among threads, and they share its syncs. Other processes may have their own.
///
/// Dropping it seals what it wrote. [`Writer::close`] does the same and reports any error.
pub struct Writer {
    pub(crate) folder: Arc<Folder>,
    shared: Arc<Shared>,
    queue: Group<Request, Outcome>,
    /// The background thread, and the line that wakes it or, when dropped, ends it.
    helper: Option<(SyncSender<()>, JoinHandle<()>)>,
    is_closed: bool,
}

struct Shared {
    engine: Mutex<Engine>,
    /// How many commits were made, by which the background thread tells that the writer is idle.
    commits: AtomicU64,
}

impl Writer {
    pub(super) fn open(folder: Arc<Folder>, key_dir: &Path) -> Result<Self> {
        let shared = Arc::new(Shared {
            engine: Mutex::new(Engine::open(&folder, key_dir)?),
            commits: AtomicU64::new(0),
        });
        let helper = folder.env.idle.map(|idle| {
            let ((wake, woken), shared) = (mpsc::sync_channel(1), shared.clone());
            (wake, thread::spawn(move || shared.keep_house(&woken, idle)))
        });
        Ok(Self { folder, shared, queue: Group::new(), helper, is_closed: false })
    }

    /// Appends one step, and returns once it is on the disk.
    pub fn append(&self, step: Step<'_>) -> Result<Receipt> {
        Ok(self.commit([step])?[0])
    }

    /// Appends all the steps or none, even across a crash, and returns once they are on the disk.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        let mut batch = BatchBuilder::new(&self.folder, 0);
        steps.into_iter().try_for_each(|step| batch.push(&step))?;
        let outcome = self.submit(Request { batches: vec![batch.finish()], on_refusal: OnRefusal::DropAll });
        outcome.error.map_or(Ok(outcome.receipts), Err)
    }

    pub(crate) fn submit(&self, request: Request) -> Outcome {
        self.queue.submit(request, |requests| {
            let mut engine = self.shared.engine();
            let outcomes = engine.commit(requests);
            self.shared.commits.fetch_add(1, Relaxed);
            self.wake_helper_if_due(&engine);
            let failed = |error: Error| {
                requests
                    .iter()
                    .map(|_| Outcome { receipts: Vec::new(), error: Some(error.clone()) })
                    .collect()
            };
            outcomes.unwrap_or_else(failed)
        })
    }

    /// Signs everything appended so far, by any writer. With nothing new, it returns the last epoch.
    pub fn seal(&self) -> Result<Epoch> {
        let mut engine = self.shared.engine();
        engine.seal().inspect(|_| self.wake_helper_if_due(&engine))
    }

    /// Signs a checkpoint for any size that the log has had, whether or not an epoch ended there.
    pub fn sign_size(&self, size: TreeSize) -> Result<Checkpoint> {
        self.shared.engine().sign_past(size)
    }

    /// The torn commits that this writer has found after crashes and saved, since the last call.
    pub fn take_set_aside(&self) -> Vec<SetAside> {
        mem::take(&mut self.shared.engine().set_aside)
    }

    /// Seals, brings the index files into their final shape, and returns the last epoch.
    pub fn close(mut self) -> Result<Epoch> {
        self.finish()
    }

    fn finish(&mut self) -> Result<Epoch> {
        self.is_closed = true;
        let helper = self.helper.take().map(|(_, thread)| thread);
        // A merge that is under way goes on meanwhile.
        let sealed = self.shared.engine().seal();
        if let Some(Err(panic)) = helper.map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
        let epoch = sealed?;
        self.shared.merge_indexes()?;
        self.shared.engine().tidy(true)?;
        Ok(epoch)
    }

    fn wake_helper_if_due(&self, engine: &Engine) {
        if let (Some((wake, _)), Some(_)) = (&self.helper, due_for_merge(&engine.view.files)) {
            // A full line means that it has been woken already.
            let _ = wake.try_send(());
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_closed && !thread::panicking() {
            // Every receipt is durable already, and the next writer seals what this one could not.
            let _ = self.finish();
        }
    }
}

impl Shared {
    fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().expect("a thread panicked in the middle of a commit")
    }

    /// Merges indexes when woken and seals when idle. What fails here fails again in `close`, which reports it.
    fn keep_house(&self, woken: &mpsc::Receiver<()>, idle: Duration) {
        let (mut seen, mut sealed) = (0, 0);
        loop {
            match woken.recv_timeout(idle) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    let commits = self.commits.load(Relaxed);
                    if mem::replace(&mut seen, commits) != commits || sealed == commits {
                        continue;
                    }
                    if self.engine().seal().is_ok() {
                        sealed = commits;
                    }
                }
            }
            if self.merge_indexes().is_err() {
                // Every commit asks again, and a full disk should not be tried that often.
                thread::sleep(idle);
            }
        }
    }

    /// Merges without holding any lock, so that commits go on.
    fn merge_indexes(&self) -> Result<()> {
        let (shelf, files) = {
            let view = &self.engine().view;
            (view.shelf(), view.files.clone())
        };
        let Some(due) = due_for_merge(&files) else { return Ok(()) };
        let merged = merge(&shelf, due);
        let mut engine = self.engine();
        let mut failure = merged.err();
        // A bad input is rebuilt now, and merged at the next chance.
        engine.view.healing(|_| failure.take().map_or(Ok(()), Err))?;
        engine.tidy(false)
    }
}

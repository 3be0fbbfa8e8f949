//! The engine's handle for appending.

use std::{
    mem,
    ops::ControlFlow,
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    thread,
};

use super::{
    batch::BatchBuilder,
    engine::Close,
    group_commit::CommitQueue,
    pending::Pending,
    sender::Sender,
    sequencer::{CommitOutcome, CommitRequest, OnRefusal, Receipt},
    shared_engine::SharedEngine,
};
use crate::{
    error::{Error, Refusal, Result, warn},
    log::{
        compact::{Pace, compact_due},
        epoch::record::Epoch,
        folder::Folder,
        read::reader::FolderReader,
        recovery::SetAside,
        role::Primary,
        standby::session::Session,
    },
    merkle::TreeSize,
    node::{Step, limits::COMMIT_NODES},
    parallel::locked,
    verify::Checkpoint,
};

/// The size of the batches in which a large commit is hashed, so that each is still in the processor's cache.
const BATCH_BYTES: usize = 64 << 10;

/// A handle that appends to a log's folder. A [`Writer`](crate::Writer) dereferences to this type, and adds the
/// background work.
///
/// Threads that share a writer share its syncs, and other processes may have their own writers. If a write or a sync
/// fails, that call fails, and the next one runs recovery first.
pub struct FolderWriter {
    pub(crate) folder: Arc<Folder>,
    engine: Arc<SharedEngine>,
    queue: Arc<CommitQueue>,
    /// The number of commits that had been attempted when this writer was last closed.
    closed_at: AtomicU64,
    /// A cached reader, for operations that read before they append. A new reader would index the newest nodes again.
    reader: Arc<Mutex<Option<FolderReader>>>,
    /// The sender of this handle's steps, if it only borrows another writer for one request to a server.
    sender: Option<Sender>,
}

impl FolderWriter {
    pub(crate) fn open(primary: &Primary) -> Result<Self> {
        let engine = Arc::new(SharedEngine::open(primary)?);
        Ok(Self {
            folder: primary.folder().clone(),
            queue: Arc::new(CommitQueue::new(engine.clone())),
            engine,
            closed_at: AtomicU64::new(u64::MAX),
            reader: Arc::default(),
            sender: None,
        })
    }

    /// Returns the id of the token that this handle's steps get as their writer, if they get one.
    #[cfg(feature = "history")]
    pub(crate) fn token_id(&self) -> Option<&str> {
        self.sender.as_ref()?.writer.as_deref()
    }

    /// Returns a handle that appends through this writer on behalf of `sender`. Dropping it seals nothing.
    pub(crate) fn on_behalf_of(&self, sender: Sender) -> Self {
        Self {
            folder: self.folder.clone(),
            engine: self.engine.clone(),
            queue: self.queue.clone(),
            closed_at: AtomicU64::new(u64::MAX),
            reader: self.reader.clone(),
            sender: Some(sender),
        }
    }

    /// Returns a builder for a batch of this handle's steps.
    pub(crate) fn batch(&self, expected_bytes: usize) -> Result<BatchBuilder<'_>> {
        Ok(BatchBuilder::new(&self.folder, expected_bytes)?.sent_by(self.sender.as_ref()))
    }

    /// Appends one step, and returns its receipt once it is on the disk. It fails if the step is invalid or refused,
    /// the folder is no longer the primary, or a file cannot be read or written. [`Self::commit`] says which failures
    /// may leave the step in the log.
    pub fn append(&self, step: Step<'_>) -> Result<Receipt> {
        Ok(self.commit([step])?[0])
    }

    /// Appends all the steps or none, even across a crash, and returns their receipts once they are on the disk.
    ///
    /// It fails if a step is invalid or refused, the folder is no longer the primary, or a file cannot be read or
    /// written. After [`Error::Invalid`] or [`Error::Refused`], nothing was added. After [`Error::Disk`], the steps may
    /// or may not be in the log, so give them keys if you will try again.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        self.commit_request(self.prepare(steps)?).into_result()
    }

    /// Queues one step, and returns a handle to wait on or to `.await`. The handle reports any failure.
    pub fn submit(&self, step: Step<'_>) -> Pending<Receipt> {
        self.submit_all([step]).single()
    }

    /// Queues steps to be appended all together or not at all, and returns a handle to wait on or to `.await`.
    ///
    /// Appends go into the log in the order of their calls, unless one repeats the key of an evicted node. They are
    /// held in memory until then, and nothing limits how many may be queued.
    pub fn submit_all<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Pending<Vec<Receipt>> {
        match self.prepare(steps) {
            Ok(request) => self.submit_request(request),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    pub(crate) fn commit_request(&self, request: CommitRequest) -> CommitOutcome {
        self.queue.commit(request)
    }

    /// Makes a request and commits it on another thread, while the caller prepares the next.
    #[cfg(feature = "history")]
    pub(crate) fn commit_aside(
        &self,
        request: impl FnOnce() -> CommitRequest + Send + 'static,
    ) -> crate::parallel::Task<CommitOutcome> {
        let queue = self.queue.clone();
        crate::parallel::Task::spawn(move || queue.commit(request()))
    }

    pub(crate) fn submit_request(&self, request: CommitRequest) -> Pending<Vec<Receipt>> {
        match self.folder.env.tick {
            Some(_) => self.queue.submit(request),
            None => Pending::ready(self.commit_request(request).into_result()),
        }
    }

    fn prepare<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<CommitRequest> {
        let mut batches = Vec::new();
        let mut batch = self.batch(0)?;
        for (position, step) in steps.into_iter().enumerate() {
            if position == COMMIT_NODES {
                return Err(Error::Refused { position, refusal: Refusal::CommitTooLarge });
            }
            if batch.bytes() >= BATCH_BYTES as u64 {
                let next = self.batch(BATCH_BYTES)?;
                batches.push(mem::replace(&mut batch, next).finish());
            }
            batch.push(&step)?;
        }
        batches.push(batch.finish());
        Ok(CommitRequest::new(batches, OnRefusal::DropAll))
    }

    pub(crate) fn reader(&self) -> Result<FolderReader> {
        FolderReader::open(self.folder.clone())
    }

    /// Runs `look` with a reader that is up to date with the log.
    pub(crate) fn with_reader<T>(&self, look: impl FnOnce(&FolderReader) -> Result<T>) -> Result<T> {
        let kept = locked(&self.reader).take();
        let reader = match kept {
            Some(reader) => reader.refresh().map(|()| reader)?,
            None => self.reader()?,
        };
        let seen = look(&reader);
        *locked(&self.reader) = Some(reader);
        seen
    }

    /// Signs everything that any writer has appended so far, and returns that epoch. With nothing new, it returns the
    /// last epoch. It fails if the folder is no longer the primary or is behind what its key has signed, or if the log's
    /// standby store cannot be used.
    pub fn seal(&self) -> Result<Epoch> {
        self.engine.seal(Close::IfFull)
    }

    /// Makes every later append return only once the log's standby store has it, so that no receipt is lost in a failover.
    /// An append fails if that store cannot be used or the log has none, and its steps may then still be in the log.
    pub fn wait_for_standby(&self) {
        self.queue.confirmer.is_on.store(true, SeqCst);
    }

    /// If receipts wait for the standby store, waits until it has every node. A change that finds its nodes here already
    /// needs this, since an earlier attempt may have stored them and then failed to reach that store.
    #[cfg(feature = "history")]
    pub(crate) fn confirm_all(&self) -> Result<()> {
        self.queue.confirmer.wait_for_size(|| self.with_reader(|reader| Ok(reader.size().0)))
    }

    /// Waits until the log's standby store, if it has one, has the log's nodes and settings.
    pub(crate) fn update_standby(&self) -> Result<()> {
        if self.folder.current_config()?.standby.is_some() {
            self.seal()?;
        }
        Ok(())
    }

    /// Runs `work` with the log's standby store, or returns `None` if it has none.
    pub(crate) fn with_standby<T>(&self, work: impl FnOnce(&Session<'_>) -> Result<T>) -> Result<Option<T>> {
        self.engine.with_standby(work)
    }

    /// Seals the log, and closes the active segment unless it is empty, so that the segment can be compacted. It fails
    /// if the folder is no longer the primary, or is behind what its key has signed.
    pub fn close_segment(&self) -> Result<()> {
        self.close_segment_of(u64::MAX)
    }

    /// Closes the segment that holds node `index`, unless that segment is closed already.
    pub(crate) fn close_segment_of(&self, index: u64) -> Result<()> {
        self.engine.seal(Close::IfHolding(index)).map(drop)
    }

    /// Seals the log if need be, and signs a checkpoint for any size that it has had, whether or not an epoch ended there. It
    /// fails if the log has fewer than `size` nodes, or if the folder is no longer the primary or is behind what its
    /// key has signed.
    pub fn sign_size(&self, size: TreeSize) -> Result<Checkpoint> {
        loop {
            match self.engine.with(|engine| engine.sign_past(size))? {
                Some(checkpoint) => return Ok(checkpoint),
                None => _ = self.seal()?,
            }
        }
    }

    /// Returns the incomplete commits that this writer's crash recovery has saved to files since the last call.
    pub fn take_set_aside(&self) -> Vec<SetAside> {
        self.engine.take_set_aside()
    }

    /// Returns how many commits this writer has attempted. Each took one sync, however many appends shared it.
    pub(crate) fn commits(&self) -> u64 {
        self.queue.commits.load(Relaxed)
    }

    /// Checks that the writer can still append, after waiting for the write lock. It fails if recovery from a failed write fails, if the folder is no
    /// longer the primary, or if the key folder has lost the log's last checkpoint.
    #[cfg(feature = "net")]
    pub(crate) fn check_health(&self) -> Result<()> {
        self.engine.running()?.check()?;
        self.folder.check_primary()?;
        let keys = self.folder.keys()?;
        match keys.last_text()? {
            Some(_) => Ok(()),
            None => Err(crate::error::KeyError::LastCheckpointMissing(keys.last_path()).into()),
        }
    }

    /// Compacts the segments that are due. After each one, it stops if `should_stop` says so.
    pub(crate) fn compact_due(&self, should_stop: impl Fn() -> bool) -> Result<()> {
        let go_on = || {
            // A hot file's disk space is freed only when every view has closed the file.
            locked(&self.reader).take();
            let is_stuck = self.engine.with(|engine| engine.tidy(false)).is_err();
            if is_stuck || should_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        compact_due(&self.folder, Pace::Gentle(&go_on))?;
        Ok(())
    }

    /// Waits for the appends that are queued, and seals them.
    pub(crate) fn seal_queued(&self) -> Result<Epoch> {
        self.queue.drain();
        self.seal()
    }

    /// Commits what is queued, seals the log, merges the index files that are due, and frees preallocated space.
    /// Returns the last epoch.
    pub(crate) fn close(&self) -> Result<Epoch> {
        self.queue.drain();
        self.closed_at.store(self.commits(), Relaxed);
        // A merge that is under way goes on meanwhile.
        let sealed = self.seal();
        self.engine.merger.finish();
        let epoch = sealed?;
        self.engine.merge_indexes()?;
        self.engine.running()?.tidy(true)?;
        Ok(epoch)
    }
}

impl Drop for FolderWriter {
    fn drop(&mut self) {
        if thread::panicking() || self.sender.is_some() {
            return;
        }
        self.queue.drain();
        // Every receipt is durable already, and the next writer seals what this one could not.
        if self.closed_at.load(Relaxed) != self.commits()
            && let Err(error) = self.close()
            && (self.commits() > 0 || !error.is_full_disk())
        {
            warn("the log was not sealed", &error);
        }
    }
}

//! The handle that appends.

use std::{
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use foldhash::HashMap;

use super::{
    batch::BatchBuilder,
    engine::Engine,
    group_commit::CommitQueue,
    idempotency::{Sameness, compare},
    maintenance::{Helper, Shared},
    sequencer::{CommitOutcome, CommitRequest, OnRefusal, Receipt},
};
use crate::{
    error::{Error, Refusal, Result},
    log::{
        epoch::record::Epoch, folder::Folder, index::due_for_merge, read::reader::FolderReader,
        recovery::SetAside, role::Primary,
    },
    merkle::size::TreeSize,
    node::{Index, Step, limits::COMMIT_NODES},
    verify::Checkpoint,
};

/// A large commit is hashed in pieces of this size, while they are in the cache.
const BATCH_BYTES: usize = 64 << 10;

/// Appends to a log. Share one among threads, and they share its syncs. Other processes may have their own.
///
/// It compacts closed segments in the background. Dropping it seals what it wrote. [`FolderWriter::close`] does the
/// same and reports any error.
pub struct FolderWriter {
    pub(crate) folder: Arc<Folder>,
    shared: Arc<Shared>,
    queue: CommitQueue<CommitRequest, (CommitRequest, CommitOutcome)>,
    merger: Option<Helper>,
    compactor: Option<Helper>,
    compacts: bool,
}

impl FolderWriter {
    pub(crate) fn open(primary: &Primary, compacts: bool) -> Result<Self> {
        let folder = primary.folder().clone();
        let shared = Arc::new(Shared {
            engine: Mutex::new(Engine::open(primary)?),
            folder: folder.clone(),
            commits: AtomicU64::new(0),
            is_closing: AtomicBool::new(false),
            reader: Mutex::default(),
        });
        let merger = Helper::start(&shared, Shared::seal_and_merge);
        let compactor = compacts.then(|| Helper::start(&shared, Shared::keep_compacting)).flatten();
        Ok(Self { folder, shared, queue: CommitQueue::new(), merger, compactor, compacts })
    }

    /// Appends one step, and returns once it is on the disk.
    pub fn append(&self, step: Step<'_>) -> Result<Receipt> {
        Ok(self.commit([step])?[0])
    }

    /// Appends all the steps or none, even across a crash, and returns once they are on the disk.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        let (mut batches, mut batch) = (Vec::new(), BatchBuilder::new(&self.folder, 0)?);
        for (position, step) in steps.into_iter().enumerate() {
            if position == COMMIT_NODES {
                return Err(Error::Refused { position, refusal: Refusal::CommitTooLarge });
            }
            if batch.bytes() >= BATCH_BYTES as u64 {
                batches
                    .push(mem::replace(&mut batch, BatchBuilder::new(&self.folder, BATCH_BYTES)?).finish());
            }
            batch.push(&step)?;
        }
        batches.push(batch.finish());
        let outcome = self.submit(CommitRequest::new(batches, OnRefusal::DropAll));
        outcome.error.map_or(Ok(outcome.receipts), Err)
    }

    pub(crate) fn submit(&self, mut request: CommitRequest) -> CommitOutcome {
        loop {
            let outcome;
            (request, outcome) = self.queue.submit(request, |requests| self.submit_together(requests));
            if outcome.to_compare.is_empty() {
                return outcome;
            }
            match self.compare_with_evicted(&request, &outcome.to_compare) {
                Ok(compared) => request.compared.extend(compared),
                Err(error) => return CommitOutcome::failed(error),
            }
        }
    }

    /// Commits requests with one sync. One whose outcome has nodes `to_compare` must be submitted again, alone.
    pub(crate) fn submit_together(
        &self,
        requests: Vec<CommitRequest>,
    ) -> Vec<(CommitRequest, CommitOutcome)> {
        let outcomes = self.with_engine(|engine| engine.commit(&requests));
        self.shared.commits.fetch_add(1, Relaxed);
        let failed = |error| std::iter::repeat_n(error, requests.len()).map(CommitOutcome::failed).collect();
        let outcomes = outcomes.unwrap_or_else(failed);
        requests.into_iter().zip(outcomes).collect()
    }

    /// Fetches the evicted nodes that a request repeats, holding no lock, and says how each step differs.
    fn compare_with_evicted(
        &self,
        request: &CommitRequest,
        nodes: &HashMap<usize, u64>,
    ) -> Result<Vec<(usize, Sameness)>> {
        let reader = self.reader()?;
        let erasures = reader.erasures()?;
        let repeats =
            request.steps().enumerate().filter_map(|(n, step)| Some((n, step, Index(*nodes.get(&n)?))));
        repeats
            .map(|(n, step, index)| {
                Ok((
                    n,
                    reader.with_record(index, |_, first| {
                        compare(&self.folder, &first.records[0].content, erasures.fields_of(index.0), step)
                    })?,
                ))
            })
            .collect()
    }

    /// Opens the same log for reading.
    pub fn reader(&self) -> Result<FolderReader> {
        FolderReader::open(self.folder.clone())
    }

    /// Looks at the log as it is now.
    pub(crate) fn with_reader<T>(&self, look: impl FnOnce(&FolderReader) -> Result<T>) -> Result<T> {
        let reader =
            self.shared.take_reader().map_or_else(|| self.reader(), |kept| kept.refresh().map(|()| kept))?;
        let seen = look(&reader);
        self.shared
            .reader
            .lock()
            .into_iter()
            .zip([reader])
            .for_each(|(mut kept, reader)| *kept = Some(reader));
        seen
    }

    /// Signs everything appended so far, by any writer. With nothing new, it returns the last epoch.
    pub fn seal(&self) -> Result<Epoch> {
        self.with_engine(Engine::seal)
    }

    /// Seals, and closes the active segment unless it is empty, so that it can be compacted.
    pub fn close_segment(&self) -> Result<()> {
        self.close_segment_of(u64::MAX)
    }

    /// Closes the segment that has node `index`, unless it is closed.
    pub(crate) fn close_segment_of(&self, index: u64) -> Result<()> {
        self.with_engine(|engine| engine.close_segment_of(index))
    }

    /// Signs a checkpoint for any size that the log has had, whether or not an epoch ended there.
    pub fn sign_size(&self, size: TreeSize) -> Result<Checkpoint> {
        self.with_engine(|engine| engine.sign_past(size))
    }

    /// The torn commits that this writer has found after crashes and saved, since the last call.
    pub fn take_set_aside(&self) -> Vec<SetAside> {
        mem::take(&mut self.shared.engine().set_aside)
    }

    /// Seals, brings the index files into their final shape, and returns the last epoch.
    /// If segments are due for compaction, it does one more.
    pub fn close(self) -> Result<Epoch> {
        { self }.finish()
    }

    fn finish(&mut self) -> Result<Epoch> {
        self.shared.is_closing.store(true, Relaxed);
        // What the threads are in the middle of goes on meanwhile.
        let sealed = self.shared.engine().seal();
        [self.merger.take(), self.compactor.take()].into_iter().flatten().for_each(Helper::end);
        let epoch = sealed?;
        self.shared.merge_indexes()?;
        self.shared.engine().tidy(true)?;
        if self.compacts {
            self.shared.compact();
        }
        Ok(epoch)
    }

    /// Runs `work`, and wakes the threads for which it has made some.
    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let mut engine = self.shared.engine();
        let segment = engine.view.extent.end.segment;
        let result = work(&mut engine);
        self.merger.iter().filter(|_| due_for_merge(&engine.view.files).is_some()).for_each(Helper::wake);
        self.compactor.iter().filter(|_| engine.view.extent.end.segment != segment).for_each(Helper::wake);
        result
    }
}

impl Drop for FolderWriter {
    fn drop(&mut self) {
        if !self.shared.is_closing.load(Relaxed) && !thread::panicking() {
            // Every receipt is durable already, and the next writer seals what this one could not.
            let _ = self.finish();
        }
    }
}

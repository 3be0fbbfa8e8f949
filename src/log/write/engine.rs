//! What a writer does while it holds the lock: commit, seal, and close a segment.

use std::{mem, ops::ControlFlow, thread};

use bytes::Bytes;

use super::{
    batch::Batch,
    sequencer::{CommitOutcome, CommitRequest, Sequencer},
    signer::Signer,
};
use crate::{
    disk::{File, interface::Access},
    error::{Error, LookupError, Result},
    log::{
        epoch::{
            extent::DurableMark,
            file::Epochs,
            record::{Epoch, UnsignedEpoch},
        },
        folder::RESERVE_FROM_BYTES,
        layout::MARK,
        lock::WriteLock,
        read::{
            recheck::{check_nodes, check_subtrees},
            view::{IndexAccess, View},
        },
        recovery::{SetAside, recover, start_next_segment},
        role::Primary,
        secret_key::SecretKey,
        standby::{head::Head, session::Tip},
    },
    merkle::size::TreeSize,
    parallel::threads,
    segment::{Hot, Position, Tier, encode_commit},
    verify::{Checkpoint, VerifierKey},
};

/// The number of commits for which space is preallocated. Syncing a write into existing space is faster than syncing a
/// longer file, so a writer that keeps making small commits writes zeros ahead of them: enough for this many commits of
/// the same size, and at least [`SPACE_AHEAD`] bytes.
const COMMITS_AHEAD: usize = 24;
const SPACE_AHEAD: usize = 256 << 10;
const SMALL_COMMIT: usize = 128 << 10;
const SMALL_COMMITS_FIRST: u32 = 4;
/// The commit size from which a commit is indexed on another thread while it is synced.
const OVERLAP_FROM_BYTES: usize = 256 << 10;
/// The size of the largest commit whose buffer is kept for reuse.
const KEPT_BUFFER_BYTES: usize = 32 << 20;

pub(crate) struct Engine {
    pub view: View,
    signer: Signer,
    lock: WriteLock,
    /// The files that commits write to, or `None` when the view may be out of date and recovery must run first.
    open: Option<OpenFiles>,
    /// The error of a failed write or sync, after which this engine writes nothing more.
    stopped: Option<Error>,
    pub set_aside: Vec<SetAside>,
    buffer: Vec<u8>,
    small_commits: u32,
    /// Whether `log.json` is known to say that the log may have nodes with writers.
    has_declared_writers: bool,
}

struct OpenFiles {
    segment: File,
    /// The length that the segment file is thought to have, including preallocated zeros.
    allocated: u64,
    mark: File,
    published: Vec<u8>,
}

impl Engine {
    pub fn open(primary: &Primary) -> Result<Self> {
        Self::open_with(primary, Signer::new(primary.clone(), false))
    }

    fn open_with(primary: &Primary, signer: Signer) -> Result<Self> {
        let folder = primary.folder();
        folder.check_unlocked()?;
        let mut lock = WriteLock::open(&folder.files, &folder.dir)?;
        let view = lock.take().and_then(|_held| View::open(folder, IndexAccess::Write))?;
        // Someone who took `encryption` out of the settings would have payloads stored in the clear.
        view.epochs().check_signed(0)?;
        let mut engine = Self {
            view,
            signer,
            lock,
            open: None,
            stopped: None,
            set_aside: Vec::new(),
            buffer: Vec::new(),
            small_commits: 0,
            has_declared_writers: false,
        };
        folder.record_place()?;
        engine.locked(|_| folder.ensure_spare_config())?;
        Ok(engine)
    }

    /// Returns whether a write or a sync has failed. This engine then no longer knows what is on the disk.
    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Writes the requests as one commit, with one sync, and returns the outcome of each request. In a log with a standby
    /// store, it first asks `hindrance` whether the commit must wait, given where it would start.
    pub fn commit<W>(
        &mut self,
        requests: &[CommitRequest],
        hindrance: impl FnOnce(Position) -> Result<Option<W>>,
    ) -> Result<ControlFlow<W, Vec<CommitOutcome>>> {
        self.locked(|engine| {
            if !engine.signer.has_standby {
                engine.close_segment_if(Close::IfFull)?;
            } else if let Some(wait) = hindrance(engine.view.extent.end)? {
                return Ok(ControlFlow::Break(wait));
            }
            engine.write(requests).map(ControlFlow::Continue)
        })
    }

    /// Commits the `record` of a rotation to `key`, and returns the key that it replaces. Unless the log has a standby
    /// store, it also seals the log with the new key.
    ///
    /// It fails if `since` is given and is not a checkpoint of this log that the log extends.
    pub fn rotate(
        primary: &Primary,
        key: &SecretKey,
        record: CommitRequest,
        since: Option<&Checkpoint>,
    ) -> Result<VerifierKey> {
        Self::open_with(primary, Signer::new(primary.clone(), true))?.locked(|engine| {
            if let Some(since) = since {
                let since = since.verify(&engine.view.epochs().keys()?)?;
                engine.view.healing(|view| view.check_extends(since.tree()))?;
            }
            let old_key = engine.view.epochs().last.key.clone();
            engine.view.healing(|view| engine.signer.prepare(view, key))?;
            engine.write(&[record])?.remove(0).error.map_or(Ok(()), Err)?;
            engine.signer.require_key();
            if !engine.signer.has_standby {
                // Indexing the record may have failed, and the key is found through the index.
                engine.view.healing(View::catch_up)?;
                engine.end_epoch()?;
            }
            Ok(old_key)
        })
    }

    fn write(&mut self, requests: &[CommitRequest]) -> Result<Vec<CommitOutcome>> {
        self.view.flush_if_full()?;
        let mut commit = mem::take(&mut self.buffer);
        let (outcomes, end) = self.view.healing(|view| {
            let explanation;
            let mut sequencer =
                Sequencer::new(view, requests.iter().flat_map(|r| &r.batches).map(Batch::len).sum())?;
            let outcomes = requests.iter().map(|request| sequencer.place(request)).collect::<Result<_>>()?;
            if requests.iter().flat_map(|request| &request.batches).any(|batch| batch.has_erased) {
                explanation = view.folder.explain_copies(&sequencer.arrived_erased())?;
                sequencer.place(&explanation)?.error.map_or(Ok(()), Err)?;
            }
            commit.clear();
            Ok((
                outcomes,
                encode_commit(
                    view.folder.config.id,
                    view.folder.secrecy.cipher.as_deref(),
                    view.extent.end,
                    sequencer.records(),
                    &mut commit,
                ),
            ))
        })?;
        if !commit.is_empty() {
            self.view.healing(|view| self.signer.record_as_primary(view))?;
            if requests.iter().flat_map(|request| &request.batches).any(|batch| batch.has_writers) {
                self.declare_writers()?;
            }
            self.append(commit.into(), end)?;
        }
        Ok(outcomes)
    }

    /// Makes `log.json` declare format 2 before the log gets a node with a writer, which a reader of format 1 would take
    /// for damage.
    fn declare_writers(&mut self) -> Result<()> {
        let folder = &self.view.folder;
        if !self.has_declared_writers && folder.current_config()?.writers.is_none() {
            folder.change_locked_config(|config| config.writers = Some(false))?;
        }
        self.has_declared_writers = true;
        Ok(())
    }

    /// Signs a new epoch if there are unsealed nodes, writes the in-memory index to a file, and closes the active
    /// segment if `close` says so. Returns the latest epoch, or does nothing and returns `None` if the log has a standby
    /// store.
    pub fn seal(&mut self, close: Close) -> Result<Option<Epoch>> {
        self.locked(|engine| {
            if engine.signer.has_standby {
                return Ok(None);
            }
            if close == Close::IfFull {
                engine.end_epoch()?;
            }
            engine.close_segment_if(close)?;
            Ok(Some(engine.view.epochs().last.epoch()))
        })
    }

    /// Reads the unsealed nodes back, and returns the log's end, for a standby store to confirm.
    pub fn tip(&mut self) -> Result<Tip> {
        self.locked(|engine| {
            engine.view.healing(read_back)?;
            let view = &engine.view;
            let key = engine.signer.key().public.clone();
            Ok(Tip { last: view.epochs().last.clone(), end: view.extent.end, root: view.latest_root(), key })
        })
    }

    /// Signs the pending epoch of a head that the standby store has confirmed, unless it is signed already. With `closes`,
    /// it also closes the segment, provided that the head ends it and nothing has been appended since. Returns the latest
    /// epoch, and the position of the next commit.
    pub fn sign_confirmed(&mut self, head: &Head, closes: bool) -> Result<(Epoch, Position)> {
        self.locked(|engine| {
            if let Some(contents) = head.contents() {
                if let Some(epoch) = contents.pending_after(&engine.view.epochs().last) {
                    engine.view.healing(|view| view.check_extends(epoch.tree()))?;
                    engine.sign(epoch, &head.key)?;
                    engine.view.flush()?;
                }
                let size = engine.view.size();
                if closes
                    && contents.end == Position::start_of(size)
                    && engine.view.epochs().last.end.size == size
                {
                    engine.start_segment()?;
                }
            }
            Ok((engine.view.epochs().last.epoch(), engine.view.extent.end))
        })
    }

    /// Signs a checkpoint for the first `size` nodes. That is always safe once they are sealed, since the sealed tree extends
    /// the earlier one. Returns `None` if the log must be sealed first, and fails if it has fewer nodes.
    pub fn sign_past(&mut self, size: TreeSize) -> Result<Option<Checkpoint>> {
        self.locked(|engine| {
            if size.0 > engine.view.size() {
                return Err(LookupError::BeyondEnd { asked: size, size: TreeSize(engine.view.size()) }.into());
            }
            let last = &engine.view.epochs().last;
            if size.0 > last.end.size || engine.signer.key().public != last.key {
                return Ok(None);
            }
            let root = engine.view.healing(|view| view.proven_root(size))?;
            engine.signer.key().checkpoint(&engine.view.folder.env, size, root).map(Some)
        })
    }

    /// Takes the write lock, and runs the checks that come before any commit.
    #[cfg(feature = "net")]
    pub fn check(&mut self) -> Result<()> {
        self.locked(|_| Ok(()))
    }

    /// Switches to merged index files and new cold files, and releases the files that they replace. With `trim`, it
    /// also cuts the preallocated space off the active segment.
    pub fn tidy(&mut self, trim: bool) -> Result<()> {
        self.open = None;
        self.locked(|engine| {
            engine.view.folder.index.sweep(&engine.view.files)?;
            let end = engine.view.extent.end.offset;
            let open = engine.files();
            if trim && open.allocated > end {
                open.segment.truncate(end)?;
                open.allocated = end;
            }
            Ok(())
        })
    }

    /// Runs `work` under the lock, with the view up to date and the files ready to be appended to.
    fn locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(cause) = &self.stopped {
            return Err(cause.clone());
        }
        let _lock = self.lock.take()?;
        if !self.is_current()? {
            self.open = None;
            // A stale copy is refused before anything in it is changed.
            let checked = self
                .view
                .healing(View::refresh)
                .and_then(|()| self.view.healing(|view| self.signer.check(view)));
            // The view may now hold commits that are not synced, and that could yet give way to others.
            if self.view.extent.durable < self.view.extent.end {
                self.writing(|_| checked)?;
            } else {
                checked?;
            }
            self.writing(|engine| {
                let end = recover(&engine.view.folder, &engine.view.extent, &mut engine.set_aside)?;
                engine.continue_at(end)
            })?;
            self.signer.delete_retired_keys(&self.view)?;
        }
        work(self)
    }

    /// Returns whether the files are as this engine left them, so that no other writer, running or crashed, has changed
    /// anything since this engine last held the lock.
    fn is_current(&self) -> Result<bool> {
        let Some(open) = &self.open else { return Ok(false) };
        // Writing to a file that was deleted or replaced would lose the commit.
        let files = &self.view.folder.files;
        Ok(files.is_current(&open.segment)?
            && files.is_current(&open.mark)?
            && open.mark.read(0, DurableMark::BYTES)? == open.published
            && open.segment.read(self.view.extent.end.offset, 1)?.iter().all(|&byte| byte == 0)
            && !self.signer.has_moved()?)
    }

    /// Runs `work`, which writes or syncs files. If it fails, what is on the disk is unknown, so the engine stops and
    /// writes nothing more.
    fn writing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|error| self.stopped = Some(error.clone()))
    }

    /// Opens the segment in which the next commit goes at `end`, and publishes that position in the durable mark.
    fn continue_at(&mut self, end: Position) -> Result<()> {
        let folder = self.view.folder.clone();
        if end != self.view.extent.end {
            self.view.extent.segments = folder.segments();
            (self.view.extent.end, self.view.memtable.end) = (end, end);
        }
        let segment = folder.files.open(&folder.segment_path(Tier::Hot, end.segment), Access::Write)?;
        let mark = folder.files.open(&folder.path(MARK), Access::Create)?;
        self.open = Some(OpenFiles { allocated: segment.size()?, segment, mark, published: Vec::new() });
        self.publish()
    }

    fn files(&mut self) -> &mut OpenFiles {
        self.open.as_mut().expect("recovery opens the files before anything is written")
    }

    fn publish(&mut self) -> Result<()> {
        let View { folder, extent, .. } = &self.view;
        let mark = DurableMark {
            boot_id: folder.env.disk.boot_id(),
            end: extent.end,
            epochs: extent.epochs.count(),
        }
        .encode(folder);
        self.files().mark.write(0, &mark)?;
        self.files().published = mark;
        Ok(())
    }

    fn append(&mut self, commit: Bytes, end: Position) -> Result<()> {
        let start = self.view.extent.end;
        let segment = self.files().segment.clone();
        self.writing(|_| Ok(segment.write(start.offset, &commit)?))?;
        self.write_space_ahead(commit.len(), end);
        if start.offset < RESERVE_FROM_BYTES {
            self.view.folder.keep_reserve(end.offset);
        }
        self.view.extent.end = end;

        let written = Hot::just_written(
            segment.path.clone(),
            self.view.folder.config.id,
            &self.view.folder.secrecy,
            start.offset,
            commit.clone(),
        );
        let index =
            |view: &mut View| written.frames(start, Some(end)).try_for_each(|frame| view.absorb(&frame?));
        let sync = || segment.sync();
        let (synced, indexed) = if commit.len() < OVERLAP_FROM_BYTES || threads() == 1 {
            (sync(), index(&mut self.view))
        } else {
            // While the disk syncs, do the checks that sealing would otherwise have to wait for.
            thread::scope(|scope| {
                let indexing = scope.spawn(|| index(&mut self.view).and_then(|()| read_back(&mut self.view)));
                (sync(), indexing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        };
        self.writing(|engine| synced.map_err(Error::from).and_then(|()| engine.publish()))?;
        // The commit stands even if indexing it failed. The next turn then tries again, and reports it.
        if indexed.is_err() {
            self.open = None;
        }
        drop(written);
        if commit.len() <= KEPT_BUFFER_BYTES {
            self.buffer = commit.into();
        }
        Ok(())
    }

    fn write_space_ahead(&mut self, commit_bytes: usize, end: Position) {
        self.small_commits =
            if commit_bytes <= SMALL_COMMIT { self.small_commits.saturating_add(1) } else { 0 };
        let wanted = SPACE_AHEAD.max(COMMITS_AHEAD * commit_bytes) as u64;
        let space = self.view.folder.config.segment_size.saturating_sub(end.offset).min(wanted);
        if self.small_commits > SMALL_COMMITS_FIRST && end.offset > self.files().allocated {
            // The space is only for speed, so a full disk need not fail the commit.
            let _ = self.files().segment.write(end.offset, &vec![0; space as usize]);
            self.files().allocated = end.offset + space;
        }
    }

    fn close_segment_if(&mut self, close: Close) -> Result<()> {
        if close.applies(self.view.extent.end, self.view.folder.config.segment_size) {
            self.end_epoch()?;
            self.start_segment()?;
        }
        Ok(())
    }

    /// Closes the active segment, which must be sealed, unless it is empty.
    fn start_segment(&mut self) -> Result<()> {
        let end = self.view.extent.end;
        if end.size == end.segment {
            return Ok(());
        }
        self.writing(|engine| {
            let next = start_next_segment(&engine.view.folder.clone(), &engine.files().segment, end)?;
            engine.continue_at(next)
        })
    }

    fn end_epoch(&mut self) -> Result<()> {
        if self.view.size() > self.view.epochs().last.end.size {
            self.view.healing(read_back)?;
            let view = &self.view;
            let epoch = UnsignedEpoch::after(
                &view.folder,
                Some(&view.epochs().last),
                view.extent.end,
                view.latest_root(),
            );
            let key = self.view.healing(|view| view.signing_key())?;
            self.sign(epoch, &key)?;
        }
        self.view.flush()
    }

    /// Signs an epoch whose nodes have been read back, and writes its record.
    fn sign(&mut self, epoch: UnsignedEpoch, key: &VerifierKey) -> Result<()> {
        let Some(sealed) = self.view.healing(|view| self.signer.sign(view, epoch, key))? else {
            return Ok(());
        };
        let folder = self.view.folder.clone();
        let epochs = self.view.epochs();
        if !epochs.is_current(&folder)? {
            let reopened = Epochs::open(&folder, sealed.number)?;
            if reopened.last.record != epochs.last.record {
                let damage = reopened.damage(epochs.last.number, None, "it was replaced by another".into());
                self.open = None;
                return Err(damage.into());
            }
            self.view.extent.epochs = reopened;
        }
        self.writing(|engine| {
            engine.view.epochs().write(&folder, sealed.number, &sealed.record)?;
            engine.view.extent.epochs.push(sealed);
            engine.publish()
        })?;
        self.signer.delete_retired_keys(&self.view)
    }
}

/// The condition on which the active segment is closed. An empty one never is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Close {
    IfFull,
    /// If the segment does not start after the node with this index.
    IfHolding(u64),
}

impl Close {
    /// Returns whether the segment in which the next commit goes at `end` is to be closed.
    pub fn applies(self, end: Position, segment_size: u64) -> bool {
        let is_due = match self {
            Self::IfFull => end.offset >= segment_size,
            Self::IfHolding(index) => end.segment <= index,
        };
        is_due && end.size > end.segment
    }
}

/// Derives the root a second time, from the last signed root and the new nodes as they are read back from the file. A
/// signature over a flipped bit could never be taken back.
fn read_back(view: &mut View) -> Result<()> {
    let sealed = view.epochs().last.tree();
    let unchecked = view.read_back_to.max(sealed.0.0)..view.size();
    check_nodes(view, view.scan(unchecked.clone())?)?;
    check_subtrees(view, unchecked.clone())?;
    view.check_extends(sealed)?;
    if view.root(unchecked.end)? != view.latest_root() {
        return Err(view.wrong_tree(unchecked.end));
    }
    view.read_back_to = unchecked.end;
    Ok(())
}

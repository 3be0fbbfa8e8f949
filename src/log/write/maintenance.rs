//! What a writer does between commits, on threads of its own: sealing, merging indexes and compacting.

use std::{
    mem,
    ops::ControlFlow,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::engine::Engine;
use crate::{
    error::Result,
    log::{
        compact::compact_due,
        folder::Folder,
        index::{due_for_merge, merge},
        read::reader::FolderReader,
    },
};

/// Segments also come of age, or are closed by others, while nothing wakes this writer.
const IDLES_BETWEEN_COMPACTIONS: u32 = 30;

/// What a writer and its threads have in common.
pub(crate) struct Shared {
    pub folder: Arc<Folder>,
    pub engine: Mutex<Engine>,
    /// How many commits were made, by which a thread tells that the writer is idle.
    pub commits: AtomicU64,
    pub is_closing: AtomicBool,
    /// For the verbs that look before they append. A new one would index all the newest nodes again.
    pub reader: Mutex<Option<FolderReader>>,
}

/// A background thread, and the line that wakes it or, when dropped, ends it.
pub(crate) struct Helper(SyncSender<()>, JoinHandle<()>);

impl Helper {
    /// Starts one, unless the writer is to have no threads.
    pub fn start(shared: &Arc<Shared>, work: fn(&Shared, &Receiver<()>, Duration)) -> Option<Self> {
        let (idle, (wake, woken), shared) = (shared.folder.env.idle?, mpsc::sync_channel(1), shared.clone());
        Some(Self(wake, thread::spawn(move || work(&shared, &woken, idle))))
    }

    pub fn wake(&self) {
        // A full line means that it has been woken already.
        let _ = self.0.try_send(());
    }

    /// Waits for it to finish what it is doing.
    pub fn end(self) {
        drop(self.0);
        if let Err(panic) = self.1.join() {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Shared {
    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().expect("a thread panicked in the middle of a commit")
    }

    pub fn take_reader(&self) -> Option<FolderReader> {
        self.reader.lock().ok()?.take()
    }

    /// Merges indexes when woken and seals when idle. What fails here fails again in `close`, which reports it.
    pub fn seal_and_merge(&self, woken: &Receiver<()>, idle: Duration) {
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
    pub fn merge_indexes(&self) -> Result<()> {
        let (directory, files) = {
            let view = &self.engine().view;
            (view.folder.index.clone(), view.files.clone())
        };
        let Some(due) = due_for_merge(&files) else { return Ok(()) };
        let merged = merge(&directory, due);
        let mut engine = self.engine();
        let mut failure = merged.err();
        // A bad input is rebuilt now, and merged at the next chance.
        engine.view.healing(|_| failure.take().map_or(Ok(()), Err))?;
        engine.tidy(false)
    }

    pub fn keep_compacting(&self, woken: &Receiver<()>, idle: Duration) {
        let mut wait = idle;
        while woken.recv_timeout(wait) != Err(RecvTimeoutError::Disconnected)
            && !self.is_closing.load(Relaxed)
        {
            self.compact();
            wait = idle.saturating_mul(IDLES_BETWEEN_COMPACTIONS);
        }
    }

    /// Compacts what is due. Once the writer is closing it stops after one segment, so a backlog delays nobody.
    pub fn compact(&self) {
        let compacted = compact_due(&self.folder, &mut |_, _| {
            // The disk gets a hot file's space back only when the view lets go of it.
            self.take_reader();
            let is_stuck = self.engine().tidy(false).is_err();
            if is_stuck || self.is_closing.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        if let Err(error) = compacted {
            (self.folder.env.warn)(&error);
        }
    }
}

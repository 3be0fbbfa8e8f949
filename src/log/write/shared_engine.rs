//! The engine that all of a writer's threads share. It is reopened after a failure, and merges index files in the
//! background.

use std::{
    mem,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use super::engine::Engine;
use crate::{
    error::{Result, warn},
    log::{
        index::{due_for_merge, merge},
        recovery::SetAside,
        role::Primary,
    },
    parallel::locked,
    worker::Worker,
};

/// An [`Engine`] behind a lock, which all of a writer's threads share. It is reopened after a failed write.
pub(super) struct SharedEngine {
    pub primary: Primary,
    engine: Mutex<Engine>,
    /// A lock that the thread waiting for the engine holds, so that a thread which never pauses cannot keep the others
    /// out.
    next_in_line: Mutex<()>,
    pub merger: Worker,
    is_merge_queued: AtomicBool,
    has_merge_failed: AtomicBool,
}

impl SharedEngine {
    pub fn open(primary: &Primary) -> Result<Self> {
        Ok(Self {
            primary: primary.clone(),
            engine: Mutex::new(Engine::open(primary)?),
            next_in_line: Mutex::default(),
            merger: Worker::default(),
            is_merge_queued: AtomicBool::new(false),
            has_merge_failed: AtomicBool::new(false),
        })
    }

    /// Runs `work` on the engine, and then starts a background merge of index files if one is due.
    pub fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let mut engine = self.running()?;
        let result = work(&mut engine);
        if let Some(tick) = self.primary.folder().env.tick
            && due_for_merge(&engine.view.files).is_some()
            && !self.is_merge_queued.swap(true, Relaxed)
        {
            let shared = self.clone();
            self.merger.run(move || {
                let merged = shared.merge_indexes();
                let had_failed = shared.has_merge_failed.swap(merged.is_err(), Relaxed);
                if let Err(error) = merged {
                    if !had_failed {
                        warn("the index files were left unmerged", &error);
                    }
                    // Every commit asks for the merge again, and a full disk should not be retried that often.
                    thread::sleep(tick);
                }
                shared.is_merge_queued.store(false, Relaxed);
            });
        }
        result
    }

    /// Merges the index files that are due. It holds no lock meanwhile, so commits go on.
    pub fn merge_indexes(&self) -> Result<()> {
        let files = self.lock().view.files.clone();
        let Some(due) = due_for_merge(&files) else { return Ok(()) };
        let mut failure = merge(&self.primary.folder().index, due).err();
        let mut engine = self.running()?;
        // A damaged input file is rebuilt now, and merged at the next chance.
        engine.view.healing(|_| failure.take().map_or(Ok(()), Err))?;
        engine.tidy(false)
    }

    pub fn take_set_aside(&self) -> Vec<SetAside> {
        mem::take(&mut self.lock().set_aside)
    }

    /// Locks and returns the engine. If a failed write has stopped the engine, it is first reopened, which runs
    /// recovery.
    pub fn running(&self) -> Result<MutexGuard<'_, Engine>> {
        let mut engine = self.lock();
        if engine.is_stopped() {
            let mut reopened = Engine::open(&self.primary)?;
            reopened.set_aside.splice(..0, mem::take(&mut engine.set_aside));
            *engine = reopened;
        }
        Ok(engine)
    }

    fn lock(&self) -> MutexGuard<'_, Engine> {
        let _next_in_line = locked(&self.next_in_line);
        self.engine.lock().expect("a thread panicked in the middle of a commit")
    }
}

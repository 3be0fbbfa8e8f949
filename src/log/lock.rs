//! The lock that one writer holds for each commit.

use std::path::Path;

use super::layout::{LOCK, LOCK_QUEUE};
use crate::{
    disk::{File, Files, Lock, interface::Access},
    error::Result,
};

/// The log's write lock, which only one handle in one process holds at a time.
pub(crate) struct WriteLock {
    files: Files,
    lock: File,
    queue: File,
}

impl WriteLock {
    pub fn open(files: &Files, dir: &Path) -> Result<Self> {
        let open = |name| files.open(&dir.join(name), Access::Create);
        Ok(Self { files: files.clone(), lock: open(LOCK)?, queue: open(LOCK_QUEUE)? })
    }

    pub fn take(&mut self) -> Result<Lock> {
        // A waiting writer holds the queue lock, so a busy writer cannot take the write lock back ahead of it.
        let _next_in_line = self.queue.lock()?;
        loop {
            let lock = self.lock.lock()?;
            if self.files.is_current(&self.lock)? {
                return Ok(lock);
            }
            // Someone mistook the lock file for a stale one and deleted it. Newer writers use the new file.
            self.lock = self.files.open(&self.lock.path, Access::Create)?;
        }
    }
}

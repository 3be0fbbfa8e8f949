//! A reader for each request, so that a long search holds up nobody's refresh.

use std::sync::{Arc, Mutex};

use crate::{
    error::{Result, warn},
    log::{FolderReader, Location, folder::Folder},
    parallel::locked,
};

/// The maximum number of idle readers that are kept for reuse. Each may hold a cache of cold frames.
const MAX_IDLE: usize = 4;

/// A pool of reusable readers of one log. They share its folder, and so its open index files.
pub(crate) struct Readers {
    log: Location,
    folder: Mutex<Option<Arc<Folder>>>,
    idle: Mutex<Vec<FolderReader>>,
}

impl Readers {
    pub fn new(log: &Location) -> Self {
        Self { log: log.clone(), folder: Mutex::default(), idle: Mutex::default() }
    }

    /// Returns an up-to-date reader, which is to be [given back](Self::give_back).
    pub fn take(&self) -> Result<FolderReader> {
        let idle = locked(&self.idle).pop();
        if let Some(reader) = idle {
            reader.refresh()?;
            return Ok(reader);
        }
        let folder = locked(&self.folder).clone();
        folder.map_or_else(|| self.open_first(), FolderReader::open)
    }

    /// Opens the pool's first reader, and logs a message if damage may hide the newest nodes or if the encryption
    /// secret is missing.
    fn open_first(&self) -> Result<FolderReader> {
        let reader = self.log.reader()?;
        if let Some(damage) = reader.damage() {
            warn("the newest nodes may be out of sight", &damage);
        }
        if reader.is_locked()
            && let Some(file) = self.log.secret_file()?
        {
            tracing::info!(
                "The log is encrypted and {} is missing, so payloads are withheld.",
                file.display()
            );
        }
        *locked(&self.folder) = Some(reader.folder.clone());
        Ok(reader)
    }

    pub fn give_back(&self, reader: FolderReader) {
        let mut idle = locked(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push(reader);
        }
    }

    /// Runs `work` on an up-to-date reader.
    pub fn reading<T>(&self, work: impl FnOnce(&FolderReader) -> Result<T>) -> Result<T> {
        let reader = self.take()?;
        let result = work(&reader);
        self.give_back(reader);
        result
    }

    /// Refreshes the reader that has been idle longest, so that it stops holding open any files that were replaced.
    pub fn refresh_oldest(&self) {
        let mut idle = locked(&self.idle);
        if idle.is_empty() {
            return;
        }
        let oldest = idle.remove(0);
        drop(idle);
        // The next request opens a new one, and reports the failure.
        if oldest.refresh().is_ok() {
            self.give_back(oldest);
        }
    }

    /// Closes every idle reader's files.
    pub fn clear(&self) {
        locked(&self.idle).clear();
        locked(&self.folder).take();
    }
}

//! A reader for each request, so that a long search holds up nobody's refresh.

use std::sync::{Arc, Mutex};

use crate::{
    error::Result,
    log::{FolderReader, folder::Folder},
    parallel::locked,
};

/// Each may hold a cache of cold frames.
const MAX_IDLE: usize = 4;

pub(crate) struct Readers {
    folder: Arc<Folder>,
    idle: Mutex<Vec<FolderReader>>,
}

impl Readers {
    pub fn of(first: FolderReader) -> Self {
        Self { folder: first.folder.clone(), idle: Mutex::new(vec![first]) }
    }

    /// An up-to-date reader, which is to be [given back](Self::give_back).
    pub fn take(&self) -> Result<FolderReader> {
        let idle = locked(&self.idle).pop();
        idle.map_or_else(
            || FolderReader::open(self.folder.clone()),
            |reader| reader.refresh().map(|()| reader),
        )
    }

    pub fn give_back(&self, reader: FolderReader) {
        let mut idle = locked(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push(reader);
        }
    }

    /// Has the reader that was idle longest taken next. Until it is refreshed, it holds on to replaced files.
    pub fn rotate(&self) {
        let mut idle = locked(&self.idle);
        let oldest = idle.len().min(1);
        idle.rotate_left(oldest);
    }

    pub fn reading<T>(&self, work: impl FnOnce(&FolderReader) -> Result<T>) -> Result<T> {
        let reader = self.take()?;
        let result = work(&reader);
        self.give_back(reader);
        result
    }
}

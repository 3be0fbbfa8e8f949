//! A reader for each request, so that a long search holds up nobody's refresh.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::{Reader, Result, log::folder::Folder};

/// Each may hold a cache of cold frames.
const MOST_IDLE: usize = 4;

pub(super) struct Readers {
    folder: Arc<Folder>,
    idle: Mutex<Vec<Reader>>,
}

impl Readers {
    pub fn of(first: Reader) -> Self {
        Self { folder: first.folder.clone(), idle: Mutex::new(vec![first]) }
    }

    /// An up-to-date reader, which is to be [given back](Self::give_back).
    pub fn take(&self) -> Result<Reader> {
        let idle = locked(&self.idle).pop();
        idle.map_or_else(|| Reader::open(self.folder.clone()), |reader| reader.refresh().map(|()| reader))
    }

    pub fn give_back(&self, reader: Reader) {
        let mut idle = locked(&self.idle);
        if idle.len() < MOST_IDLE {
            idle.push(reader);
        }
    }

    /// Has the reader that was idle longest taken next. Until it is refreshed, it holds on to replaced files.
    pub fn rotate(&self) {
        let mut idle = locked(&self.idle);
        let oldest = idle.len().min(1);
        idle.rotate_left(oldest);
    }

    pub fn reading<T>(&self, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let reader = self.take()?;
        let result = work(&reader);
        self.give_back(reader);
        result
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does blocking work on a thread of its own, unless too much of it is in progress.
pub(super) async fn blocking<T: Send + 'static>(
    places: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Problem> {
    let place = take_place(places).await?;
    Ok(tokio::task::spawn_blocking(move || (work(), place).0).await.map_err(Problem::interrupted)??)
}

/// Most reads take a millisecond, so a burst of them is let wait.
pub(super) async fn take_place(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    let place = tokio::time::timeout(Duration::from_secs(1), places.clone().acquire_owned()).await;
    place.ok().and_then(Result::ok).ok_or_else(Problem::busy)
}

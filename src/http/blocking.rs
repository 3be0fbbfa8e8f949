//! Doing blocking work for a request.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::error::Result;

/// Runs blocking work on a thread of its own, holding a permit from `places`. It fails with status 429 if no permit is
/// free within a second.
pub(crate) async fn blocking<T: Send + 'static>(
    places: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Problem> {
    let place = take_place(places).await?;
    Ok(tokio::task::spawn_blocking(move || (work(), place).0).await.map_err(Problem::interrupted)??)
}

/// Takes a permit, or fails with status 429 after a second. Most reads take a millisecond, so a burst of them is queued
/// rather than refused.
pub(crate) async fn take_place(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    let place = tokio::time::timeout(Duration::from_secs(1), places.clone().acquire_owned()).await;
    place.ok().and_then(Result::ok).ok_or_else(Problem::busy)
}

/// A guard that lives as long as a request is being answered. The HTTP server drops it if the client disconnects, and
/// that sets a flag, by which work on another thread can stop.
#[derive(Default)]
pub(crate) struct Waiting(Arc<AtomicBool>);

impl Waiting {
    /// Returns the flag that is set when this guard is dropped.
    pub fn has_left(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

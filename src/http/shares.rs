//! Dividing a limited resource among tokens, so that none can take it all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::problem::Problem;
use crate::parallel::locked;

/// How long a request waits for its share. Most requests take a millisecond, so a burst of them is queued rather than
/// refused.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// A resource with a limit for all callers together, and a lower one for each.
pub(crate) struct Shares {
    total: Arc<Semaphore>,
    size: usize,
    per_caller: usize,
    callers: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// One request's part of a resource, which is given back when this is dropped.
pub(crate) struct Share {
    own: OwnedSemaphorePermit,
    total: OwnedSemaphorePermit,
}

impl Shares {
    pub fn new(total: usize, per_caller: usize) -> Self {
        Self {
            total: Semaphore::new(total).into(),
            size: total,
            per_caller: per_caller.max(1),
            callers: Mutex::default(),
        }
    }

    fn of(&self, caller: &str) -> Arc<Semaphore> {
        let mut callers = locked(&self.callers);
        if let Some(own) = callers.get(caller).and_then(Weak::upgrade) {
            return own;
        }
        callers.retain(|_, own| own.strong_count() > 0);
        let own = Arc::new(Semaphore::new(self.per_caller));
        callers.insert(caller.into(), Arc::downgrade(&own));
        own
    }

    /// Takes one unit, or fails with status 429 after a second. A caller that has no other gets it even beyond the total.
    pub async fn take_one(&self, caller: &str) -> Result<Share, Problem> {
        let take = async {
            let own = self.of(caller).acquire_owned().await?;
            let is_only = own.semaphore().available_permits() + 1 == self.per_caller;
            let total = self.total.clone().acquire_many_owned(u32::from(!is_only)).await?;
            Ok::<_, tokio::sync::AcquireError>(Share { own, total })
        };
        timeout(MAX_WAIT, take).await.ok().and_then(Result::ok).ok_or_else(Problem::busy)
    }

    /// Returns a share of nothing, which can [grow](Share::grow).
    pub fn empty(&self, caller: &str) -> Share {
        let none =
            |semaphore: Arc<Semaphore>| semaphore.try_acquire_many_owned(0).expect("it is never closed");
        Share { own: none(self.of(caller)), total: none(self.total.clone()) }
    }

    /// Returns how many units of the total are taken.
    pub fn taken(&self) -> usize {
        self.size - self.total.available_permits()
    }
}

impl Share {
    /// Takes more units at once, or fails with status 429.
    pub fn grow(&mut self, units: usize) -> Result<(), Problem> {
        for permit in [&mut self.own, &mut self.total] {
            let more = permit.semaphore().clone().try_acquire_many_owned(units as u32);
            permit.merge(more.map_err(|_| Problem::busy())?);
        }
        Ok(())
    }

    /// Gives back all but this many units.
    pub fn shrink_to(&mut self, units: usize) {
        for permit in [&mut self.own, &mut self.total] {
            drop(permit.split(permit.num_permits().saturating_sub(units)));
        }
    }
}

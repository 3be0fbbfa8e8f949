//! Keeping the open connections within their limit, by closing idle ones when a new one needs the room.

use std::{
    sync::{
        Arc, Mutex, Once, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::parallel::locked;

/// How long a new connection waits for room before it is refused.
const MAX_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);
/// How long a connection must have been idle to be closed. A client that is about to send its next request would lose it.
const MIN_IDLE: Duration = Duration::from_secs(1);

/// The open connections of a server.
pub(super) struct Crowd {
    pub places: Arc<Semaphore>,
    guests: Mutex<Vec<Weak<Guest>>>,
    /// Whether a new connection is waiting for room, or the last one found none.
    is_full: AtomicBool,
    pub warned_of_grpc: Once,
}

/// One open connection's place in the [`Crowd`].
pub(super) struct Guest {
    /// Since when no request has been in progress, or `None` while one is.
    idle_since: Mutex<Option<Instant>>,
    is_asked_to_leave: AtomicBool,
    pub leave: Notify,
    _place: OwnedSemaphorePermit,
}

impl Crowd {
    pub fn new(connections: usize) -> Self {
        Self {
            places: Semaphore::new(connections).into(),
            guests: Mutex::default(),
            is_full: false.into(),
            warned_of_grpc: Once::new(),
        }
    }

    /// Returns whether connections should close after their current request, to let others in.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Finds room for a new connection, or returns `None` if every open one stays busy.
    pub async fn admit(&self) -> Option<Arc<Guest>> {
        let place = match self.places.clone().try_acquire_owned() {
            Ok(place) => place,
            Err(_) => self.make_room().await?,
        };
        self.is_full.store(false, Relaxed);
        let guest = Arc::new(Guest {
            idle_since: Some(Instant::now()).into(),
            is_asked_to_leave: false.into(),
            leave: Notify::new(),
            _place: place,
        });
        let mut guests = locked(&self.guests);
        guests.retain(|guest| guest.strong_count() > 0);
        guests.push(Arc::downgrade(&guest));
        Some(guest)
    }

    async fn make_room(&self) -> Option<OwnedSemaphorePermit> {
        // After one connection has waited in vain, those behind it are not made to wait as long.
        let patience = if self.is_full.swap(true, Relaxed) { POLL } else { MAX_WAIT };
        let wait = async {
            loop {
                self.dismiss_longest_idle();
                if let Ok(place) = timeout(POLL, self.places.clone().acquire_owned()).await {
                    return place.ok();
                }
            }
        };
        timeout(patience, wait).await.ok().flatten()
    }

    fn dismiss_longest_idle(&self) {
        let guests: Vec<_> = locked(&self.guests).iter().filter_map(Weak::upgrade).collect();
        let staying = guests.iter().filter(|guest| !guest.is_asked_to_leave.load(Relaxed));
        let idle = staying.filter_map(|guest| Some(((*locked(&guest.idle_since))?, guest)));
        if let Some((since, guest)) = idle.min_by_key(|&(since, _)| since)
            && since.elapsed() >= MIN_IDLE
        {
            guest.is_asked_to_leave.store(true, Relaxed);
            guest.leave.notify_one();
        }
    }
}

impl Guest {
    /// Marks the connection as busy until the returned guard is dropped.
    pub fn begin_request(self: &Arc<Self>) -> InRequest {
        *locked(&self.idle_since) = None;
        InRequest(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        locked(&self.idle_since).is_some()
    }
}

/// A guard that lives from a request's head until its response has been sent.
pub(super) struct InRequest(Arc<Guest>);

impl Drop for InRequest {
    fn drop(&mut self) {
        *locked(&self.0.idle_since) = Some(Instant::now());
    }
}

//! Spreading work over the cores.
//!
//! This module uses scoped threads and not a shared pool, because the work runs under the write lock. If a pool's
//! threads were the caller's, and all were waiting to append, the work would never run.

use std::{
    num::NonZero,
    ops::Range,
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::sync_channel,
    },
    thread,
};

static MAX_THREADS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Limits how many threads any one piece of work in this process is spread over. The default is one for each core.
///
/// With a limit of 1, and with [`Env::tick`](crate::log::Env::tick) set to `None` so that there are no background
/// threads, a log's file operations come in the same order each time.
pub fn limit_threads(limit: NonZero<usize>) {
    MAX_THREADS.store(limit.get(), Relaxed);
}

pub(crate) fn threads() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    MAX_THREADS.load(Relaxed).min(*CORES)
}

/// Runs `work` on every item in parallel, and returns the error of the earliest item that fails. A thread is started
/// only while items are waiting, so a single item costs nothing extra.
pub(crate) fn try_each<T: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new((items.enumerate().peekable(), None::<(usize, E)>));
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    // Items are handed out in order, so every item before a failed one has started and can report its error.
    let take = || Some(lock()).filter(|queue| queue.1.is_none())?.0.next();
    let run = |(n, item)| {
        if let Err(error) = work(item) {
            let first = &mut lock().1;
            if first.as_ref().is_none_or(|&(earliest, _)| n < earliest) {
                *first = Some((n, error));
            }
        }
    };
    let drain = || std::iter::from_fn(take).for_each(run);
    thread::scope(|scope| {
        let first = take();
        let mut helpers = 1..;
        while lock().0.peek().is_some() && helpers.next().is_some_and(|helper| helper < threads()) {
            scope.spawn(drain);
        }
        first.into_iter().for_each(run);
        drain();
    });
    lock().1.take().map_or(Ok(()), |(_, error)| Err(error))
}

/// Runs `work` on every item in parallel, and passes the results to `take` on this thread, in the items' order. Only a few
/// results wait at a time. It stops at the first error of `work` or `take`, and returns it.
pub(crate) fn try_each_in_order<T: Send, R: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<R, E> + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut items = items.peekable();
    let first = items.next();
    let is_alone = threads() == 1 || items.peek().is_none();
    let mut items = first.into_iter().chain(items);
    if is_alone {
        return items.try_for_each(|item| take(work(item)?));
    }
    // Each item has a channel for its result, and those channels are queued in the items' order.
    let (order, results) = sync_channel(2 * threads());
    let queue = Mutex::new(Some((items, order)));
    let next = || {
        let mut queue = queue.lock().ok()?;
        let (mut items, order) = queue.take()?;
        let item = items.next()?;
        let (sender, receiver) = sync_channel(1);
        order.send(receiver).ok()?;
        *queue = Some((items, order));
        Some((item, sender))
    };
    thread::scope(|scope| {
        for _ in 0..threads() {
            scope.spawn(|| {
                while let Some((item, sender)) = next() {
                    // The result is not wanted after an error.
                    let _ = sender.send(work(item));
                }
            });
        }
        // A result is missing only after a panic, which the scope passes on.
        results.into_iter().map_while(|result| result.recv().ok()).try_for_each(|result| take(result?))
    })
}

/// Work that runs on a thread of its own, unless threads are limited to one. Dropping it waits for it.
#[cfg(feature = "history")]
pub(crate) struct Task<T> {
    running: Option<thread::JoinHandle<T>>,
    result: Option<T>,
}

#[cfg(feature = "history")]
impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Self {
        match threads() {
            1 => Self::done(work()),
            _ => Self { running: Some(thread::spawn(work)), result: None },
        }
    }

    /// Returns a task that has this result already.
    pub fn done(result: T) -> Self {
        Self { running: None, result: Some(result) }
    }

    /// Waits for the work, and returns its result.
    pub fn join(mut self) -> T {
        match self.running.take() {
            Some(running) => running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => self.result.take().expect("a task that has no thread has its result"),
        }
    }
}

#[cfg(feature = "history")]
impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            let _ = running.join();
        }
    }
}

/// Splits a range into pieces of length `step`, for work that is too light to hand out one item at a time.
pub(crate) fn pieces(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    range.clone().step_by(step as usize).map(move |start| start..range.end.min(start + step))
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

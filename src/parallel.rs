//! Spreading work over the cores.
//!
//! These are scoped threads and not a shared pool, because the work runs under the write lock: a pool whose
//! threads are the caller's, all waiting to append, would never get to it.

use std::{
    collections::HashMap,
    num::NonZero,
    ops::Range,
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

static MAX_THREADS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Limits how many threads any one piece of work in this process is spread over. By default it is one a core.
///
/// With 1, and with no [idle thread](crate::log::Env::idle), a log's file operations come in the same order each time.
pub fn limit_threads(most: NonZero<usize>) {
    MAX_THREADS.store(most.get(), Relaxed);
}

pub(crate) fn threads() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    MAX_THREADS.load(Relaxed).min(*CORES)
}

/// Does `work` on every item, and returns the error of the earliest that fails.
/// A thread is started only while items are waiting, so a single item costs nothing extra.
pub(crate) fn try_each<T: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new((items.enumerate().peekable(), None::<(usize, E)>));
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    // Items go out in order, so all those before a failed one are under way and will be heard.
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

/// As [`try_each`], but each result is then given to `take`, one at a time and in the items' order.
pub(crate) fn try_each_in_order<T: Send, R: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<R, E> + Sync,
    take: impl FnMut(R) -> Result<(), E> + Send,
) -> Result<(), E> {
    let line = Mutex::new((0, HashMap::new(), take));
    try_each(items.enumerate(), |(n, item)| {
        let result = work(item)?;
        let (next, waiting, take) = &mut *line.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.insert(n, result);
        while let Some(result) = waiting.remove(next) {
            take(result)?;
            *next += 1;
        }
        Ok(())
    })
}

/// A range in pieces of `step`, for work that is too light to hand out one at a time.
pub(crate) fn pieces(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    range.clone().step_by(step as usize).map(move |start| start..range.end.min(start + step))
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

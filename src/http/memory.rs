//! Keeping a server within its memory budget, by stopping reads while its resident memory is high and rising.
//!
//! A read's memory depends on the run that it walks, which is not known before. So it is measured and not reserved.

use std::{
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use axum::http::StatusCode;

use super::problem::Problem;
use crate::parallel::locked;

/// The percentage of the budget from which reads are stopped. The rest is for what they allocate before they notice.
const HIGH_PERCENT: u64 = 55;
/// The percentage of the budget from which the last read is stopped too. It must outlast the others' ending, or none finishes.
const LAST_PERCENT: u64 = 85;
/// The growth above that mark for which one more read is stopped. Freed memory is reused before it is returned to the
/// system, so only growth shows that there is still too little.
const GROWTH_BYTES: u64 = 2 << 20;
const SAMPLE_EVERY: Duration = Duration::from_millis(10);
/// The age below which a read cannot have taken much memory.
const MIN_AGE: Duration = Duration::from_millis(50);

/// Returns the process's resident memory in bytes, or 0 if the system does not say.
pub(crate) fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

/// The reads in progress, and whether memory is short.
#[derive(Default)]
pub(crate) struct MemoryWatch {
    reads: Mutex<Vec<Weak<Read>>>,
    is_high: AtomicBool,
}

/// A read in progress, which may be stopped.
pub(crate) struct Read {
    token: String,
    began: Instant,
    /// The flag that stops the read, which is also set if its client leaves.
    pub is_stopped: Arc<AtomicBool>,
    /// Whether the read was the only long one, once it has been stopped for its memory.
    was_alone: OnceLock<bool>,
}

impl MemoryWatch {
    /// Returns a watch whose thread, if there is a budget, runs until the watch is dropped.
    pub fn start(budget: Option<u64>) -> Arc<Self> {
        let watch = Arc::<Self>::default();
        if let Some(budget) = budget {
            let idle = resident_bytes();
            let [high, last] = [HIGH_PERCENT, LAST_PERCENT].map(|percent| idle + budget * percent / 100);
            let watch = Arc::downgrade(&watch);
            thread::spawn(move || keep_watching(&watch, high, last));
        }
        watch
    }

    /// Registers a read. While memory is short, it fails with status 429 if the token has a long read in progress.
    pub fn begin(&self, token: &str) -> Result<Arc<Read>, Problem> {
        if self.is_high.load(Relaxed) && self.long_reads().iter().any(|read| read.token == token) {
            return Err(Problem::busy());
        }
        let read = Arc::new(Read::unwatched(token));
        let mut reads = locked(&self.reads);
        reads.retain(|read| read.strong_count() > 0);
        reads.push(Arc::downgrade(&read));
        Ok(read)
    }

    /// Returns the reads that have lasted long enough to matter, oldest first.
    fn long_reads(&self) -> Vec<Arc<Read>> {
        let reads = locked(&self.reads);
        reads.iter().filter_map(Weak::upgrade).filter(|read| read.began.elapsed() >= MIN_AGE).collect()
    }

    /// Stops the newest long read of the token that has the most, so that the oldest can finish.
    fn stop_one(&self, even_the_last: bool) {
        let reads = self.long_reads();
        let running: Vec<_> = reads.iter().filter(|read| read.was_alone.get().is_none()).collect();
        let of_same_token = |read: &Read| running.iter().filter(|other| other.token == read.token).count();
        if let Some(read) = running.iter().max_by_key(|read| of_same_token(read))
            && (running.len() > 1 || even_the_last)
        {
            let _ = read.was_alone.set(reads.len() == 1);
            read.is_stopped.store(true, Relaxed);
        }
    }
}

fn keep_watching(watch: &Weak<MemoryWatch>, high: u64, last: u64) {
    let mut peak = high;
    while let Some(watch) = watch.upgrade() {
        let has_reads = locked(&watch.reads).iter().any(|read| read.strong_count() > 0);
        let resident = if has_reads { resident_bytes() } else { 0 };
        watch.is_high.store(resident > high, Relaxed);
        if resident > peak + GROWTH_BYTES {
            watch.stop_one(resident > last);
            peak = resident;
        }
        peak = peak.min(resident).max(high);
        drop(watch);
        thread::sleep(SAMPLE_EVERY);
    }
}

impl Read {
    /// Returns a read that only its client's leaving stops.
    pub fn unwatched(token: &str) -> Self {
        Self {
            token: token.into(),
            began: Instant::now(),
            is_stopped: Arc::default(),
            was_alone: OnceLock::new(),
        }
    }

    /// Returns what to tell the client if the read was stopped for its memory.
    pub fn shortage(&self) -> Option<Problem> {
        self.was_alone.get().map(|&was_alone| match was_alone {
            true => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server has too little memory for this; ask for less, or run it on the log's folder",
            ),
            false => Problem::busy(),
        })
    }
}

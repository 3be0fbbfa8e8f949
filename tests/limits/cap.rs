//! An allocator that refuses to go past a cap, which ends the test run.
#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

fn may_grow(bytes: usize) -> bool {
    let in_use = IN_USE.fetch_add(bytes, Relaxed) + bytes;
    PEAK.fetch_max(in_use, Relaxed);
    in_use <= CAP.load(Relaxed)
}

// SAFETY: it passes each call on to the system's allocator, or fails it, which the contract allows.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        if may_grow(layout.size()) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        if may_grow(size) { unsafe { System.realloc(pointer, layout, size) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `test` one below a limit, at it and one above, with no more than so many MiB for it and its input.
/// It is told the amount, and whether that is within the limit.
pub fn around(limit: usize, mebibytes: usize, test: impl Fn(usize, bool)) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    PEAK.store(0, Relaxed);
    CAP.store(IN_USE.load(Relaxed) + (mebibytes << 20), Relaxed);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        (limit - 1..=limit + 1).for_each(|amount| test(amount, amount <= limit));
    }));
    CAP.store(usize::MAX, Relaxed);
    println!("around {limit}: {} MiB of {mebibytes}", PEAK.load(Relaxed) >> 20);
    outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure));
}

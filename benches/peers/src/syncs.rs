//! Counting this program's syncs. The functions here take the place of the C library's, for Stepseal and its peers alike.

use std::{
    ffi::c_int,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

static SYNCS: AtomicU64 = AtomicU64::new(0);

/// Returns the result of `work`, and the number of syncs that any thread made meanwhile.
pub fn counted<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let before = SYNCS.load(Relaxed);
    let result = work();
    (result, (SYNCS.load(Relaxed) - before) as f64)
}

#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    SYNCS.fetch_add(1, Relaxed);
    // SAFETY: the system call takes no pointer.
    unsafe { libc::syscall(libc::SYS_fsync, file) as c_int }
}

#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    SYNCS.fetch_add(1, Relaxed);
    // SAFETY: the system call takes no pointer.
    unsafe { libc::syscall(libc::SYS_fdatasync, file) as c_int }
}

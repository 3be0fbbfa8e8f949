//! Reporting how far a long job has come.

/// A callback that reports progress as the number of nodes done and the total. It may be called from any thread.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

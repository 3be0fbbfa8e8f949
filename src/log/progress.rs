//! Reporting how far a long job has come.

/// Told how many nodes are done, and of how many, from any thread.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

//! What compaction reports.

use serde::Serialize;

use crate::log::read::usage::TierUsage;

/// The result of compacting a log: the totals of the new cold files, and the number of nodes left in hot segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The totals of the new cold files.
    #[serde(flatten)]
    pub cold: TierUsage,
    /// The number of nodes that are still in hot segments.
    pub left_hot: u64,
    /// The cold files that were merged.
    pub merged: Merged,
}

/// How many small cold files were joined, and into how many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The number of files that merges replaced.
    pub from: u64,
    /// The number of files that took their place.
    pub into: u64,
    /// Why some merges that were due were not made.
    pub hindered_by: Option<Hindrance>,
}

/// A reason why small segments stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hindrance {
    /// The archive is of format 1, which has no merged segments.
    OldArchive,
    /// The archive's bucket locks its objects, so a merge would only add to them.
    LockedBucket,
    /// The credentials may not delete the archive's objects.
    MayNotDelete,
    /// The disk has no room for the merged file.
    FullDisk,
}

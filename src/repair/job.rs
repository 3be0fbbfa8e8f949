//! What one repair works with, and what it reports.

use std::{path::PathBuf, sync::Arc};

use super::{lost::LostSetting, source::RepairSource};
use crate::{
    audit::Audit,
    error::Result,
    log::{Progress, Role, folder::Folder},
    segment::cold::Cold,
    verify::VerifierKey,
};

/// The result of repairing a log: which files were replaced, what could not be recovered, and the final audit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// The files that were rewritten.
    pub mended: Vec<PathBuf>,
    /// The paths in `set-aside` at which the replaced files are kept.
    pub set_aside: Vec<PathBuf>,
    /// Whether the index was rebuilt.
    pub reindexed: bool,
    /// The number of sealed nodes that were added from a newer copy.
    pub caught_up: u64,
    /// The settings that could not be recovered from a damaged `log.json`.
    pub lost_settings: Vec<LostSetting>,
    /// The audit of the repaired log, or the error that could not be repaired.
    pub verdict: Result<Audit>,
}

/// A callback that checks an evicted segment's archived object against the segment's local stub.
pub(crate) type CheckEvicted<'a> = &'a dyn Fn(&Cold) -> Result<()>;

pub(crate) struct Repair<'a> {
    pub folder: Arc<Folder>,
    pub role: Role,
    pub sources: &'a [Box<dyn RepairSource>],
    /// Whether to take the epochs that the first source has beyond the log's.
    pub catches_up: bool,
    pub keys: &'a [VerifierKey],
    /// A test of whether a key that the log has not used may sign the epochs taken from a source.
    pub is_trusted: &'a dyn Fn(&VerifierKey) -> bool,
    pub check_evicted: Option<CheckEvicted<'a>>,
    pub progress: Progress<'a>,
}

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

/// What repairing has done.
#[derive(Clone, Debug)]
pub struct Repaired {
    /// The files that were written anew.
    pub mended: Vec<PathBuf>,
    /// Where the damaged ones that they replace are now.
    pub set_aside: Vec<PathBuf>,
    /// Whether the index was built anew.
    pub reindexed: bool,
    /// How many sealed nodes a newer copy added.
    pub caught_up: u64,
    /// What was lost with a damaged `log.json`.
    pub lost_settings: Vec<LostSetting>,
    /// The audit that followed, or what could not be mended.
    pub verdict: Result<Audit>,
}

/// Checks an evicted segment's object against its stub.
pub(crate) type CheckEvicted<'a> = &'a dyn Fn(&Cold) -> Result<()>;

pub(crate) struct Repair<'a> {
    pub folder: Arc<Folder>,
    pub role: Role,
    pub sources: &'a [Box<dyn RepairSource>],
    /// Whether to take the epochs that the first source has beyond the log's.
    pub catches_up: bool,
    pub keys: &'a [VerifierKey],
    /// Whether a key that the log has not had may sign what is taken.
    pub is_trusted: &'a dyn Fn(&VerifierKey) -> bool,
    pub check_evicted: Option<CheckEvicted<'a>>,
    pub progress: Progress<'a>,
}

//! The kinds and runs of the records that say what a log must keep, and what it keeps out.

use super::{
    age::{Age, AgeOrOff},
    folder::Folder,
};
use crate::node::Header;

/// The kind of record that places a legal hold on the run in its `name`.
pub(crate) const HOLD: &str = "stepseal.hold";
/// The kind of record that ends the hold on the run in its `name`.
pub(crate) const RELEASE: &str = "stepseal.release";
/// The kind of record that sets the retention period to its `name`: an age, or `off`.
pub(crate) const RETENTION: &str = "stepseal.retention";
/// The kind of record that adds or replaces the masking rule in its `name`.
pub(crate) const MASK: &str = "stepseal.mask";
/// The kind of record that removes the masking rule in its `name`.
pub(crate) const UNMASK: &str = "stepseal.unmask";

impl Folder {
    pub fn hold_run(&self) -> String {
        format!("{}/hold", self.own_run)
    }

    pub fn retention_run(&self) -> String {
        format!("{}/retention", self.own_run)
    }

    pub fn mask_run(&self) -> String {
        format!("{}/mask", self.own_run)
    }

    /// Returns how the key starts of each erasure record that was made despite the retention period. Being in the
    /// header, that mark cannot be erased or withheld.
    pub fn despite_retention_prefix(&self) -> String {
        format!("{}/despite-retention/", self.own_run)
    }
}

/// Returns the retention period that a record of kind [`RETENTION`] sets, or `None` if it turns retention off.
pub(crate) fn retention_in(record: &Header<'_>) -> Option<Age> {
    record.name.as_deref()?.parse::<AgeOrOff>().ok()?.0
}

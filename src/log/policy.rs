//! The kinds and runs of the records that say what a log must keep, and what it keeps out.

use super::{
    age::{Age, AgeOrOff},
    folder::Folder,
};
use crate::node::Header;

/// The node kind of a record that places a legal hold. The record's `name` is the run that is held.
pub(crate) const HOLD: &str = "stepseal.hold";
/// The node kind of a record that ends a legal hold. The record's `name` is the run that is released.
pub(crate) const RELEASE: &str = "stepseal.release";
/// The node kind of a record that sets the retention period. The record's `name` is the new period: an age, or `off`.
pub(crate) const RETENTION: &str = "stepseal.retention";
/// The node kind of a record that a masking rule was added or replaced. The record's `name` is the rule's name.
pub(crate) const MASK: &str = "stepseal.mask";
/// The node kind of a record that a masking rule was removed. The record's `name` is the rule's name.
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

    /// Returns the key prefix that marks an erasure record as made despite the retention period. The key is in the
    /// header, so that mark cannot be erased or withheld.
    pub fn despite_retention_prefix(&self) -> String {
        format!("{}/despite-retention/", self.own_run)
    }
}

/// Returns the retention period that a record of kind [`RETENTION`] sets, or `None` if it turns retention off.
pub(crate) fn retention_in(record: &Header<'_>) -> Option<Age> {
    record.name.as_deref()?.parse::<AgeOrOff>().ok()?.0
}

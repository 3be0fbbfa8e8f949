//! The marker files that show that an erasure may be unfinished.
//!
//! An erasure record takes effect for readers as soon as it is in the log. The bytes are removed afterwards, and that
//! work can be interrupted at any point: a segment is *stale* until it carries every erasure record that touches it.

use super::folder::Folder;
use crate::{disk::absent_as_none, error::Result, node::erasure};

/// The name of the folder that has an empty marker file for each erasure that may be unfinished. A marker's name is a
/// log size that includes the erasure's record.
pub(crate) const ERASING: &str = "erasing";
/// The file in [`ERASING`] that lists the copies which the last attempt could not remove.
const LEFT: &str = "left";
const MAX_LEFT_BYTES: usize = 64 << 10;

impl Folder {
    pub fn erasure_run(&self) -> String {
        format!("{}{}", self.own_run, erasure::RUN_SUFFIX)
    }

    /// Writes a durable marker, so that the erasures among the first `size` nodes are checked again, even after a
    /// crash.
    pub fn begin_erasing(&self, size: u64) -> Result<()> {
        self.files.create_dirs(&self.path(ERASING))?;
        Ok(self.files.replace(&self.path(ERASING).join(size.to_string()), &[])?)
    }

    /// Returns the log size that each remaining erasure marker records. Erasures among that many nodes may be
    /// unfinished.
    pub fn erasing(&self) -> Result<Vec<u64>> {
        let names = absent_as_none(self.files.list(&self.path(ERASING)))?.unwrap_or_default();
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Returns whether any erasure is marked as possibly unfinished, or has left a note of copies that it could not
    /// remove.
    pub fn has_erasure_notes(&self) -> Result<bool> {
        let names = absent_as_none(self.files.list(&self.path(ERASING)))?.unwrap_or_default();
        Ok(names.iter().any(|name| !name.ends_with(".tmp")))
    }

    /// Returns the note that lists the copies of erased payloads that the last attempt could not remove, or `None` if
    /// there is no such note.
    pub fn unerased(&self) -> Result<Option<String>> {
        let text = absent_as_none(self.files.read(&self.path(ERASING).join(LEFT), MAX_LEFT_BYTES))?;
        Ok(text.map(|text| String::from_utf8_lossy(&text).into()))
    }

    pub fn note_unerased(&self, left: Option<&str>) -> Result<()> {
        let file = self.path(ERASING).join(LEFT);
        let Some(left) = left else { return Ok(self.files.remove(&file)?) };
        self.files.create_dirs(&self.path(ERASING))?;
        Ok(self.files.replace(&file, left.as_bytes())?)
    }

    pub(super) fn end_erasing(&self, size: u64) -> Result<()> {
        Ok(self.files.remove(&self.path(ERASING).join(size.to_string()))?)
    }
}

//! The objects that an erasure has replaced but cannot delete yet, because their bucket has locked them.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{
    disk::absent_as_none,
    error::Result,
    log::{FolderReader, config::to_json, erasure_markers::ERASING, folder::Folder},
    node::{Time, Value},
};

const FILE: &str = "locked";
const MAX_BYTES: usize = 64 << 20;

/// An object in an archive that still holds erased payloads, because Object Lock keeps it from being deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LockedCopy {
    /// The archive's URL.
    pub archive: String,
    /// The object's name in the archive.
    pub object: String,
    /// The nodes of the segment that the object holds.
    pub nodes: Range<u64>,
    /// The time at which the lock ends, or `None` if the object is under a legal hold of the bucket's.
    pub until: Option<Time>,
}

impl fmt::Display for LockedCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} is locked ", self.archive, self.object)?;
        match self.until {
            Some(until) => write!(f, "until {until:.0}"),
            None => f.write_str("by a legal hold of the bucket's"),
        }
    }
}

/// Returns the locked objects that earlier erasures had to leave. Archiving, pruning or erasing deletes each once its
/// lock has ended. It fails if the log's note of them cannot be read.
pub fn locked_copies(reader: &FolderReader) -> Result<Vec<LockedCopy>> {
    Ok(Debts::read(&reader.folder)?.copies)
}

/// The locked objects that the log's folder has a note of.
pub(super) struct Debts<'a> {
    folder: &'a Folder,
    pub copies: Vec<LockedCopy>,
}

impl<'a> Debts<'a> {
    /// Reads the note, leaving out archives that the log has forgotten. A damaged note counts as empty, since the next
    /// upload finds the objects again.
    pub fn read(folder: &'a Folder) -> Result<Self> {
        let json = absent_as_none(folder.files.read(&folder.path(ERASING).join(FILE), MAX_BYTES))?;
        let parse = |json: Vec<u8>| Value::from_json_bytes(&json).ok()?.decode().ok();
        let mut copies: Vec<LockedCopy> = json.and_then(parse).unwrap_or_default();
        if !copies.is_empty() {
            let config = folder.current_config()?;
            let urls: Vec<_> = config.archive.iter().map(|own| &own.url).chain(config.others()).collect();
            copies.retain(|copy| urls.contains(&&copy.archive));
        }
        Ok(Self { folder, copies })
    }

    /// Returns whether the lock on any of the objects has ended.
    pub fn any_is_due(&self) -> bool {
        self.copies.iter().any(|copy| copy.until.is_some() && !self.is_still_locked(copy))
    }

    /// Returns whether an object's lock has a date, and that is still to come.
    pub fn is_still_locked(&self, copy: &LockedCopy) -> bool {
        copy.until.is_some_and(|until| until > (self.folder.env.clock)())
    }

    pub fn store(&self) -> Result<()> {
        let files = &self.folder.files;
        let dir = self.folder.path(ERASING);
        if self.copies.is_empty() {
            return Ok(files.remove(&dir.join(FILE))?);
        }
        files.create_dirs(&dir)?;
        Ok(files.replace(&dir.join(FILE), &to_json(&self.copies)?)?)
    }
}

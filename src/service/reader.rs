//! The handle with which a Rust program reads a folder.

use std::ops::Deref;

#[cfg(feature = "history")]
use crate::history::{self, Change, Difference, RunDiff};
use crate::{
    error::{Error, Result},
    log::FolderReader,
    merkle::{Hash, Subtrees},
};

/// Reads a log as it was when the reader was opened or last refreshed. It takes no lock and needs no key.
///
/// It dereferences to a [`FolderReader`], which finds, reads and proves nodes. To pass it to a function that takes
/// one, bind it to a variable first: Rust does not dereference `&log.reader()?`.
pub struct Reader(pub(super) FolderReader);

#[cfg(feature = "history")]
impl Reader {
    /// Compares two runs step by step, as [`history::diff_runs`] does. It fails if either run does not exist.
    pub fn diff_runs(&self, before: &str, after: &str) -> Result<RunDiff> {
        history::diff_runs(self, before, after)
    }

    /// Returns how the two steps of a `Difference` differ in status, input and output, as [`history::changes_in`] does.
    /// It fails if either step cannot be read.
    pub fn changes_in(&self, difference: Difference) -> Result<Vec<Change>> {
        history::changes_in(self, difference)
    }
}

impl Deref for Reader {
    type Target = FolderReader;

    fn deref(&self) -> &FolderReader {
        &self.0
    }
}

impl AsRef<FolderReader> for Reader {
    fn as_ref(&self) -> &FolderReader {
        self
    }
}

impl Subtrees for Reader {
    type Error = Error;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash> {
        self.0.subtree(level, position)
    }
}

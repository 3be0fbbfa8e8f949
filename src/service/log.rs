//! The handle with which a Rust program names a log.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use super::{open_log::OpenLog, reader::Reader, state::Options, writer::Writer};
use crate::{
    archive::{ArchiveOptions, Archived, job, merge::merge_small},
    erasure::finish::{Scope, finish_closed},
    error::Result,
    log::{Compacted, Env, Location, Progress, Select, compact::Pace, room::with_room},
};

/// A log's folder, which need not exist yet. Nothing is read until a writer or a reader is asked for.
///
/// It dereferences to a [`Location`], which creates the log and changes its settings.
#[derive(Clone)]
#[must_use]
pub struct Log {
    location: Location,
    writers_compact: bool,
}

impl Log {
    /// Returns a handle for the log in the folder `dir`, without opening it. The signing key is looked for in
    /// `STEPSEAL_KEY_DIR`, or else in the user's data folder.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { location: Location::at(dir), writers_compact: true }
    }

    /// Returns a handle for the log in the nearest `.stepseal` folder from `start` upwards or, if there is none, for a
    /// `.stepseal` folder in `start`.
    pub fn nearest(start: &Path) -> Self {
        Self { location: Location::nearest(start), writers_compact: true }
    }

    /// Returns this handle with `key_dir` as the folder for the signing key. That folder must be outside the log's.
    pub fn with_key_dir(self, key_dir: impl Into<PathBuf>) -> Self {
        Self { location: self.location.with_key_dir(key_dir), ..self }
    }

    /// Returns this handle with the disk, clock and source of randomness in `env`, such as simulated ones for a test.
    pub fn with_env(self, env: Env) -> Self {
        Self { location: self.location.with_env(env), ..self }
    }

    /// Returns this handle with automatic compaction turned off for its writers, whatever the log's setting.
    pub fn without_compaction(self) -> Self {
        Self { writers_compact: false, ..self }
    }

    /// Opens the log for appending, after recovering from any crash. It fails if there is no log, without the signing
    /// key, and in a copy or a replica.
    pub fn writer(&self) -> Result<Writer> {
        Writer::open(OpenLog::new(self, self.options()))
    }

    /// Opens the log for reading and proving. It needs no key, and fails if there is no log.
    pub fn reader(&self) -> Result<Reader> {
        self.location.reader().map(Reader)
    }

    /// Compacts segments, uploads them to the archive and merges the small ones. No object is ever overwritten, and each is read back and
    /// checked against the signed tree. It can be stopped at any point and run again.
    ///
    /// It fails in a copy, and if another folder has claimed the archive. It also finishes any unfinished erasure,
    /// except for the [copies that a bucket has locked](crate::erasure::locked_copies).
    pub fn archive(&self, options: &ArchiveOptions<'_>) -> Result<Archived> {
        with_room(self, |location| {
            let uploaded =
                job::run(location, options, &|| OpenLog::new(self, self.options()).anchor_latest())?;
            if let Some(closed) = uploaded.unfinished_erasure {
                finish_closed(closed, Scope::AllDue)?;
            }
            Ok(uploaded.done)
        })
    }

    /// Compacts the selected segments and merges the small ones, after waiting for any other handle that is compacting or
    /// archiving. Segments that are archived are merged in the archive too.
    ///
    /// It fails if a file cannot be read or written, an encrypted log's secret is missing, or `select` names an epoch
    /// that does not exist. A damaged segment stays as it is: the others are compacted, and then the damage is returned
    /// as the error.
    pub fn compact(&self, select: Select, progress: Progress<'_>) -> Result<Compacted> {
        with_room(self, |location| {
            let mut closed = location.lock_segments(select)?;
            let compacted = closed.compact(select, Pace::Full(progress))?;
            Ok(Compacted { merged: merge_small(&mut closed, select)?, ..compacted })
        })
    }

    pub(crate) fn options(&self) -> Options {
        Options { compacts: self.writers_compact.into(), ..Options::default() }
    }
}

impl Deref for Log {
    type Target = Location;

    fn deref(&self) -> &Location {
        &self.location
    }
}

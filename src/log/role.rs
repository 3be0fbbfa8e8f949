//! Whether a folder is its log's primary, a copy of it, or a replica.
//!
//! A backup, a restored log and a replica are each marked in `log.json`. A copy made by other means is told apart from
//! the primary by the identity of its folder, which the key folder records.

use std::{
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::{Deserialize, Serialize};

use super::{
    config::Config,
    folder::Folder,
    identity::{CopyMark, FolderId, PrimaryRecord, StoredPath},
    key_folder::KeyFolder,
};
use crate::{
    disk::files::unless_hidden,
    error::{Error, FolderError, Result, RoleError},
};

/// The number of paths to the primary that are remembered. Each container may see the folder at a different path.
const MAX_PLACES: usize = 8;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A folder's role for its log, which decides what may be done in the folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The one folder that appends, signs, erases, and writes to the log's archive.
    #[default]
    Primary,
    /// A backup, a restored log, a copied folder, or a primary that was replaced. It can be read, proven, audited,
    /// compacted and repaired, and it changes nothing outside its own folder.
    Copy,
    /// A copy that is kept up to date by pulling from another log. It may have an archive of its own.
    Replica,
}

impl Role {
    /// Returns the role's name: `primary`, `copy` or `replica`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Copy => "copy",
            Self::Replica => "replica",
        }
    }
}

/// A folder's role, with the reason for it.
pub(crate) enum Standing {
    /// The folder is the primary, and the key folder records it as such.
    Recorded,
    /// The folder is presumed to be the primary, because the key folder names no folder, or one that cannot be found.
    /// The log may have been moved here.
    Presumed,
    /// The folder is a copy, for the given reason.
    Copy(String),
    Replica,
}

impl Standing {
    pub fn role(&self) -> Role {
        match self {
            Self::Recorded | Self::Presumed => Role::Primary,
            Self::Copy(_) => Role::Copy,
            Self::Replica => Role::Replica,
        }
    }
}

impl Folder {
    pub fn id(&self) -> Result<FolderId> {
        Ok(self.files.identify(&self.dir)?.into())
    }

    /// Returns the folder's path, with symbolic links resolved.
    pub fn place(&self) -> StoredPath {
        let path = self.dir.canonicalize().unwrap_or_else(|_| self.dir.clone());
        StoredPath(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    /// Returns the folder's role under its current settings.
    pub fn role(&self) -> Result<Role> {
        Ok(self.standing(&self.current_config()?)?.role())
    }

    /// Returns the folder's role under `config`, with the reason for it.
    pub fn standing(&self, config: &Config) -> Result<Standing> {
        if config.replica.is_some() {
            return Ok(Standing::Replica);
        }
        if let Some(mark) = config.copy_mark() {
            return Ok(Standing::Copy(mark.to_string()));
        }
        let Some(record) = self.primary_record()? else { return Ok(Standing::Presumed) };
        if let Some(original) = self.find_other(record.folder, &record.places)? {
            return Ok(Standing::Copy(format!("its original is at {}", original.display())));
        }
        Ok(if record.folder == self.id()? {
            Standing::Recorded
        } else if record.term > config.term_number() {
            Standing::Copy(CopyMark::Replaced.to_string())
        } else {
            Standing::Presumed
        })
    }

    /// Returns whether the folder was the primary of a log with a standby store, until another took over.
    pub fn was_taken_over(&self, config: &Config) -> Result<bool> {
        let replaced = CopyMark::Replaced.to_string();
        Ok(config.standby.is_some()
            && matches!(self.standing(config)?, Standing::Copy(why) if why == replaced))
    }

    /// Returns the key folder's record of the primary, if there is a record that this user may read.
    pub fn primary_record(&self) -> Result<Option<PrimaryRecord>> {
        self.keys.as_ref().map_or(Ok(None), KeyFolder::primary)
    }

    /// Looks for the log's primary at each of `places`. Returns the first path to a different folder that has the
    /// identity `folder`, holds this log, and is not marked as a copy.
    ///
    /// A mounted snapshot of a file system keeps every identity, so devices are compared too.
    pub fn find_other(&self, folder: FolderId, places: &[StoredPath]) -> Result<Option<PathBuf>> {
        let own = self.files.identify(&self.dir)?;
        for path in places.iter().map(StoredPath::path) {
            let found = unless_hidden(self.files.identify(&path))?;
            if found.is_some_and(|found| found != own && FolderId::from(found) == folder)
                && self.is_unmarked(&path)?
            {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn is_unmarked(&self, dir: &Path) -> Result<bool> {
        match Config::read(&self.files, dir) {
            Ok(other) => Ok(other.id == self.config.id && other.copy_mark().is_none()),
            Err(Error::Folder(FolderError::NoLog(_)) | Error::Folder(FolderError::Unfinished(_))) => {
                Ok(false)
            }
            Err(Error::Disk(error)) if error.cause.kind() != ErrorKind::PermissionDenied => {
                Err(Error::Disk(error))
            }
            // A primary whose settings cannot be read is still the primary.
            Err(_) => Ok(true),
        }
    }

    /// Returns a record that names this folder as the primary. If the `old` record names the same folder, its paths are
    /// kept.
    pub fn record_as_primary(&self, old: Option<&PrimaryRecord>, term: u64) -> Result<PrimaryRecord> {
        let folder = self.id()?;
        let here = self.place();
        let mut places = old.filter(|old| old.folder == folder).map_or(Vec::new(), |old| old.places.clone());
        if !places.contains(&here) {
            places.insert(0, here);
            places.truncate(MAX_PLACES);
        }
        Ok(PrimaryRecord { term: term.max(old.map_or(0, |old| old.term)), folder, places })
    }

    /// Records this folder as the primary, if the key folder has the log's key and names no primary yet.
    pub fn record_if_unrecorded(&self) -> Result<()> {
        let Some(keys) = &self.keys else { return Ok(()) };
        if keys.primary()?.is_none() && keys.has(&self.epochs()?.last.key)? {
            let _lock = keys.lock()?;
            if keys.primary()?.is_none() {
                keys.set_primary(&self.record_as_primary(None, self.config.term_number())?)?;
            }
        }
        Ok(())
    }

    /// Adds this folder's current path to the key folder's record, if this folder is the primary and has been renamed.
    /// Until then, a copy of the folder would be mistaken for a log that was moved.
    pub fn record_place(&self) -> Result<()> {
        let Some((keys, record)) = self.keys.as_ref().zip(self.primary_record()?) else { return Ok(()) };
        if !record.places.contains(&self.place())
            && matches!(self.standing(&self.config)?, Standing::Recorded)
        {
            let _lock = keys.lock()?;
            if keys.primary()?.as_ref() == Some(&record) {
                keys.set_primary(&self.record_as_primary(Some(&record), record.term)?)?;
            }
        }
        Ok(())
    }

    /// Fails if the key folder names another folder as the primary. An operation that only reads must not take over
    /// from that folder, even while that folder cannot be found.
    pub fn check_no_other_primary(&self) -> Result<()> {
        match self.primary_record()? {
            Some(record) if !self.check_primary()? => {
                let place = record.places.first().map(StoredPath::path).unwrap_or_default();
                Err(RoleError::WrittenElsewhere(place).into())
            }
            _ => Ok(()),
        }
    }

    /// Checks that the folder is the primary, and returns whether the key folder records it as such. It fails if the
    /// folder is a copy or a replica.
    pub fn check_primary(&self) -> Result<bool> {
        self.check_primary_under(&self.current_config()?)
    }

    /// Does what [`Self::check_primary`] does, with settings that the caller has just read.
    pub fn check_primary_under(&self, config: &Config) -> Result<bool> {
        match self.standing(config)? {
            Standing::Recorded => Ok(true),
            Standing::Presumed => Ok(false),
            Standing::Copy(reason) => Err(self.refusal_as_copy(reason)),
            Standing::Replica => Err(RoleError::Replica(self.dir.clone()).into()),
        }
    }

    /// Returns the folder's role. It fails if the folder is a copy.
    pub fn check_not_copy(&self) -> Result<Role> {
        match self.standing(&self.current_config()?)? {
            Standing::Copy(reason) => Err(self.refusal_as_copy(reason)),
            standing => Ok(standing.role()),
        }
    }

    /// Returns the error for attempting, in this copy, what only the primary may do.
    pub fn refusal_as_copy(&self, reason: String) -> Error {
        Error::Role(RoleError::Copy { dir: self.dir.clone(), reason })
    }

    /// Marks the folder as a primary that another has replaced. Its running writers stop at their next commit.
    pub fn demote(&self) -> Result<()> {
        self.change_config(|config| config.copy = Some(CopyMark::Replaced))
    }
}

/// A folder that was found to be its log's primary. Appending and signing both require this type.
#[derive(Clone)]
pub(crate) struct Primary {
    folder: Arc<Folder>,
    keys: KeyFolder,
}

impl Primary {
    /// Wraps a folder that is the primary. It fails if the folder is a copy or a replica, or has no key folder.
    pub fn of(folder: Arc<Folder>) -> Result<Self> {
        folder.check_primary()?;
        Ok(Self { keys: folder.keys()?.clone(), folder })
    }

    pub fn folder(&self) -> &Arc<Folder> {
        &self.folder
    }

    pub fn keys(&self) -> &KeyFolder {
        &self.keys
    }

    /// Records this folder, at its current path, as the primary. The caller must hold the key folder's lock.
    pub fn record(&self) -> Result<()> {
        let old = self.keys.primary()?;
        let new = self.folder.record_as_primary(old.as_ref(), self.folder.current_config()?.term_number())?;
        if old.as_ref() == Some(&new) { Ok(()) } else { self.keys.set_primary(&new) }
    }
}

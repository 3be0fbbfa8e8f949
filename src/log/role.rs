//! Whether a folder is its log's primary, a copy of it, or a replica.
//!
//! `backup`, `restore` and `clone` mark what they make in `log.json`. A copy that other means have made is told from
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

/// How many of the paths that have led to the primary are remembered. Each container may have its own.
const MAX_PLACES: usize = 8;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// What a folder is to its log, which decides what may be done in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The one folder that appends, signs, erases, and writes to the log's archive.
    #[default]
    Primary,
    /// A backup, a restored log, a copied folder, or a primary that was replaced. It is read, proven, audited,
    /// compacted and repaired, and changes nothing outside itself.
    Copy,
    /// A copy that `pull` keeps up to date, and that may have an archive of its own.
    Replica,
}

impl Role {
    /// The role's name: `primary`, `copy` or `replica`.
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
    /// The key folder names this folder.
    Recorded,
    /// The key folder names no folder, or one that is out of sight. The log may have been moved here.
    Presumed,
    /// It is a copy, for this reason.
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

    /// The folder's path, without symbolic links.
    pub fn place(&self) -> StoredPath {
        let path = self.dir.canonicalize().unwrap_or_else(|_| self.dir.clone());
        StoredPath(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    /// The folder's role as it is now.
    pub fn role(&self) -> Result<Role> {
        Ok(self.standing(&self.current_config()?)?.role())
    }

    /// The folder's role under these settings.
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

    /// The key folder's record of the primary, if there is one that this user may read.
    pub fn primary_record(&self) -> Result<Option<PrimaryRecord>> {
        self.keys.as_ref().map_or(Ok(None), KeyFolder::primary)
    }

    /// The first of these places that holds the folder with this identity, if that is not this one and is still an
    /// unmarked folder of this log.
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

    /// The record that names this folder as the primary. It keeps what the `old` one knows of the same folder.
    pub fn record_as_primary(&self, old: Option<&PrimaryRecord>, term: u64) -> Result<PrimaryRecord> {
        let (folder, here) = (self.id()?, self.place());
        let mut places = old.filter(|old| old.folder == folder).map_or(Vec::new(), |old| old.places.clone());
        if !places.contains(&here) {
            places.insert(0, here);
            places.truncate(MAX_PLACES);
        }
        Ok(PrimaryRecord { term: term.max(old.map_or(0, |old| old.term)), folder, places })
    }

    /// Has the key folder name this folder, if it has the log's key and names no folder yet.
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

    /// Tells the key folder where its primary now is, if that is this folder and has been renamed. Until then, a copy of
    /// it would be taken for a log that was moved.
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

    /// Fails if the key folder names another folder as the primary. A command that only reads must not take over from
    /// that one, even while it is out of sight.
    pub fn check_no_other_primary(&self) -> Result<()> {
        match self.primary_record()? {
            Some(record) if !self.check_primary()? => {
                let place = record.places.first().map(StoredPath::path).unwrap_or_default();
                Err(RoleError::WrittenElsewhere(place).into())
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the folder is the primary. Then it says whether the key folder names it as that.
    pub fn check_primary(&self) -> Result<bool> {
        match self.standing(&self.current_config()?)? {
            Standing::Recorded => Ok(true),
            Standing::Presumed => Ok(false),
            Standing::Copy(reason) => Err(self.refusal_as_copy(reason)),
            Standing::Replica => Err(RoleError::Replica(self.dir.clone()).into()),
        }
    }

    /// Fails if the folder is a copy. Otherwise it returns its role.
    pub fn check_not_copy(&self) -> Result<Role> {
        match self.standing(&self.current_config()?)? {
            Standing::Copy(reason) => Err(self.refusal_as_copy(reason)),
            standing => Ok(standing.role()),
        }
    }

    /// The error for doing in this copy what only the primary may.
    pub fn refusal_as_copy(&self, reason: String) -> Error {
        Error::Role(RoleError::Copy { dir: self.dir.clone(), reason })
    }

    /// Marks the folder as a primary that another has replaced. Its running writers stop at their next commit.
    pub fn demote(&self) -> Result<()> {
        self.change_config(|config| config.copy = Some(CopyMark::Replaced))
    }
}

/// A folder that was found to be its log's primary. Nothing is appended or signed without one.
#[derive(Clone)]
pub(crate) struct Primary {
    folder: Arc<Folder>,
    keys: KeyFolder,
}

impl Primary {
    /// Fails if the folder is a copy or a replica.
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

    /// Has the key folder name this folder, at its present path. The caller holds the key folder's lock.
    pub fn record(&self) -> Result<()> {
        let old = self.keys.primary()?;
        let new = self.folder.record_as_primary(old.as_ref(), self.folder.current_config()?.term_number())?;
        if old.as_ref() == Some(&new) { Ok(()) } else { self.keys.set_primary(&new) }
    }
}

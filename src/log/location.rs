//! Where a log is, and opening it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    compact::{ClosedSegments, Pace, Select, compact_due},
    config::{MigrationSource, Settings},
    create,
    env::Env,
    epoch::extent::Extent,
    folder::{self, Folder},
    key_folder::KeyFolder,
    layout::{DEFAULT_FOLDER, LOCK_COMPACT},
    progress::Progress,
    read::{reader::FolderReader, usage::TierUsage},
    role::{Primary, Role},
    write::writer::FolderWriter,
};
use crate::{
    disk::{Files, interface::Access},
    error::{Error, FolderError, KeyError, LookupError, Result},
    merkle::size::TreeSize,
    segment::{Cipher, Secrecy, SecretCheck, log_id::LogId},
    verify::{Checkpoint, VerifierKey},
};

/// The paths of a log and its key folder. The log need not exist yet, and no file is kept open. A [`Log`](crate::Log)
/// dereferences to this type.
#[derive(Clone)]
#[must_use]
pub struct Location {
    pub(crate) dir: PathBuf,
    key_dir: Option<PathBuf>,
    pub(crate) env: Env,
}

impl Location {
    /// Returns the location of the log in `dir`. Its key folder is `STEPSEAL_KEY_DIR`, or else is in the user's data
    /// folder.
    pub(crate) fn at(dir: impl Into<PathBuf>) -> Self {
        let from_env = std::env::var_os("STEPSEAL_KEY_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let key_dir = from_env.or_else(|| Some(dirs::data_dir()?.join("stepseal/keys")));
        Self { dir: dir.into(), key_dir, env: Env::default() }
    }

    /// Returns the location of the nearest `.stepseal` folder from `start` upwards, or else of a new one in `start`.
    pub(crate) fn nearest(start: &Path) -> Self {
        let found = start.ancestors().map(|dir| dir.join(DEFAULT_FOLDER)).find(|dir| dir.is_dir());
        Self::at(found.unwrap_or_else(|| start.join(DEFAULT_FOLDER)))
    }

    /// Sets the key folder, which must be outside the log's folder.
    pub(crate) fn with_key_dir(self, key_dir: impl Into<PathBuf>) -> Self {
        Self { key_dir: Some(key_dir.into()), ..self }
    }

    /// Sets the disk, clock and source of randomness.
    pub(crate) fn with_env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Returns the disk, clock and source of randomness that this handle uses.
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Returns the location of a log in another folder, with the same key folder and environment.
    pub(crate) fn beside(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.clone() }
    }

    /// Returns the path of the log's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Returns the current verifier key, as the log's own files state it. A verifier should get the key from a source
    /// that it trusts instead. It fails if the log cannot be opened.
    pub fn key(&self) -> Result<VerifierKey> {
        Ok(self.folder()?.epochs()?.last.key)
    }

    /// Returns the path at which the log's current signing key belongs. It fails if the log cannot be opened, or no key
    /// folder is known.
    pub fn key_file(&self) -> Result<PathBuf> {
        Ok(self.key_folder()?.key_path(&self.key()?))
    }

    /// Returns the path at which the secret that encrypts payloads belongs, or `None` if the log is not encrypted. It
    /// fails if the log cannot be opened, or is encrypted and no key folder is known.
    pub fn secret_file(&self) -> Result<Option<PathBuf>> {
        let folder = self.folder()?;
        folder.secrecy.is_encrypted().then(|| Ok(folder.keys()?.secret_path())).transpose()
    }

    /// Creates a new, empty log and its signing key.
    ///
    /// It fails if the settings are invalid, the folder holds a log or other files, the key folder is unknown or inside
    /// the log's folder, or a file cannot be written.
    pub fn create(&self, settings: &Settings) -> Result<()> {
        create::create(&self.dir, self.outside_key_dir()?, &self.env, settings, None)
    }

    /// Creates a log with the default settings unless one exists, and returns whether it created one. It fails if the
    /// log can be neither opened nor created.
    pub fn create_if_missing(&self) -> Result<bool> {
        self.create_unless_there(&Settings::default())
    }

    /// Creates a log with these settings unless one exists, and returns whether it created one.
    ///
    /// It fails if the log can be neither opened nor created, or if the existing log lacks the origin, encryption or
    /// reproducibility that `settings` asks for.
    pub fn create_unless_there(&self, settings: &Settings) -> Result<bool> {
        match self.folder() {
            Err(Error::Folder(FolderError::NoLog(_))) => match self.create(settings) {
                Err(Error::Folder(FolderError::Exists(_))) => self.create_unless_there(settings),
                created => created.map(|()| true),
            },
            found => settings.check_met_by(&found?.config).map(|()| false),
        }
    }

    /// Opens the log for appending, after recovering from any crash. It fails if the signing key is missing, or the
    /// folder is a copy or a replica.
    pub(crate) fn writer(&self) -> Result<FolderWriter> {
        FolderWriter::open(&Primary::of(self.folder()?)?)
    }

    /// Opens the log for reading and proving.
    pub(crate) fn reader(&self) -> Result<FolderReader> {
        let folder = self.folder()?;
        // A reader needs no key folder, and may be unable to write there.
        let _ = folder.record_place();
        FolderReader::open(folder)
    }

    /// Returns the latest checkpoint, after sealing the log if that checkpoint covers fewer than `size` nodes. Only the
    /// sealing needs the signing key.
    pub fn checkpoint_covering(&self, reader: &FolderReader, size: TreeSize) -> Result<Checkpoint> {
        let latest = reader.latest_epoch().checkpoint;
        if latest.size() >= size { Ok(latest) } else { Ok(self.writer()?.close()?.checkpoint) }
    }

    /// Returns the checkpoint for exactly `size` nodes. If no epoch ended there, a checkpoint is signed now, which
    /// needs the signing key. It fails if the log has fewer nodes.
    pub fn checkpoint_of_size(&self, reader: &FolderReader, size: TreeSize) -> Result<Checkpoint> {
        match reader.epoch_of_size(size)? {
            Some(epoch) => Ok(epoch.checkpoint),
            None if size > reader.size() => {
                Err(LookupError::BeyondEnd { asked: size, size: reader.size() }.into())
            }
            None => self.writer()?.sign_size(size),
        }
    }

    /// Opens a writer for a migration into this log, which is created unless an interrupted migration left it. No other
    /// handle opens the log until `migrating_from` is removed from its settings.
    pub(crate) fn migration_writer(
        &self,
        settings: &Settings,
        from: MigrationSource,
    ) -> Result<FolderWriter> {
        match create::create(&self.dir, self.outside_key_dir()?, &self.env, settings, Some(from)) {
            Ok(()) | Err(Error::Folder(FolderError::Exists(_))) => {}
            Err(error) => return Err(error),
        }
        let folder = self.unlocked(Folder::open(&self.dir, &self.env)?)?;
        match folder.config.migrating_from {
            Some(begun) if begun.log == from.log => begun.check_same_erasures(from, &self.dir)?,
            _ => return Err(FolderError::Exists(self.dir.clone()).into()),
        }
        settings.check_met_by(&folder.config)?;
        FolderWriter::open(&Primary::of(folder)?)
    }

    pub(crate) fn folder(&self) -> Result<Arc<Folder>> {
        match Folder::open(&self.dir, &self.env)? {
            folder if folder.config.migrating_from.is_some() => {
                Err(FolderError::Unfinished(self.dir.clone()).into())
            }
            folder => self.unlocked(folder),
        }
    }

    /// Attaches the key folder to `folder`, and loads the payload secret if the log is encrypted and the key folder has
    /// the secret.
    pub(crate) fn unlocked(&self, mut folder: Folder) -> Result<Arc<Folder>> {
        folder.secrecy = self.secrecy(folder.config.id, folder.config.encryption)?.0;
        folder.keys = self.key_dir.as_ref().map(|dir| KeyFolder::new(&folder.files, dir, folder.config.id));
        Ok(folder.into())
    }

    /// Returns a log's encryption state, with a cipher if its secret is in the key folder, and the path at which the
    /// secret belongs.
    pub(crate) fn secrecy(&self, log: LogId, check: Option<SecretCheck>) -> Result<(Secrecy, PathBuf)> {
        let keys = KeyFolder::new(
            &Files(self.env.disk.clone()),
            self.key_dir.as_deref().unwrap_or("".as_ref()),
            log,
        );
        let secret = check
            .filter(|_| self.key_dir.is_some())
            .map(|check| keys.payload_secret(check))
            .transpose()?
            .flatten();
        let cipher = secret.map(|secret| Cipher { secret, random: self.env.random.clone() }.into());
        Ok((Secrecy { check, cipher }, keys.secret_path()))
    }

    pub(crate) fn key_folder(&self) -> Result<KeyFolder> {
        self.folder()?.keys().cloned()
    }

    /// Returns whether a path is inside the log's folder. Nothing that must outlive the log or stay secret belongs
    /// there.
    pub fn contains(&self, path: &Path) -> bool {
        crate::disk::is_within(path, &self.dir)
    }

    /// Returns the key folder's path, for storing a key. It fails if the key folder is unknown or inside the log's
    /// folder.
    pub(crate) fn outside_key_dir(&self) -> Result<&Path> {
        if self.contains(self.key_dir()?) {
            return Err(KeyError::FolderInsideLog.into());
        }
        self.key_dir()
    }

    fn key_dir(&self) -> Result<&Path> {
        self.key_dir.as_deref().ok_or_else(folder::no_key_folder)
    }
}

impl Location {
    /// Returns whether this folder is the log's primary, a copy or a replica. It fails if the log cannot be opened.
    pub fn role(&self) -> Result<Role> {
        self.folder()?.role()
    }
}

impl Location {
    /// Compacts the segments that are due under [`Self::compact_after`], and returns the totals of the new cold files.
    ///
    /// It does nothing if another handle is compacting or archiving, or an encrypted log's secret is missing. It fails
    /// if a file cannot be read or written, or a segment is damaged.
    pub fn compact_due(&self, progress: Progress<'_>) -> Result<TierUsage> {
        compact_due(&self.folder()?, Pace::Full(progress))
    }

    pub(crate) fn lock_segments(&self, select: Select) -> Result<ClosedSegments> {
        let folder = self.folder()?;
        let lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
        let extent = Extent::for_reading(&folder)?;
        let newest = extent.segments.listed()?.last().map_or(0, |last| last.first());
        // A writer also finishes the closing of a segment that a crash interrupted.
        let is_open = extent.end.size > extent.end.segment || newest > extent.end.segment;
        // Only the primary closes segments.
        if select == Select::All && is_open && folder.role()? == Role::Primary {
            let writer = self.writer()?;
            writer.close_segment()?;
            writer.close()?;
        }
        ClosedSegments::new(folder, lock)
    }
}

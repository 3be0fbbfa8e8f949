//! Where a log is, and opening it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    compact::{
        ClosedSegments,
        closed::{Compacted, Select},
        compact_due, report_to,
    },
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

/// Where a log and its keys are, or are to be. A [`Log`](crate::Log) dereferences to this. Nothing is kept open.
#[derive(Clone)]
#[must_use]
pub struct Location {
    pub(crate) dir: PathBuf,
    key_dir: Option<PathBuf>,
    pub(crate) env: Env,
}

impl Location {
    /// The log in a folder. Its key is in `STEPSEAL_KEY_DIR`, or else in the user's data folder.
    pub(crate) fn at(dir: impl Into<PathBuf>) -> Self {
        let from_env = std::env::var_os("STEPSEAL_KEY_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let key_dir = from_env.or_else(|| Some(dirs::data_dir()?.join("stepseal/keys")));
        Self { dir: dir.into(), key_dir, env: Env::default() }
    }

    /// The log in the nearest `.stepseal` folder from `start` upwards, or else where one would go in `start`.
    pub(crate) fn nearest(start: &Path) -> Self {
        let found = start.ancestors().map(|dir| dir.join(DEFAULT_FOLDER)).find(|dir| dir.is_dir());
        Self::at(found.unwrap_or_else(|| start.join(DEFAULT_FOLDER)))
    }

    /// Keeps the signing key in another folder, which must be outside the log's.
    pub(crate) fn with_key_dir(self, key_dir: impl Into<PathBuf>) -> Self {
        Self { key_dir: Some(key_dir.into()), ..self }
    }

    /// Uses another disk, clock or source of randomness.
    pub(crate) fn with_env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// The disk, clock and source of randomness that this handle uses.
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// The log in another folder, with the same key folder and environment.
    pub(crate) fn beside(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.clone() }
    }

    /// The log's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The key that the log says is its own. A verifier should get it by a way that it trusts.
    pub fn key(&self) -> Result<VerifierKey> {
        Ok(self.folder()?.epochs()?.last.key)
    }

    /// Where the log's signing key belongs.
    pub fn key_file(&self) -> Result<PathBuf> {
        Ok(self.key_folder()?.key_path(&self.key()?))
    }

    /// Where the secret that encrypts its payloads belongs, if they are encrypted.
    pub fn secret_file(&self) -> Result<Option<PathBuf>> {
        let folder = self.folder()?;
        folder.secrecy.is_encrypted().then(|| Ok(folder.keys()?.secret_path())).transpose()
    }

    /// Makes a new, empty log and its signing key.
    pub fn create(&self, settings: &Settings) -> Result<()> {
        create::create(&self.dir, self.outside_key_dir()?, &self.env, settings, None)
    }

    /// Makes a log with the default settings unless there is one, and says whether it did.
    pub fn create_if_missing(&self) -> Result<bool> {
        self.create_unless_there(&Settings::default())
    }

    /// Likewise with these settings. It fails if there is one that lacks the origin, encryption or reproducibility
    /// that they ask for.
    pub fn create_unless_there(&self, settings: &Settings) -> Result<bool> {
        match self.folder() {
            Err(Error::Folder(FolderError::NoLog(_))) => match self.create(settings) {
                Err(Error::Folder(FolderError::Exists(_))) => self.create_unless_there(settings),
                created => created.map(|()| true),
            },
            found => settings.check_met_by(&found?.config).map(|()| false),
        }
    }

    /// Opens the log for appending, after recovering from any crash. It fails without the signing key, and in a
    /// copy or a replica.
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

    /// The latest checkpoint, after sealing if it covers fewer than `size` nodes. Only that needs the key.
    pub fn checkpoint_covering(&self, reader: &FolderReader, size: TreeSize) -> Result<Checkpoint> {
        let latest = reader.latest_epoch().checkpoint;
        if latest.size() >= size { Ok(latest) } else { Ok(self.writer()?.close()?.checkpoint) }
    }

    /// The checkpoint for exactly `size` nodes. If no epoch ended there, it is signed now, with the key.
    pub fn checkpoint_of_size(&self, reader: &FolderReader, size: TreeSize) -> Result<Checkpoint> {
        match reader.epoch_of_size(size)? {
            Some(epoch) => Ok(epoch.checkpoint),
            None if size > reader.size() => {
                Err(LookupError::BeyondEnd { asked: size, size: reader.size() }.into())
            }
            None => self.writer()?.sign_size(size),
        }
    }

    /// Creates this log to take in the nodes of another, or finds it as a stopped migration left it. No other handle
    /// opens it until `migrating_from` is taken out of its settings.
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

    /// The same folder with its key folder, and with its secret if it is encrypted and the key folder has that.
    pub(crate) fn unlocked(&self, mut folder: Folder) -> Result<Arc<Folder>> {
        folder.secrecy = self.secrecy(folder.config.id, folder.config.encryption)?.0;
        folder.keys = self.key_dir.as_ref().map(|dir| KeyFolder::new(&folder.files, dir, folder.config.id));
        Ok(folder.into())
    }

    /// How far one can read a log's payloads here, and where its secret belongs.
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

    /// Whether a path is inside the log's folder, where nothing belongs that must outlive it or stay secret.
    pub fn contains(&self, path: &Path) -> bool {
        crate::disk::is_within(path, &self.dir)
    }

    /// The key folder, for putting a key in.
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
    /// Whether this folder is the log's primary, a copy or a replica. It fails if there is no log here.
    pub fn role(&self) -> Result<Role> {
        self.folder()?.role()
    }
}

impl Location {
    /// Compacts segments, after waiting for anyone else who is doing so or is archiving.
    ///
    /// A damaged segment stays as it is. The others are compacted, and then the damage is returned.
    pub fn compact(&self, select: Select, progress: Progress<'_>) -> Result<Compacted> {
        self.lock_segments(select)?.compact(select, &mut report_to(progress))
    }

    /// Compacts what [`Self::compact_after`] says is due, unless someone else is at it.
    pub fn compact_due(&self, progress: Progress<'_>) -> Result<TierUsage> {
        compact_due(&self.folder()?, &mut report_to(progress))
    }

    pub(crate) fn lock_segments(&self, select: Select) -> Result<ClosedSegments> {
        let folder = self.folder()?;
        let lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
        let extent = Extent::for_reading(&folder)?;
        let newest = extent.segments.listed().last().map_or(0, |last| last.first);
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

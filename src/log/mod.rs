//! The embedded engine: writers, readers, epochs, indexes, recovery and the audit.

mod audit;
pub(crate) mod batch;
mod create;
mod engine;
mod env;
mod epochs;
mod error;
mod extent;
pub(crate) mod folder;
mod group;
mod index;
mod lookup;
pub(crate) mod parallel;
mod prove;
mod reader;
mod recovery;
mod rehash;
pub(crate) mod sequencer;
mod signer;
mod view;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use audit::{Audit, AuditOptions};
pub use env::Env;
pub use epochs::Epoch;
pub use error::{Error, Fault, Refusal, Result};
pub use folder::Settings;
pub use reader::{Reader, Run, Usage};
pub use recovery::SetAside;
pub use sequencer::{COMMIT_NODES, Receipt};
pub use writer::Writer;

use self::{folder::Folder, signer::Signer};
use crate::{
    merkle::TreeSize,
    verify::{Checkpoint, VerifierKey},
};

/// The name of the folder that [`Log::nearest`] looks for.
pub const DEFAULT_FOLDER: &str = ".stepseal";

/// Where a log is, or is to be. Nothing is read until a handle is asked for.
#[derive(Clone)]
#[must_use]
pub struct Log {
    dir: PathBuf,
    key_dir: Option<PathBuf>,
    env: Env,
}

impl Log {
    /// The log in a folder. Its key is in `STEPSEAL_KEY_DIR`, or else in the user's data folder.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let from_env = std::env::var_os("STEPSEAL_KEY_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let key_dir = from_env.or_else(|| Some(dirs::data_dir()?.join("stepseal/keys")));
        Self { dir: dir.into(), key_dir, env: Env::default() }
    }

    /// The log in the nearest `.stepseal` folder from `start` upwards, or else where one would go in `start`.
    pub fn nearest(start: &Path) -> Self {
        let found = start.ancestors().map(|dir| dir.join(DEFAULT_FOLDER)).find(|dir| dir.is_dir());
        Self::at(found.unwrap_or_else(|| start.join(DEFAULT_FOLDER)))
    }

    /// Keeps the signing key in another folder, which must be outside the log's.
    pub fn with_key_dir(self, key_dir: impl Into<PathBuf>) -> Self {
        Self { key_dir: Some(key_dir.into()), ..self }
    }

    /// Uses another disk, clock or source of randomness.
    pub fn with_env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// The log's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The key that the log says is its own. A verifier should get it by a way that it trusts.
    pub fn key(&self) -> Result<VerifierKey> {
        Ok(self.folder()?.config.key.clone())
    }

    /// Where the log's signing key belongs.
    pub fn key_file(&self) -> Result<PathBuf> {
        Ok(Signer::key_path(self.key_dir()?, self.folder()?.config.id))
    }

    /// Makes a new, empty log and its signing key.
    pub fn create(&self, settings: &Settings) -> Result<()> {
        create::create(&self.dir, self.key_dir()?, &self.env, settings)
    }

    /// Makes a log with the default settings unless there is one, and says whether it did.
    pub fn create_if_missing(&self) -> Result<bool> {
        match self.folder() {
            Err(Error::NoLog(_)) => match self.create(&Settings::default()) {
                Err(Error::Exists(_)) => Ok(false),
                created => created.map(|()| true),
            },
            found => found.map(|_| false),
        }
    }

    /// Opens the log for appending, after recovering from any crash. This needs the signing key.
    pub fn writer(&self) -> Result<Writer> {
        Writer::open(self.folder()?, self.key_dir()?)
    }

    /// Opens the log for reading and proving.
    pub fn reader(&self) -> Result<Reader> {
        Reader::open(self.folder()?)
    }

    /// Checks every payload, id, parent, tree hash, index entry and epoch against the stored bytes.
    pub fn audit(&self, options: &AuditOptions<'_>) -> Result<Audit> {
        audit::audit(&self.folder()?, options)
    }

    /// The latest checkpoint, after sealing if it covers fewer than `size` nodes. Only that needs the key.
    pub fn checkpoint_covering(&self, reader: &Reader, size: TreeSize) -> Result<Checkpoint> {
        let latest = reader.latest_epoch().checkpoint;
        if latest.size() >= size { Ok(latest) } else { Ok(self.writer()?.close()?.checkpoint) }
    }

    /// The checkpoint for exactly `size` nodes. If no epoch ended there, it is signed now, with the key.
    pub fn checkpoint_of_size(&self, reader: &Reader, size: TreeSize) -> Result<Checkpoint> {
        match reader.epoch_of_size(size)? {
            Some(epoch) => Ok(epoch.checkpoint),
            None if size > reader.size() => Err(Error::BeyondEnd { asked: size, size: reader.size() }),
            None => self.writer()?.sign_size(size),
        }
    }

    fn folder(&self) -> Result<Arc<Folder>> {
        Folder::open(&self.dir, &self.env).map(Arc::new)
    }

    fn key_dir(&self) -> Result<&Path> {
        let unknown = || Error::BadSetting("there is no home folder for keys; set STEPSEAL_KEY_DIR".into());
        self.key_dir.as_deref().ok_or_else(unknown)
    }
}

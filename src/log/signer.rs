//! The signing key, and its memory of the last checkpoint that it signed.
//!
//! Both live outside the log. A copy of the log that has fallen behind that memory gets no signature.

use std::path::{Path, PathBuf};

use ed25519_dalek::{Signer as _, SigningKey};

use super::{Error, Result, folder::Folder, view::View};
use crate::{
    disk::{Access, File, Files, absent_as_none},
    merkle::{Hash, TreeSize},
    segment::LogId,
    verify::{Checkpoint, VerifiedCheckpoint, VerifierKey},
};

const SECRET_PREFIX: &str = "PRIVATE+KEY+";
/// More than a key or our own checkpoint can take.
pub(super) const MAX_FILE_BYTES: usize = 4096;

pub(super) struct SecretKey {
    pub public: VerifierKey,
    secret: SigningKey,
}

impl SecretKey {
    pub fn new(origin: &str, bytes: &[u8; 32]) -> Result<Self> {
        let secret = SigningKey::from_bytes(bytes);
        Ok(Self { public: VerifierKey::new(origin, secret.verifying_key())?, secret })
    }

    /// Reads what [`Self::encode`] writes.
    pub fn decode(text: &str) -> Option<Self> {
        let fields = text.trim().strip_prefix(SECRET_PREFIX)?;
        let key = Self::new(fields.split('+').next()?, &VerifierKey::material(fields).ok()?).ok()?;
        (key.encode() == text.trim()).then_some(key)
    }

    /// The signed-note form of a signing key.
    pub fn encode(&self) -> String {
        format!("{SECRET_PREFIX}{}", self.public.encode(self.secret.as_bytes()))
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }

    pub fn sign_tree(&self, size: TreeSize, root: Hash) -> [u8; 64] {
        self.sign(Checkpoint::body(&self.public, size, root).as_bytes())
    }

    pub fn checkpoint(&self, size: TreeSize, root: Hash) -> Checkpoint {
        Checkpoint::assemble(&self.public, size, root, &self.sign_tree(size, root))
    }
}

pub(super) struct Signer {
    pub key: SecretKey,
    files: Files,
    /// Its lock guards the last checkpoint, against every copy of the log.
    key_file: File,
    last_path: PathBuf,
    /// The last checkpoint's text, when the log was last found to extend it.
    extended: Option<Vec<u8>>,
}

impl Signer {
    pub fn key_path(key_dir: &Path, log: LogId) -> PathBuf {
        key_dir.join(format!("{log}.key"))
    }

    pub fn last_path(key_dir: &Path, log: LogId) -> PathBuf {
        key_dir.join(format!("{log}.checkpoint"))
    }

    pub fn install(folder: &Folder, key_dir: &Path, key: &SecretKey) -> Result<()> {
        let (files, log) = (&folder.files, folder.config.id);
        files.create_dirs(key_dir)?;
        files.replace(&Self::key_path(key_dir, log), (key.encode() + "\n").as_bytes())?;
        let first = key.checkpoint(TreeSize(0), Hash::empty());
        Ok(files.replace(&Self::last_path(key_dir, log), first.to_string().as_bytes())?)
    }

    pub fn load(folder: &Folder, key_dir: &Path) -> Result<Self> {
        let (path, public) = (Self::key_path(key_dir, folder.config.id), &folder.config.key);
        let missing = || Error::KeyMissing(path.clone());
        let key_file = absent_as_none(folder.files.open(&path, Access::Read))?.ok_or_else(missing)?;
        let text = String::from_utf8(key_file.read(0, MAX_FILE_BYTES)?).unwrap_or_default();
        let key = SecretKey::decode(&text).filter(|key| key.public == *public).ok_or_else(missing)?;
        let last_path = Self::last_path(key_dir, folder.config.id);
        Ok(Self { key, files: folder.files.clone(), key_file, last_path, extended: None })
    }

    /// Whether anything was signed since [`Self::check`] last passed.
    pub fn has_moved(&self) -> Result<bool> {
        Ok(Some(self.read_last()?) != self.extended)
    }

    /// Checks that the log extends everything that the key has signed.
    pub fn check(&mut self, view: &View) -> Result<()> {
        let text = self.read_last()?;
        if self.extended.as_ref() == Some(&text) {
            return Ok(());
        }
        let last = self.verified(&text)?;
        view.check_extends(last.tree()).map_err(|error| match error {
            Error::CutShort { .. } | Error::Rewritten(_) => Error::Behind {
                size: TreeSize(view.size()),
                signed: last.size(),
                file: self.last_path.clone(),
            },
            other => other,
        })?;
        self.extended = Some(text);
        Ok(())
    }

    /// Records, durably, that the whole of `view` is about to be signed.
    pub fn commit_to(&mut self, view: &View) -> Result<()> {
        let _lock = self.key_file.lock()?;
        self.check(view)?;
        let text = self.key.checkpoint(TreeSize(view.size()), view.latest_root()).to_string().into_bytes();
        self.files.replace(&self.last_path, &text)?;
        self.extended = Some(text);
        Ok(())
    }

    /// The last checkpoint that the key signed.
    pub fn last(&self) -> Result<VerifiedCheckpoint> {
        self.verified(&self.read_last()?)
    }

    fn verified(&self, text: &[u8]) -> Result<VerifiedCheckpoint> {
        let last =
            String::from_utf8_lossy(text).parse().and_then(|last: Checkpoint| last.verify(&self.key.public));
        last.map_err(|_| Error::LastCheckpointMissing(self.last_path.clone()))
    }

    fn read_last(&self) -> Result<Vec<u8>> {
        let text = absent_as_none(self.files.read(&self.last_path, MAX_FILE_BYTES))?;
        text.ok_or_else(|| Error::LastCheckpointMissing(self.last_path.clone()))
    }
}

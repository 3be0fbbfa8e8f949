//! A log's files in the key folder: its signing key, and the last checkpoint that any key of its signed.

use std::path::{Path, PathBuf};

use super::{Error, Result, signer::SecretKey};
use crate::{
    disk::{Access, Files, Lock, absent_as_none},
    segment::LogId,
    verify::{Checkpoint, VerifierKey, VerifyError},
};

/// More than a key or our own checkpoint can take.
const MOST_FILE_BYTES: usize = 4096;

pub(crate) struct KeyFolder {
    files: Files,
    dir: PathBuf,
    log: LogId,
}

impl KeyFolder {
    pub fn new(files: &Files, dir: &Path, log: LogId) -> Self {
        Self { files: files.clone(), dir: dir.to_owned(), log }
    }

    pub fn key_path(&self, key: &VerifierKey) -> PathBuf {
        self.dir.join(format!("{}.{}.key", self.log, hex::encode(key.id())))
    }

    pub fn last_path(&self) -> PathBuf {
        self.dir.join(format!("{}.checkpoint", self.log))
    }

    /// Guards the last checkpoint against every copy of the log.
    pub fn lock(&self) -> Result<Lock> {
        Ok(self.files.open(&self.dir.join(format!("{}.lock", self.log)), Access::Create)?.lock()?)
    }

    pub(super) fn secret(&self, key: &VerifierKey) -> Result<Option<SecretKey>> {
        let text = absent_as_none(self.files.read(&self.key_path(key), MOST_FILE_BYTES))?;
        Ok(text
            .and_then(|text| SecretKey::decode(&String::from_utf8_lossy(&text)))
            .filter(|secret| secret.public == *key))
    }

    pub fn has(&self, key: &VerifierKey) -> Result<bool> {
        Ok(self.secret(key)?.is_some())
    }

    pub(super) fn add(&self, key: &SecretKey) -> Result<()> {
        self.files.create_dirs(&self.dir)?;
        Ok(self.files.replace(&self.key_path(&key.public), (key.encode() + "\n").as_bytes())?)
    }

    pub fn remove(&self, key: &VerifierKey) -> Result<()> {
        Ok(self.files.remove(&self.key_path(key))?)
    }

    pub fn last_text(&self) -> Result<Option<Vec<u8>>> {
        Ok(absent_as_none(self.files.read(&self.last_path(), MOST_FILE_BYTES))?)
    }

    /// What [`Self::last_text`] says. It may be signed by another key than `key`, if one of the two is newer.
    pub fn parse_last(&self, text: &[u8], key: &VerifierKey) -> Result<Checkpoint> {
        let last = String::from_utf8_lossy(text).parse::<Checkpoint>().ok();
        let is_intact = |last: &Checkpoint| matches!(last.verify(key), Ok(_) | Err(VerifyError::Unsigned));
        last.filter(is_intact).ok_or_else(|| Error::LastCheckpointMissing(self.last_path()))
    }

    pub fn remember(&self, checkpoint: &Checkpoint) -> Result<Vec<u8>> {
        let text = checkpoint.to_string().into_bytes();
        self.files.replace(&self.last_path(), &text)?;
        Ok(text)
    }
}

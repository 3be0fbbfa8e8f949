//! A log's files in the key folder: its signing key, the last checkpoint that any key of its signed, and the secret
//! that encrypts its payloads.

use std::path::{Path, PathBuf};

use super::{Error, Result, signer::SecretKey};
use crate::{
    disk::{Access, Files, Lock, absent_as_none},
    segment::{LogId, SecretCheck},
    verify::{Checkpoint, VerifierKey, VerifyError},
};

/// More than a key or our own checkpoint can take.
const MOST_FILE_BYTES: usize = 4096;
pub(super) const SECRET_PREFIX: &str = "PAYLOAD+SECRET+";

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

    pub fn secret_path(&self) -> PathBuf {
        self.dir.join(format!("{}.secret", self.log))
    }

    /// The secret that has this check, unless there is no such file.
    pub fn payload_secret(&self, check: SecretCheck) -> Result<Option<[u8; 32]>> {
        let decode = |text: Vec<u8>| {
            let secret = decode_secret(&String::from_utf8_lossy(&text))
                .filter(|secret| SecretCheck::of(secret) == check);
            secret.ok_or_else(|| Error::WrongSecret(self.secret_path()))
        };
        absent_as_none(self.files.read(&self.secret_path(), MOST_FILE_BYTES))?.map(decode).transpose()
    }

    pub(super) fn add_payload_secret(&self, secret: &[u8; 32]) -> Result<()> {
        self.files.create_dirs(&self.dir)?;
        Ok(self.files.replace(&self.secret_path(), encode_secret(secret).as_bytes())?)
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

pub(super) fn encode_secret(secret: &[u8; 32]) -> String {
    format!("{SECRET_PREFIX}{}\n", hex::encode(secret))
}

pub(super) fn decode_secret(line: &str) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(line.trim_start_matches('\u{feff}').trim().strip_prefix(SECRET_PREFIX)?).ok()
}

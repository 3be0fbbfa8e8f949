//! A log's files in the key folder: its signing key, the last checkpoint that any of its keys signed, the record of
//! which folder is its primary, and the secret that encrypts its payloads.

use std::path::{Path, PathBuf};

use super::{
    config::{MAX_CONFIG_BYTES, to_json},
    env::Env,
    identity::PrimaryRecord,
    secret_key::SecretKey,
};
use crate::{
    disk::{Files, Lock, absent_as_none, files::unless_hidden, interface::Access},
    error::{Error, KeyError, Result},
    node::Value,
    segment::{SecretCheck, log_id::LogId},
    verify::{Checkpoint, VerifierKey, error::VerifyError},
};

/// The read limit for a key, secret or checkpoint file. No valid file is this large.
const MAX_FILE_BYTES: usize = 4096;
pub(crate) const SECRET_PREFIX: &str = "PAYLOAD+SECRET+";

#[derive(Clone)]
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

    pub fn primary_path(&self) -> PathBuf {
        self.dir.join(format!("{}.primary", self.log))
    }

    /// Returns the path of the token for the peer that `id` stands for.
    pub fn token_path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{}.{id}.token", self.log))
    }

    /// Creates the key folder, unless it exists.
    pub fn create(&self) -> Result<()> {
        Ok(self.files.create_dirs(&self.dir)?)
    }

    /// Reads the record of which folder is the primary. A damaged record counts as missing, and the next append writes
    /// a new one.
    pub fn primary(&self) -> Result<Option<PrimaryRecord>> {
        let Some(file) = unless_hidden(self.files.open(&self.primary_path(), Access::Read))? else {
            return Ok(None);
        };
        let json = file.read(0, MAX_CONFIG_BYTES.min(file.size()? as usize))?;
        Ok(Value::from_json_bytes(&json).and_then(|record| record.decode()).ok())
    }

    pub fn set_primary(&self, record: &PrimaryRecord) -> Result<()> {
        Ok(self.files.replace(&self.primary_path(), &to_json(record)?)?)
    }

    /// Reads the secret that encrypts payloads, or returns `None` if its file is missing. It fails if the file does not
    /// hold the secret that matches `check`.
    pub fn payload_secret(&self, check: SecretCheck) -> Result<Option<[u8; 32]>> {
        let decode = |text: Vec<u8>| {
            let secret = decode_secret(&String::from_utf8_lossy(&text))
                .filter(|secret| SecretCheck::of(secret) == check);
            secret.ok_or_else(|| Error::Key(KeyError::WrongSecret(self.secret_path())))
        };
        absent_as_none(self.files.read(&self.secret_path(), MAX_FILE_BYTES))?.map(decode).transpose()
    }

    pub(crate) fn add_payload_secret(&self, secret: &[u8; 32]) -> Result<()> {
        self.create()?;
        Ok(self.files.replace(&self.secret_path(), encode_secret(secret).as_bytes())?)
    }

    /// Takes the lock that guards the last checkpoint and the record of the primary. Every copy of the log shares this
    /// lock.
    pub fn lock(&self) -> Result<Lock> {
        Ok(self.files.open(&self.dir.join(format!("{}.lock", self.log)), Access::Create)?.lock()?)
    }

    pub(crate) fn secret(&self, key: &VerifierKey) -> Result<Option<SecretKey>> {
        let text = absent_as_none(self.files.read(&self.key_path(key), MAX_FILE_BYTES))?;
        Ok(text
            .and_then(|text| SecretKey::decode(&String::from_utf8_lossy(&text)))
            .filter(|secret| secret.public == *key))
    }

    pub fn has(&self, key: &VerifierKey) -> Result<bool> {
        Ok(self.secret(key)?.is_some())
    }

    /// Returns a signing key for the log named `origin`: the agent's key with these public bytes, or else a new one. It
    /// fails if a log in this key folder uses the agent's key, because evidence is tied to a log by its key.
    pub(crate) fn new_key(&self, origin: &str, in_agent: Option<&[u8; 32]>, env: &Env) -> Result<SecretKey> {
        match in_agent {
            None => SecretKey::new(origin, &env.random_bytes()),
            Some(public) if agent_keys_in(&self.files, &self.dir)?.contains(public) => {
                Err(KeyError::AgentKeyUsed.into())
            }
            Some(public) => SecretKey::in_agent(origin, public, env),
        }
    }

    pub(crate) fn add(&self, key: &SecretKey) -> Result<()> {
        self.create()?;
        Ok(self.files.replace(&self.key_path(&key.public), (key.encode() + "\n").as_bytes())?)
    }

    /// Durably deletes the signing key for `key`, and any temporary file left from writing it.
    pub fn remove(&self, key: &VerifierKey) -> Result<()> {
        let path = self.key_path(key);
        for path in [path.with_added_extension("tmp"), path] {
            if absent_as_none(self.files.identify(&path))?.is_some() {
                self.files.remove(&path)?;
                self.files.sync_dir(&self.dir)?;
            }
        }
        Ok(())
    }

    pub fn last_text(&self) -> Result<Option<Vec<u8>>> {
        Ok(absent_as_none(self.files.read(&self.last_path(), MAX_FILE_BYTES))?)
    }

    /// Parses the contents of the key folder's file of the last signed checkpoint. After a rotation, a key other than
    /// `key` may have signed it. It fails if the text is damaged.
    pub fn parse_last(&self, text: &[u8], key: &VerifierKey) -> Result<Checkpoint> {
        intact_checkpoint(text, key)
            .ok_or_else(|| Error::Key(KeyError::LastCheckpointMissing(self.last_path())))
    }

    /// Returns the last signed checkpoint, or `None` if its file is missing, damaged, or not readable by this user.
    pub fn last_if_intact(&self, key: &VerifierKey) -> Result<Option<Checkpoint>> {
        let text = unless_hidden(self.files.read(&self.last_path(), MAX_FILE_BYTES))?;
        Ok(text.and_then(|text| self.parse_last(&text, key).ok()))
    }

    pub fn remember(&self, checkpoint: &Checkpoint) -> Result<Vec<u8>> {
        let text = checkpoint.to_string().into_bytes();
        self.files.replace(&self.last_path(), &text)?;
        Ok(text)
    }
}

/// Returns the public bytes of the agent's keys that the logs of the key folder `dir` sign with.
pub(crate) fn agent_keys_in(files: &Files, dir: &Path) -> Result<Vec<[u8; 32]>> {
    let mut keys = Vec::new();
    for name in
        absent_as_none(files.list(dir))?.unwrap_or_default().iter().filter(|name| name.ends_with(".key"))
    {
        let text = unless_hidden(files.read(&dir.join(name), MAX_FILE_BYTES))?.unwrap_or_default();
        let key = SecretKey::decode(&String::from_utf8_lossy(&text)).filter(SecretKey::is_in_agent);
        keys.extend(key.map(|key| *key.public.bytes()));
    }
    Ok(keys)
}

/// Parses a checkpoint of the log that has this key, or returns `None` if it is damaged. Another of the log's keys may
/// have signed the checkpoint.
pub(crate) fn intact_checkpoint(text: &[u8], key: &VerifierKey) -> Option<Checkpoint> {
    let checkpoint = String::from_utf8_lossy(text).parse::<Checkpoint>().ok()?;
    matches!(checkpoint.verify(key), Ok(_) | Err(VerifyError::Unsigned)).then_some(checkpoint)
}

pub(crate) fn encode_secret(secret: &[u8; 32]) -> String {
    format!("{SECRET_PREFIX}{}\n", hex::encode(secret))
}

pub(crate) fn decode_secret(line: &str) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(line.trim_start_matches('\u{feff}').trim().strip_prefix(SECRET_PREFIX)?).ok()
}

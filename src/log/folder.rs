//! A log's folder: what is in it, and the settings that make it a log.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Env, Error, Result};
use crate::{
    disk::{Access, File, Files, Lock, absent_as_none},
    node::{Invalid, Value, printable},
    segment::{Affected, Damage, LogId, Segments},
    verify::VerifierKey,
};

pub(super) const FORMAT: u32 = 1;

pub(super) const CONFIG: &str = "log.json";
pub(super) const SEGMENTS: &str = "segments";
pub(super) const EPOCHS: &str = "epochs";
pub(super) const MARK: &str = "durable";
pub(super) const INDEX: &str = "index";
pub(super) const SET_ASIDE: &str = "set-aside";
pub(super) const LOCK: &str = "lock";
pub(super) const LOCK_QUEUE: &str = "lock-queue";

const SEGMENT_SIZES: RangeInclusive<u64> = 1..=4 << 30;

/// The choices that are made when a log is created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The name in its checkpoints and key, such as `example.com/agents`. By default a random one.
    pub origin: Option<String>,
    /// Makes separate logs of the same steps reach the same root: the seed is fixed, map keys are sorted,
    /// and an absent time stays absent. Withheld payloads can then be guessed from their hashes.
    pub reproducible: bool,
    /// The size in bytes at which a segment is closed. A commit is never split, so the last may overrun it.
    pub segment_size: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { origin: None, reproducible: false, segment_size: 64 << 20 }
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        if !SEGMENT_SIZES.contains(&self.segment_size) {
            return Err(Error::BadSetting("the segment size must be between 1 byte and 4 GiB".into()));
        }
        if self
            .origin
            .as_deref()
            .is_some_and(|origin| !VerifierKey::is_valid_name(origin) || printable(origin) != origin)
        {
            let rule = "an origin has 1 to 1024 bytes and no spaces or plus signs, like example.com/agents";
            return Err(Error::BadSetting(rule.into()));
        }
        Ok(())
    }
}

/// The contents of `log.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    pub format: u32,
    pub id: LogId,
    pub key: VerifierKey,
    pub reproducible: bool,
    pub segment_size: u64,
}

/// A folder that is known to hold a log.
pub(crate) struct Folder {
    pub dir: PathBuf,
    pub env: Env,
    pub files: Files,
    pub config: Config,
}

impl Folder {
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let (files, file) = (Files(env.disk.clone()), dir.join(CONFIG));
        let bytes =
            absent_as_none(files.read(&file, 64 << 10))?.ok_or_else(|| Error::NoLog(dir.to_owned()))?;
        let damaged = |cause: Invalid| Damage::new(&file, 0, Affected::None, cause.to_string());
        let value = Value::from_json(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
            .map_err(damaged)?;
        let Versioned { format } = value.decode().map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { file, format });
        }
        Ok(Self { dir: dir.to_owned(), env: env.clone(), config: value.decode().map_err(damaged)?, files })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn segments(&self) -> Result<Segments> {
        Ok(Segments::list(&self.files, self.path(SEGMENTS), self.config.id)?)
    }

    pub fn write_config(&self) -> Result<()> {
        Ok(self
            .files
            .replace(&self.path(CONFIG), format!("{:#}\n", Value::encode(&self.config)?).as_bytes())?)
    }
}

/// The right to write, which one handle in one process has at a time.
pub(super) struct WriteLock {
    lock: File,
    queue: File,
}

impl WriteLock {
    pub fn open(files: &Files, dir: &Path) -> Result<Self> {
        let open = |name| files.open(&dir.join(name), Access::Create);
        Ok(Self { lock: open(LOCK)?, queue: open(LOCK_QUEUE)? })
    }

    pub fn take(&self) -> Result<Lock> {
        // Whoever waits holds the queue, so a busy writer cannot take the lock back ahead of them.
        let _next_in_line = self.queue.lock()?;
        Ok(self.lock.lock()?)
    }
}

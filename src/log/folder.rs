//! A log's folder: what is in it, and the settings that make it a log.

use std::{
    collections::BTreeSet,
    io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

use super::{
    Age, Env, Error, Mask, Result, Witness,
    index::OpenIndexes,
    key_folder::KeyFolder,
    masks::KnownMasks,
    role::{CopyMark, Term},
};
use crate::{
    disk::{Access, DiskError, File, Files, Lock, absent_as_none},
    node::{Invalid, Value, header::OWN_PREFIX, printable},
    segment::{
        self, Affected, Connect, Damage, LogId, Remote, Secrecy, SecretCheck, Segments, Tier, cold::Cold,
    },
    verify::VerifierKey,
};

/// The newest format that this program reads. Each file declares the oldest one that has all that it uses.
pub(crate) const FORMAT: u32 = 2;

pub(crate) const CONFIG: &str = "log.json";
/// The same again, from which `repair` brings a damaged `log.json` back.
pub(crate) const SPARE_CONFIG: &str = "log.json.spare";
/// A copy's `log.json` until it is finished. It lets the same work be started again in the folder.
pub(crate) const UNFINISHED: &str = "unfinished-copy.json";
pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const EPOCHS: &str = "epochs";
pub(crate) const MARK: &str = "durable";
pub(crate) const INDEX: &str = "index";
pub(crate) const SET_ASIDE: &str = "set-aside";
pub(crate) const LOCK: &str = "lock";
pub(crate) const LOCK_QUEUE: &str = "lock-queue";
pub(crate) const LOCK_COMPACT: &str = "lock-compact";

const SEGMENT_SIZES: RangeInclusive<u64> = 1..=4 << 30;

/// The choices that are made when a log is created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The name in its checkpoints and key, such as `example.com/agents`. By default a random one.
    pub origin: Option<String>,
    /// Makes separate logs of the same steps reach the same root: the seed is fixed, map keys are sorted,
    /// and an absent time stays absent. Withheld payloads can then be guessed from their hashes.
    pub reproducible: bool,
    /// Encrypts payloads and their salts, under a secret that is kept beside the signing key.
    pub encrypt: bool,
    /// The size in bytes at which a segment is closed. A commit is never split, so the last may overrun it.
    pub segment_size: u64,
    /// How long after it is closed writers compact a segment by themselves. With `None` they never do.
    /// This one can be [changed](super::Log::set_compact_after) later.
    pub compact_after: Option<Age>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            origin: None,
            reproducible: false,
            encrypt: false,
            segment_size: 64 << 20,
            compact_after: Some(Age::ZERO),
        }
    }
}

impl Settings {
    pub(super) fn check_met_by(&self, log: &Config) -> Result<()> {
        let lacks = [
            (self.encrypt && log.encryption.is_none(), "is not encrypted"),
            (self.reproducible && !log.reproducible, "is not reproducible"),
            (self.origin.as_ref().is_some_and(|origin| origin != log.key.origin()), "has another origin"),
        ];
        let lack = lacks.into_iter().find(|&(applies, _)| applies);
        lack.map_or(Ok(()), |(_, lack)| {
            Err(Error::BadSetting(format!("the log that is there {lack}, which cannot be changed")))
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.encrypt && self.reproducible {
            let why =
                "a reproducible log's payloads can be guessed from their hashes, so it cannot be encrypted";
            return Err(Error::BadSetting(why.into()));
        }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<SecretCheck>,
    pub compact_after: Option<Age>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Mask>,
    pub archive: Option<ArchiveState>,
    /// The places that it has begun to move its archive to, or from. An erasure must not overlook them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub other_archives: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<Witness>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyMark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<Term>,
    /// The log that is being migrated into this one. Until that is done, nothing else opens this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from: Option<MigrationSource>,
}

/// The log that a migration copies, as it was when that began.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MigrationSource {
    pub log: LogId,
    /// How many erasure records it had.
    pub erasures: u64,
}

impl MigrationSource {
    /// Fails if the old log has erased something since, of which the unfinished log in `dir` may have a copy.
    pub fn check_same_erasures(self, now: Self, dir: &Path) -> Result<()> {
        if self.erasures == now.erasures {
            return Ok(());
        }
        let dir = dir.display();
        Err(Error::BadRequest(format!(
            "the old log has erased payloads since this migration began, and {dir} may still have them; \
             delete {dir} and migrate again"
        )))
    }
}

/// What a replica follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplicaState {
    /// An absolute path, or a URL.
    pub source: String,
    /// The keys whose word it takes.
    pub keys: Vec<VerifierKey>,
}

/// The settings that never change. Every epoch's signature covers them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Birth {
    /// That of the file or answer which holds these. It is no part of the log's identity.
    pub format: u32,
    pub id: LogId,
    /// The first key. Each epoch names its own.
    pub key: VerifierKey,
    pub reproducible: bool,
    pub segment_size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<SecretCheck>,
}

impl PartialEq for Birth {
    fn eq(&self, other: &Self) -> bool {
        let Self { format: _, id, key, reproducible, segment_size, encryption } = self;
        (id, key, reproducible, segment_size, encryption)
            == (&other.id, &other.key, &other.reproducible, &other.segment_size, &other.encryption)
    }
}

/// Where a log is archived, and how far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchiveState {
    /// An absolute path, or `s3://BUCKET/PREFIX`.
    pub url: String,
    /// How many nodes, from the first on, were uploaded and read back.
    pub nodes: u64,
    /// Whether this folder is a backup of the one that archives there, or was restored from there.
    pub inherited: bool,
}

impl Config {
    pub fn new(birth: Birth, compact_after: Option<Age>) -> Self {
        let Birth { format, id, key, reproducible, segment_size, encryption } = birth;
        Self {
            format,
            id,
            key,
            reproducible,
            segment_size,
            encryption,
            compact_after,
            masks: Vec::new(),
            archive: None,
            other_archives: BTreeSet::new(),
            witnesses: Vec::new(),
            replica: None,
            copy: None,
            term: None,
            migrating_from: None,
        }
    }

    /// The same settings, but for those that never change.
    pub fn with_birth(self, birth: Birth) -> Self {
        let Birth { format, id, key, reproducible, segment_size, encryption } = birth;
        Self { format, id, key, reproducible, segment_size, encryption, ..self }
    }

    /// Takes on what a primary that this folder replaces has protected the log with, and these settings lack: its masks,
    /// its witnesses, and its archives, which erasures must reach. With no archive of its own, it takes that one's.
    pub fn inherit(&mut self, old: &Self) {
        for mask in &old.masks {
            if self.masks.iter().all(|own| own.name != mask.name) {
                self.masks.push(mask.clone());
            }
        }
        for witness in &old.witnesses {
            if self.witnesses.iter().all(|own| own.key != witness.key) {
                self.witnesses.push(witness.clone());
            }
        }
        self.other_archives.extend(old.other_archives.iter().cloned());
        match (&self.archive, &old.archive) {
            (None, Some(theirs)) => self.archive = Some(ArchiveState { nodes: 0, ..theirs.clone() }),
            (Some(own), Some(theirs)) if own.url != theirs.url => {
                _ = self.other_archives.insert(theirs.url.clone())
            }
            _ => {}
        }
    }

    /// How the folder became a copy, if it is marked as one. A backup in format 1 says so only of its archive.
    pub fn copy_mark(&self) -> Option<CopyMark> {
        let is_inherited = self.archive.as_ref().is_some_and(|archive| archive.inherited);
        self.copy.or((is_inherited && self.replica.is_none()).then_some(CopyMark::Backup))
    }

    pub fn term_number(&self) -> u64 {
        self.term.map_or(0, |term| term.number)
    }

    /// The text of `log.json`. It declares format 2 only if it has something that format 1 lacks.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let has_additions = self.copy.is_some() || self.term.is_some() || self.migrating_from.is_some();
        to_json(&Self { format: if has_additions { 2 } else { 1 }, ..self.clone() })
    }

    pub fn others(&self) -> impl Iterator<Item = &String> {
        self.other_archives.iter().filter(|&url| self.archive.as_ref().is_none_or(|own| own.url != *url))
    }

    pub fn birth(&self) -> Birth {
        let &Self { id, reproducible, segment_size, encryption, .. } = self;
        Birth { format: 1, id, key: self.key.clone(), reproducible, segment_size, encryption }
    }

    /// The spare settings in a folder, unless they are missing or unreadable.
    pub fn read_spare(files: &Files, dir: &Path) -> Result<Option<Self>> {
        let file = dir.join(SPARE_CONFIG);
        let json = absent_as_none(files.read(&file, MOST_CONFIG_BYTES))?;
        Ok(json.and_then(|json| from_json(&file, &json).ok()))
    }

    pub fn read(files: &Files, dir: &Path) -> Result<Self> {
        let file = dir.join(CONFIG);
        let bytes = absent_as_none(files.read(&file, MOST_CONFIG_BYTES))?;
        let absent = || match files.open(&dir.join(UNFINISHED), Access::Read) {
            Ok(_) => Error::Unfinished(dir.to_owned()),
            Err(_) => Error::NoLog(dir.to_owned()),
        };
        from_json(&file, &bytes.ok_or_else(absent)?)
    }
}

pub(crate) const MOST_CONFIG_BYTES: usize = 64 << 10;

/// Reads a `log.json`, unless it is of a newer format.
pub(crate) fn from_json<T: for<'de> Deserialize<'de>>(file: &Path, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let damaged = |cause: Invalid| Damage::new(file, 0, Affected::None, cause.to_string());
    let value =
        Value::from_json(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}')).map_err(damaged)?;
    match value.decode().map_err(damaged)? {
        Versioned { format } if format > FORMAT => Err(Error::NewerFormat { file: file.to_owned(), format }),
        _ => Ok(value.decode().map_err(damaged)?),
    }
}

pub(crate) fn to_json(settings: &impl Serialize) -> Result<Vec<u8>> {
    Ok(format!("{:#}\n", Value::encode(settings)?).into_bytes())
}

/// A folder that is known to hold a log.
pub(crate) struct Folder {
    pub dir: PathBuf,
    pub env: Env,
    pub files: Files,
    /// As it was when the folder was opened.
    pub config: Config,
    pub archive: Connect,
    /// What its own records have in place of a run.
    pub own_run: String,
    /// It is locked until [`Log::unlocked`](super::Log::unlocked) has been here.
    pub secrecy: Secrecy,
    /// It is `None` until then too, and where the user has no folder for keys.
    pub keys: Option<KeyFolder>,
    pub(super) known_masks: Mutex<Option<KnownMasks>>,
    pub(super) open_indexes: OpenIndexes,
}

impl Folder {
    pub fn open(dir: &Path, env: &Env) -> Result<Self> {
        Ok(Self::new(dir, env, Config::read(&Files(env.disk.clone()), dir)?))
    }

    pub fn new(dir: &Path, env: &Env, config: Config) -> Self {
        let archive = connect_lazily(dir.to_owned(), env.clone());
        Self {
            dir: dir.to_owned(),
            env: env.clone(),
            files: Files(env.disk.clone()),
            own_run: format!("{OWN_PREFIX}{}", config.id),
            secrecy: Secrecy::without_secret(config.encryption),
            keys: None,
            known_masks: Mutex::default(),
            open_indexes: OpenIndexes::default(),
            config,
            archive,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Fails if payloads cannot be read here.
    pub fn check_unlocked(&self) -> Result<()> {
        if self.secrecy.is_locked() { Err(Error::Locked(self.keys()?.secret_path())) } else { Ok(()) }
    }

    pub fn keys(&self) -> Result<&KeyFolder> {
        self.keys.as_ref().ok_or_else(no_key_folder)
    }

    /// One of this log's cold files, wherever it is.
    pub fn open_cold(&self, file: File, first: u64) -> Result<Arc<Cold>> {
        Ok(Cold::open_alone(file, Some((self.config.id, first)), &self.secrecy)?)
    }

    /// What a tag's records have in place of a run.
    pub fn tag_run(&self, name: &str) -> String {
        format!("{}/tag/{name}", self.own_run)
    }

    pub fn segment_path(&self, tier: Tier, first: u64) -> PathBuf {
        tier.path(&self.path(SEGMENTS), first)
    }

    pub fn segments(&self) -> Result<Segments> {
        Ok(Segments::list(
            &self.files,
            self.path(SEGMENTS),
            self.config.id,
            self.secrecy.clone(),
            self.archive.clone(),
        )?)
    }

    /// The settings as they are now.
    pub fn current_config(&self) -> Result<Config> {
        Config::read(&self.files, &self.dir)
    }

    pub fn change_config(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let _lock = WriteLock::open(&self.files, &self.dir)?.take()?;
        self.change_locked_config(change)
    }

    /// For one who holds the write lock.
    pub fn change_locked_config(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        let mut config = self.current_config()?;
        change(&mut config);
        self.store_config(&config)
    }

    /// Replaces the spare settings and then `log.json`, for one who holds the write lock.
    pub fn store_config(&self, config: &Config) -> Result<()> {
        let text = config.encode()?;
        self.files.replace(&self.path(SPARE_CONFIG), &text)?;
        Ok(self.files.replace(&self.path(CONFIG), &text)?)
    }

    /// Writes the spare settings if they are missing or unreadable, for one who holds the write lock. Format 1 had none.
    pub fn ensure_spare_config(&self) -> Result<()> {
        if self.spare_config()?.is_none() {
            self.files.replace(&self.path(SPARE_CONFIG), &self.current_config()?.encode()?)?;
        }
        Ok(())
    }

    /// Whether `log.json` says otherwise than its spare, as it does after it was edited or damaged.
    pub fn differs_from_spare(&self) -> Result<bool> {
        self.spare_config()?.map_or(Ok(false), |spare| Ok(spare.encode()? != self.config.encode()?))
    }

    fn spare_config(&self) -> Result<Option<Config>> {
        Config::read_spare(&self.files, &self.dir)
    }
}

pub(super) fn no_key_folder() -> Error {
    Error::BadSetting("there is no home folder for keys; set STEPSEAL_KEY_DIR".into())
}

/// The way to the archive that `log.json` names when it is needed, since eviction may come after the opening.
fn connect_lazily(dir: PathBuf, env: Env) -> Connect {
    let last = Mutex::new(None::<Remote>);
    Arc::new(move || {
        let (file, mut last) = (dir.join(CONFIG), last.lock().unwrap_or_else(PoisonError::into_inner));
        let config = Config::read(&Files(env.disk.clone()), &dir)
            .map_err(|error| DiskError::at("read", &file)(io::Error::other(error)))?;
        let unnamed =
            || Damage::new(&file, 0, Affected::None, "it names no archive, and a segment is evicted");
        let url = config.archive.ok_or_else(unnamed)?.url;
        let remote = last.take().filter(|last| last.url == url).map_or_else(|| env.remote(&url), Ok)?;
        segment::Result::Ok(last.insert(remote).clone())
    })
}

/// The right to write, which one handle in one process has at a time.
pub(crate) struct WriteLock {
    files: Files,
    lock: File,
    queue: File,
}

impl WriteLock {
    pub fn open(files: &Files, dir: &Path) -> Result<Self> {
        let open = |name| files.open(&dir.join(name), Access::Create);
        Ok(Self { files: files.clone(), lock: open(LOCK)?, queue: open(LOCK_QUEUE)? })
    }

    pub fn take(&mut self) -> Result<Lock> {
        // Whoever waits holds the queue, so a busy writer cannot take the lock back ahead of them.
        let _next_in_line = self.queue.lock()?;
        loop {
            let lock = self.lock.lock()?;
            if self.files.is_current(&self.lock)? {
                return Ok(lock);
            }
            // Someone took it for a stale lock and deleted it. Newer writers use the new file.
            self.lock = self.files.open(&self.lock.path, Access::Create)?;
        }
    }
}

//! A log's settings, as `log.json` holds them.

use std::{collections::BTreeSet, ops::RangeInclusive, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    age::{Age, AgeOrOff},
    identity::{CopyMark, Term},
    layout::{CONFIG, SPARE_CONFIG, UNFINISHED},
};
use crate::{
    disk::{Files, absent_as_none, interface::Access},
    error::{Error, ExchangeError, FolderError, Result, SettingError},
    masking::Mask,
    node::{Value, invalid::Invalid, printable},
    segment::{Affected, Damage, SecretCheck, log_id::LogId},
    verify::{VerifierKey, WitnessKey},
};

/// The newest format that this program reads. Each file declares the oldest one that has all that it uses.
pub(crate) const FORMAT: u32 = 2;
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
    pub(crate) fn check_met_by(&self, log: &Config) -> Result<()> {
        let lacks = [
            (self.encrypt && log.encryption.is_none(), "is not encrypted"),
            (self.reproducible && !log.reproducible, "is not reproducible"),
            (self.origin.as_ref().is_some_and(|origin| origin != log.key.origin()), "has another origin"),
        ];
        let lack = lacks.into_iter().find(|&(applies, _)| applies);
        lack.map_or(Ok(()), |(_, lack)| Err(SettingError::Unchangeable(lack.into()).into()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.encrypt && self.reproducible {
            return Err(SettingError::EncryptedAndReproducible.into());
        }
        if !SEGMENT_SIZES.contains(&self.segment_size) {
            return Err(SettingError::SegmentSize.into());
        }
        if self
            .origin
            .as_deref()
            .is_some_and(|origin| !VerifierKey::is_valid_name(origin) || printable(origin) != origin)
        {
            return Err(SettingError::InvalidOrigin.into());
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
    /// It is absent while it is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal_every: Option<AgeOrOff>,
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

        Err(ExchangeError::ErasedSinceMigration(dir.into()).into())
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
pub(crate) struct FixedSettings {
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

impl PartialEq for FixedSettings {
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
    pub fn new(birth: FixedSettings, compact_after: Option<Age>) -> Self {
        let FixedSettings { format, id, key, reproducible, segment_size, encryption } = birth;
        Self {
            format,
            id,
            key,
            reproducible,
            segment_size,
            encryption,
            compact_after,
            seal_every: None,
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
    pub fn with_birth(self, birth: FixedSettings) -> Self {
        let FixedSettings { format, id, key, reproducible, segment_size, encryption } = birth;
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

    /// Returns how soon after an append writers seal it, unless they wait to be told.
    pub fn sealing_interval(&self) -> Option<Age> {
        self.seal_every.unwrap_or(AgeOrOff::ONE_SECOND).0
    }

    pub fn term_number(&self) -> u64 {
        self.term.map_or(0, |term| term.number)
    }

    /// The text of `log.json`. It declares format 2 only if it has something that format 1 lacks.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let has_additions = self.copy.is_some()
            || self.term.is_some()
            || self.migrating_from.is_some()
            || self.seal_every.is_some();
        to_json(&Self { format: if has_additions { 2 } else { 1 }, ..self.clone() })
    }

    pub fn others(&self) -> impl Iterator<Item = &String> {
        self.other_archives.iter().filter(|&url| self.archive.as_ref().is_none_or(|own| own.url != *url))
    }

    pub fn birth(&self) -> FixedSettings {
        let &Self { id, reproducible, segment_size, encryption, .. } = self;
        FixedSettings { format: 1, id, key: self.key.clone(), reproducible, segment_size, encryption }
    }

    /// The spare settings in a folder, unless they are missing or unreadable.
    pub fn read_spare(files: &Files, dir: &Path) -> Result<Option<Self>> {
        let file = dir.join(SPARE_CONFIG);
        let json = absent_as_none(files.read(&file, MAX_CONFIG_BYTES))?;
        Ok(json.and_then(|json| from_json(&file, &json).ok()))
    }

    pub fn read(files: &Files, dir: &Path) -> Result<Self> {
        let file = dir.join(CONFIG);
        let bytes = absent_as_none(files.read(&file, MAX_CONFIG_BYTES))?;
        let absent = || match files.open(&dir.join(UNFINISHED), Access::Read) {
            Ok(_) => Error::Folder(FolderError::Unfinished(dir.to_owned())),
            Err(_) => Error::Folder(FolderError::NoLog(dir.to_owned())),
        };
        from_json(&file, &bytes.ok_or_else(absent)?)
    }
}

pub(crate) const MAX_CONFIG_BYTES: usize = 64 << 10;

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
        Versioned { format } if format > FORMAT => {
            Err(FolderError::NewerFormat { file: file.to_owned(), format }.into())
        }
        _ => Ok(value.decode().map_err(damaged)?),
    }
}

pub(crate) fn to_json(settings: &impl Serialize) -> Result<Vec<u8>> {
    Ok(format!("{:#}\n", Value::encode(settings)?).into_bytes())
}

/// Someone who cosigns a log's checkpoints, as long as each extends the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// What comes before `/add-checkpoint`.
    pub url: String,
    /// Its name and key.
    pub key: WitnessKey,
}

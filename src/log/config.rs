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

/// The newest file format that this program reads. Each file declares the oldest format that has every feature it uses.
pub(crate) const FORMAT: u32 = 2;
const SEGMENT_SIZES: RangeInclusive<u64> = 1..=4 << 30;

/// The choices that are made when a log is created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The log's name in its checkpoints and its key, such as `example.com/agents`. With `None`, a random name is
    /// chosen.
    pub origin: Option<String>,
    /// Whether separate logs of the same steps reach the same root. If so, the seed is fixed, map keys are sorted, and
    /// an absent time stays absent. Withheld payloads can then be guessed from their hashes.
    pub reproducible: bool,
    /// Whether payloads and their salts are encrypted, under a secret that is kept beside the signing key.
    pub encrypt: bool,
    /// The size in bytes at which a segment is closed. A commit is never split, so a segment may end up larger.
    pub segment_size: u64,
    /// How long after a segment is closed writers compact it automatically. With `None` they never do. This setting can
    /// be [changed](super::Location::set_compact_after) later.
    pub compact_after: Option<Age>,
    /// The public half of an Ed25519 key in the [agent](super::Env::agent), which is to sign for the log. With `None`, a
    /// new signing key is stored in the key folder.
    pub agent_key: Option<[u8; 32]>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            origin: None,
            reproducible: false,
            encrypt: false,
            segment_size: 64 << 20,
            compact_after: Some(Age::ZERO),
            agent_key: None,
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

/// A log's identity and settings, as they are stored in `log.json`.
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
    /// The sealing interval, or `None` for the default of one second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal_every: Option<AgeOrOff>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Mask>,
    pub archive: Option<ArchiveState>,
    /// The URLs that the log has begun to move its archive to or from. An erasure must reach these archives too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub other_archives: BTreeSet<String>,
    /// The URL of the store that receives every commit before it is signed. In a copy or a replica, it is the primary's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<Witness>,
    /// The URL of the RFC 3161 authority that dates the log's checkpoints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
    /// Whether a server records each node's writer. It is `None` until the log uses writers in some way, such as by
    /// holding a copy of a node that has one, since a reader of format 1 cannot open the log from then on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writers: Option<bool>,
    /// The format of the log's segments and epochs, if that is newer than 1 and `writers` does not imply it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_format: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyMark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<Term>,
    /// The log that is being migrated into this log. Until the migration is done, nothing else opens this log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from: Option<MigrationSource>,
}

/// The log that a migration copies, as it was when the migration began.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MigrationSource {
    pub log: LogId,
    /// The number of erasure records that the source log had.
    pub erasures: u64,
}

impl MigrationSource {
    /// Fails if the source log has erased something since the migration began, because the unfinished log in `dir` may
    /// hold a copy of the erased payloads.
    pub fn check_same_erasures(self, now: Self, dir: &Path) -> Result<()> {
        if self.erasures == now.erasures {
            return Ok(());
        }

        Err(ExchangeError::ErasedSinceMigration(dir.into()).into())
    }
}

/// The log that a replica follows, and the keys that the replica trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplicaState {
    /// The location of the followed log: an absolute path, or a URL.
    pub source: String,
    /// The verifier keys whose signatures the replica accepts.
    pub keys: Vec<VerifierKey>,
}

/// The settings that never change. Every epoch's signature covers them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FixedSettings {
    /// The format version of the file or response that holds these settings. It is not part of the log's identity.
    pub format: u32,
    pub id: LogId,
    /// The log's first verifier key. Each epoch record names the key that signed it.
    pub key: VerifierKey,
    pub reproducible: bool,
    pub segment_size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<SecretCheck>,
}

impl FixedSettings {
    /// Returns the settings as each epoch's digest covers them.
    pub fn signed_bytes(&self) -> Vec<u8> {
        let encryption = self.encryption.as_ref().map_or(&[][..], |check| &check.0);
        [&[self.reproducible.into()][..], &self.segment_size.to_le_bytes(), encryption].concat()
    }
}

impl PartialEq for FixedSettings {
    fn eq(&self, other: &Self) -> bool {
        let Self { format: _, id, key, reproducible, segment_size, encryption } = self;
        (id, key, reproducible, segment_size, encryption)
            == (&other.id, &other.key, &other.reproducible, &other.segment_size, &other.encryption)
    }
}

/// The location of a log's archive, and how much of the log the archive holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchiveState {
    /// The archive's location: an absolute path, or `s3://BUCKET/PREFIX`.
    pub url: String,
    /// The number of nodes, from the start of the log, that were uploaded and read back.
    pub nodes: u64,
    /// Whether this folder only inherited the archive: it is a backup of the folder that archives there, or it was
    /// restored from the archive.
    pub inherited: bool,
}

impl Config {
    pub fn new(fixed: FixedSettings, compact_after: Option<Age>) -> Self {
        let FixedSettings { format, id, key, reproducible, segment_size, encryption } = fixed;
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
            standby: None,
            witnesses: Vec::new(),
            timestamp: None,
            writers: (format >= 2).then_some(!reproducible),
            storage_format: None,
            replica: None,
            copy: None,
            term: None,
            migrating_from: None,
        }
    }

    /// Returns this configuration with the settings that never change, such as the log's id and first key, taken from
    /// `fixed`.
    pub fn with_fixed_settings(self, fixed: FixedSettings) -> Self {
        let FixedSettings { format, id, key, reproducible, segment_size, encryption } = fixed;
        Self { format, id, key, reproducible, segment_size, encryption, ..self }
    }

    /// Merges in the settings of `old`, the primary that this folder replaces: any masking rules, witnesses and timestamp authority that are
    /// missing here, and its archives, which erasures must reach. If this folder has no archive, it takes over the old
    /// primary's.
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
        self.timestamp = self.timestamp.take().or(old.timestamp.clone());
        self.writers = old.writers.or(self.writers);
        self.other_archives.extend(old.other_archives.iter().cloned());
        match (&self.archive, &old.archive) {
            (None, Some(theirs)) => self.archive = Some(ArchiveState { nodes: 0, ..theirs.clone() }),
            (Some(own), Some(theirs)) if own.url != theirs.url => {
                _ = self.other_archives.insert(theirs.url.clone())
            }
            _ => {}
        }
    }

    /// Returns how the folder became a copy, if it is marked as a copy. A backup in format 1 has no mark, and is
    /// recognised by its inherited archive.
    pub fn copy_mark(&self) -> Option<CopyMark> {
        let is_inherited = self.archive.as_ref().is_some_and(|archive| archive.inherited);
        self.copy.or((is_inherited && self.replica.is_none()).then_some(CopyMark::Backup))
    }

    /// Returns how soon after an append writers seal it, or `None` if they do not seal on a timer.
    pub fn sealing_interval(&self) -> Option<Age> {
        self.seal_every.unwrap_or(AgeOrOff::ONE_SECOND).0
    }

    /// Notes that the log may have merged segments, summaries of erasure records or evicted epochs.
    pub fn declare_format_2(&mut self) {
        if self.writers.is_none() {
            self.storage_format = Some(2);
        }
    }

    pub fn term_number(&self) -> u64 {
        self.term.map_or(0, |term| term.number)
    }

    /// Returns the text of `log.json`. The text declares format 2 only if it uses a field that format 1 lacks.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let has_additions = self.copy.is_some()
            || self.term.is_some()
            || self.migrating_from.is_some()
            || self.seal_every.is_some()
            || self.timestamp.is_some()
            || self.standby.is_some()
            || self.fixed_settings().format > 1
            || self.witnesses.iter().any(|witness| witness.key.is_ml_dsa());
        to_json(&Self { format: if has_additions { 2 } else { 1 }, ..self.clone() })
    }

    pub fn others(&self) -> impl Iterator<Item = &String> {
        self.other_archives.iter().filter(|&url| self.archive.as_ref().is_none_or(|own| own.url != *url))
    }

    pub fn fixed_settings(&self) -> FixedSettings {
        let &Self { id, reproducible, segment_size, encryption, .. } = self;
        let format = if self.writers.is_some() || self.storage_format.is_some() { 2 } else { 1 };
        FixedSettings { format, id, key: self.key.clone(), reproducible, segment_size, encryption }
    }

    /// Reads the spare copy of the settings in `dir`. Returns `None` if the file is missing or cannot be parsed.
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

/// Parses a `log.json`. It fails if the text is damaged or declares a newer format than [`FORMAT`].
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

/// Reads a small JSON file that may be missing or torn, and returns `None` if it is.
pub(crate) fn read_note<T: for<'de> Deserialize<'de>>(files: &Files, path: &Path) -> Result<Option<T>> {
    Ok(files.read_if_present(path)?.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
}

pub(crate) fn to_json(settings: &impl Serialize) -> Result<Vec<u8>> {
    Ok(format!("{:#}\n", Value::encode(settings)?).into_bytes())
}

/// An independent service that cosigns a log's checkpoints, as long as each one extends the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// The witness's base URL, to which `/add-checkpoint` is appended.
    pub url: String,
    /// The witness's name and public key.
    pub key: WitnessKey,
}

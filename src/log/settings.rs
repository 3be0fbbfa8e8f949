//! Reading and changing the settings of a log that exists.

use super::{
    age::{Age, AgeOrOff},
    config::{ArchiveState, Config, ReplicaState},
    location::Location,
    policy::{MASK, UNMASK},
    role::Role,
};
use crate::{
    error::{Error, LookupError, Result, SettingError},
    masking::{Mask, rules::Rule},
};

/// The limit on the total length of all masking patterns, which keeps `log.json` within its size limit.
const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_MASKS: usize = 64;

impl Location {
    /// Returns how soon after an append writers seal it. `None` means that they seal only on request, when they close
    /// and at the end of a segment. It fails if the log cannot be opened.
    pub fn seal_every(&self) -> Result<Option<Age>> {
        Ok(self.folder()?.config.sealing_interval())
    }

    /// Sets how soon after an append writers seal it. `None` turns timed sealing off. Running writers follow the change
    /// too. It fails if the log cannot be opened or `log.json` cannot be written.
    pub fn set_seal_every(&self, age: Option<Age>) -> Result<()> {
        let interval = Some(AgeOrOff(age)).filter(|&interval| interval != AgeOrOff::ONE_SECOND);
        self.change_settings(|config| config.seal_every = interval)
    }

    /// Returns the URL of the authority that timestamps the log's checkpoints, if there is one. It fails if the log
    /// cannot be opened.
    pub fn timestamp_url(&self) -> Result<Option<String>> {
        Ok(self.folder()?.config.timestamp.clone())
    }

    /// Returns whether a server records which token wrote each node. It fails if the log cannot be opened.
    pub fn records_writers(&self) -> Result<bool> {
        Ok(self.folder()?.config.writers == Some(true))
    }

    /// Returns the log's masking rules. It fails if the log cannot be opened.
    pub fn masks(&self) -> Result<Vec<Mask>> {
        Ok(self.folder()?.config.masks.clone())
    }

    /// Adds a masking rule, which applies to every node appended from now on. A rule of the same name is replaced. The
    /// change is recorded as a node, unless the log is reproducible.
    ///
    /// It fails if the rule is invalid, the log would have more than 64 rules or 8 KiB of patterns, the record cannot
    /// be appended, or `log.json` cannot be read or written.
    pub fn add_mask(&self, mask: Mask) -> Result<()> {
        Rule::of(&mask)?;
        let mut all = self.masks()?;
        all.retain(|known| known.name != mask.name);
        let bytes: usize =
            all.iter().chain([&mask]).filter_map(|mask| Some(mask.pattern.as_ref()?.len())).sum();
        if all.len() >= MAX_MASKS || bytes > MAX_PATTERN_BYTES {
            return Err(SettingError::TooManyMasks { masks: MAX_MASKS, bytes: MAX_PATTERN_BYTES }.into());
        }
        if self.masks()?.contains(&mask) {
            return self.update_standby();
        }
        self.record_mask_change(MASK, &mask.name)?;
        self.change_settings(|config| {
            config.masks.retain(|known| known.name != mask.name);
            config.masks.push(mask);
        })
    }

    /// Removes the masking rule with this name. The change is recorded as a node, unless the log is reproducible or the
    /// folder is not the primary. It fails if there is no such rule, the record cannot be appended, or `log.json`
    /// cannot be read or written.
    pub fn remove_mask(&self, name: &str) -> Result<()> {
        if self.masks()?.iter().all(|known| known.name != name) {
            return Err(LookupError::NoMask(name.into()).into());
        }
        self.record_mask_change(UNMASK, name)?;
        self.change_settings(|config| config.masks.retain(|known| known.name != name))
    }

    /// Records that a masking rule is about to change. The pattern is left out, since it may spell a secret.
    ///
    /// A copy or a replica appends nothing, and in a reproducible log the record would change the root.
    fn record_mask_change(&self, kind: &'static str, name: &str) -> Result<()> {
        let folder = self.folder()?;
        if folder.config.reproducible || folder.role()? != Role::Primary {
            return Ok(());
        }
        let writer = self.writer()?;
        writer.append(folder.bare_record(kind, folder.mask_run(), None).name(name))?;
        match writer.close() {
            // The rule takes effect all the same, and storing it reports this.
            Err(Error::Standby(_)) => Ok(()),
            closed => closed.map(drop),
        }
    }

    /// Changes `log.json`, and waits until the log's standby store, if it has one, has the change.
    pub(crate) fn change_settings(&self, change: impl FnOnce(&mut Config)) -> Result<()> {
        self.folder()?.change_config(change)?;
        self.update_standby()
    }

    /// Waits until the log's standby store has the log's nodes and settings, if this folder is a primary that has one.
    /// It fails in a primary that was taken over, since no change there reaches the log.
    pub(crate) fn update_standby(&self) -> Result<()> {
        let folder = self.folder()?;
        if folder.config.standby.is_some() && folder.role()? == Role::Primary
            || folder.was_taken_over(&folder.config)?
        {
            self.writer()?.close()?;
        }
        Ok(())
    }
}

impl Location {
    /// Returns how long after a segment is closed writers compact it automatically, or `None` if they never do. It
    /// fails if the log cannot be opened.
    pub fn compact_after(&self) -> Result<Option<Age>> {
        Ok(self.folder()?.config.compact_after)
    }

    /// Returns the location of the log's archive and how many nodes it holds, or `None` if there is no archive. It
    /// fails if the log cannot be opened.
    pub fn archive_state(&self) -> Result<Option<ArchiveState>> {
        Ok(self.folder()?.config.archive.clone())
    }

    /// Returns the source and keys that this replica follows, or `None` if the folder is not a replica. It fails if the
    /// log cannot be opened.
    pub fn replica_state(&self) -> Result<Option<ReplicaState>> {
        Ok(self.folder()?.config.replica.clone())
    }

    /// Sets how long after a segment is closed writers compact it automatically. With `None` they never do. Running
    /// writers follow the change too. It fails if the log cannot be opened or `log.json` cannot be written.
    pub fn set_compact_after(&self, age: Option<Age>) -> Result<()> {
        self.change_settings(|config| config.compact_after = age)
    }
}

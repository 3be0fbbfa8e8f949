//! Reading and changing the settings of a log that exists.

use super::{
    age::{Age, AgeOrOff},
    config::{ArchiveState, ReplicaState},
    location::Location,
};
use crate::{
    error::{LookupError, Result, SettingError},
    masking::{Mask, rules::Rule},
};

/// So that `log.json` stays within its size.
const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_MASKS: usize = 64;

impl Location {
    /// Returns how soon after an append writers seal it. `None` means that they seal only on request, when they close
    /// and at the end of a segment. It fails if there is no log here.
    pub fn seal_every(&self) -> Result<Option<Age>> {
        Ok(self.folder()?.config.sealing_interval())
    }

    /// Changes [`Self::seal_every`], for writers that are running too. It fails if `log.json` cannot be written.
    pub fn set_seal_every(&self, age: Option<Age>) -> Result<()> {
        let interval = Some(AgeOrOff(age)).filter(|&interval| interval != AgeOrOff::ONE_SECOND);
        self.folder()?.change_config(|config| config.seal_every = interval)
    }

    /// The masking rules.
    pub fn masks(&self) -> Result<Vec<Mask>> {
        Ok(self.folder()?.config.masks.clone())
    }

    /// Masks this in every new node from now on. A rule of the same name is replaced.
    pub fn add_mask(&self, mask: Mask) -> Result<()> {
        Rule::of(&mask)?;
        let mut all = self.masks()?;
        all.retain(|known| known.name != mask.name);
        let bytes: usize =
            all.iter().chain([&mask]).filter_map(|mask| Some(mask.pattern.as_ref()?.len())).sum();
        if all.len() >= MAX_MASKS || bytes > MAX_PATTERN_BYTES {
            return Err(SettingError::TooManyMasks { masks: MAX_MASKS, bytes: MAX_PATTERN_BYTES }.into());
        }
        self.folder()?.change_config(|config| {
            config.masks.retain(|known| known.name != mask.name);
            config.masks.push(mask);
        })
    }

    /// Stops that.
    pub fn remove_mask(&self, name: &str) -> Result<()> {
        if self.masks()?.iter().all(|known| known.name != name) {
            return Err(LookupError::NoMask(name.into()).into());
        }
        self.folder()?.change_config(|config| config.masks.retain(|known| known.name != name))
    }
}

impl Location {
    /// How long after it is closed writers compact a segment by themselves, if they do.
    pub fn compact_after(&self) -> Result<Option<Age>> {
        Ok(self.folder()?.config.compact_after)
    }

    /// Where the log is archived, and how far.
    pub fn archive_state(&self) -> Result<Option<ArchiveState>> {
        Ok(self.folder()?.config.archive.clone())
    }

    /// What the log is a replica of, if it is one.
    pub fn replica_state(&self) -> Result<Option<ReplicaState>> {
        Ok(self.folder()?.config.replica.clone())
    }

    /// Changes [`Self::compact_after`], for writers that are running too.
    pub fn set_compact_after(&self, age: Option<Age>) -> Result<()> {
        self.folder()?.change_config(|config| config.compact_after = age)
    }
}

//! Reading and changing the settings of a log that exists.

use super::{
    age::Age,
    config::{ArchiveState, ReplicaState},
    location::Location,
};
use crate::{
    error::{Error, LookupError, Result, SettingError},
    masking::{Mask, rules::Rule},
};

/// So that `log.json` stays within its size.
const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_MASKS: usize = 64;

impl Location {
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

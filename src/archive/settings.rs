//! The primary's changeable settings, which an archive keeps for restores and repairs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    claim::OwnArchive,
    objects::{Archive, checksummed},
};
use crate::{
    error::{Error, Result},
    log::{
        Age, AgeOrOff, ArchiveState, Settings, Witness,
        config::{Config, FixedSettings},
    },
    masking::Mask,
    segment::{Listing, Object, log_id::LogId},
};

/// The changeable settings that a primary stores in its archive, for restores and repairs: the compaction delay, the
/// sealing interval, masking rules, witnesses, other archives' URLs, the timestamp authority, whether writers are recorded,
/// and the standby store.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct ArchivedSettings {
    compact_after: Option<Age>,
    /// The sealing interval, which is absent while it has its default value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seal_every: Option<AgeOrOff>,

    masks: Vec<Mask>,
    witnesses: Vec<Witness>,
    other_archives: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writers: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standby: Option<String>,
}

impl ArchivedSettings {
    fn of(config: Config) -> Self {
        Self {
            compact_after: config.compact_after,
            seal_every: config.seal_every,
            masks: config.masks,
            witnesses: config.witnesses,
            other_archives: config.other_archives,
            timestamp: config.timestamp,
            writers: config.writers,
            standby: config.standby,
        }
    }

    fn apply_to(self, config: Config) -> Config {
        let Self { compact_after, seal_every, masks, witnesses, other_archives, timestamp, writers, standby } =
            self;
        Config {
            compact_after,
            seal_every,
            masks,
            witnesses,
            other_archives,
            timestamp,
            writers,
            standby,
            ..config
        }
    }
}

fn newest_number(listing: &Listing) -> Option<u64> {
    listing
        .objects()
        .rev()
        .find_map(|object| if let Object::Settings(number) = object { Some(number) } else { None })
}

impl Archive {
    /// Returns the newest archived settings. An archive has none if only format 1 or a replica has written to it.
    pub(crate) fn settings(&self, log: LogId, listing: &Listing) -> Result<Option<ArchivedSettings>> {
        newest_number(listing).map(|number| self.read_checksummed(log, Object::Settings(number))).transpose()
    }

    /// Returns the newest archived settings, or `None` if there are none or they are damaged.
    fn intact_settings(&self, log: LogId, listing: &Listing) -> Result<Option<ArchivedSettings>> {
        match self.settings(log, listing) {
            Err(Error::Damaged(_)) => Ok(None),
            settings => settings,
        }
    }

    /// Returns the primary's settings, if the archive has an intact copy of them.
    pub(crate) fn settings_of_primary(
        &self,
        fixed: FixedSettings,
        listing: &Listing,
    ) -> Result<Option<Config>> {
        self.settings_for_copy(fixed, listing).map(|found| found.are_whole.then_some(found.config))
    }

    /// Returns the settings for a folder that is restored or repaired from this archive, and will read from it.
    pub(crate) fn settings_for_copy(&self, fixed: FixedSettings, listing: &Listing) -> Result<OtherSettings> {
        let format = fixed.format;
        let mut config = Config::new(fixed, Settings::default().compact_after);
        config.archive = Some(ArchiveState { url: self.0.url.clone(), nodes: 0, inherited: true });
        let settings = self.intact_settings(config.id, listing)?;
        let are_whole = settings.is_some();
        if let Some(settings) = settings {
            config = settings.apply_to(config);
        }
        if format > 1 {
            config.declare_format_2();
        }
        Ok(OtherSettings { place: self.0.url.clone(), config, are_whole })
    }
}

impl OwnArchive {
    /// Uploads a primary's settings, unless they equal the newest archived ones. It does nothing for a replica, and
    /// fails if the upload does.
    pub fn keep_settings(&self, listing: &Listing, config: Config) -> Result<()> {
        let id = config.id;
        let is_replica = config.replica.is_some();
        let settings = ArchivedSettings::of(config);
        if is_replica || self.intact_settings(id, listing)?.as_ref() == Some(&settings) {
            return Ok(());
        }
        let object = Object::Settings(newest_number(listing).map_or(0, |last| last + 1));
        self.ensure(object, &checksummed(id, object, &settings)?)
    }
}

/// The settings found in another copy of the log, or in an archive.
pub(crate) struct OtherSettings {
    pub place: String,
    pub config: Config,
    /// Whether `config` includes the primary's masks, witnesses and `compact_after`. A replica's settings do not.
    pub are_whole: bool,
}

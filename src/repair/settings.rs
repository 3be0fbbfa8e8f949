//! Recovering a damaged or missing `log.json`: from the folder's spare if possible, and otherwise from a copy.

use super::lost::LostSetting;
use crate::{
    archive::settings::OtherSettings,
    disk::{Files, absent_as_none},
    error::{Error, ExchangeError, FolderError, Result, top::unless_damaged},
    log::{
        Location, ReplicaState,
        config::{Config, FixedSettings},
        epoch::{
            extent::DurableMark,
            file::Epochs,
            record::{EpochRecord, RECORD_BYTES},
        },
        folder::Folder,
        identity::{CopyMark, Term},
        layout::EPOCHS,
        lock::WriteLock,
        standby::notes::Notes,
    },
};

/// Rewrites `log.json` if it is damaged, missing, or not what the first epoch signed. Returns the settings that could
/// not be recovered, or `None` if nothing was rewritten. It fails if `other` is of another log.
pub(crate) fn mend_settings(
    log: &Location,
    other: Option<&OtherSettings>,
) -> Result<Option<Vec<LostSetting>>> {
    let files = Files(log.env.disk.clone());
    // Epoch 0 is in the second slot once later ones are evicted.
    let slots =
        absent_as_none(files.read(&log.dir.join(EPOCHS), 2 * RECORD_BYTES as usize))?.unwrap_or_default();
    let began_so = |fixed: &FixedSettings| {
        let first =
            slots.chunks(RECORD_BYTES as usize).find_map(|record| EpochRecord::decode(record, fixed, 0));
        first.is_some_and(|first| first.is_signed(fixed, None))
    };
    let spare = Config::read_spare(&files, &log.dir)?;
    let own = Config::read(&files, &log.dir);
    // Where the first epoch is damaged too, a copy that agrees with the spare settles it.
    let is_right = |config: &Config| {
        let is_contradicted = own.as_ref().is_ok_and(|own| own.fixed_settings() != config.fixed_settings());
        began_so(&config.fixed_settings())
            || !is_contradicted
                && other.is_some_and(|other| other.config.fixed_settings() == config.fixed_settings())
    };

    let mut lost = Vec::new();
    let signed = other.filter(|other| began_so(&other.config.fixed_settings()));
    let (config, is_new) = match (own.clone(), spare.filter(is_right), signed) {
        (Ok(own), ..) if is_right(&own) => (own, false),
        (Ok(_) | Err(Error::Damaged(_) | Error::Folder(FolderError::NoLog(_))), Some(spare), _) => {
            (spare, true)
        }
        (Ok(own), None, Some(other)) => (own.with_fixed_settings(other.config.fixed_settings()), true),
        (Err(Error::Damaged(_) | Error::Folder(FolderError::NoLog(_))), None, Some(other)) => {
            (settings_from(log, other, &mut lost)?, true)
        }
        (own, ..) => (own?, false),
    };
    if let Some(other) = other.filter(|other| other.config.fixed_settings() != config.fixed_settings()) {
        return Err(ExchangeError::OtherLog(other.place.clone()).into());
    }
    if is_new {
        let _writing = WriteLock::open(&files, &log.dir)?.take()?;
        Folder::new(&log.dir, &log.env, config.clone()).store_config(&config)?;
    } else {
        // An earlier repair may have been killed just after it renamed the file.
        files.sync_dir(&log.dir)?;
    }
    Ok(is_new.then_some(lost))
}

/// Builds settings from a copy's, for a folder that has lost its own. The folder's role is never taken from the copy.
fn settings_from(log: &Location, other: &OtherSettings, lost: &mut Vec<LostSetting>) -> Result<Config> {
    let OtherSettings { place, config: theirs, are_whole } = other;
    let folder = log.unlocked(Folder::new(&log.dir, &log.env, theirs.clone()))?;
    let mut config = Config { replica: None, copy: None, term: None, ..theirs.clone() };
    lost.push(match are_whole {
        true => LostSetting::LaterChanges(place.clone()),
        false => LostSetting::Changeable(place.clone()),
    });
    if theirs.replica.is_some() {
        (config.archive, config.other_archives) = Default::default();
        lost.push(LostSetting::Archive);
    }

    // The copy may date from before the log had its standby store, without which this folder could fork it.
    if let Some((url, contents)) = Notes(&folder).open_store()? {
        config.standby = Some(url);
        config.archive = contents.archive.or(config.archive);
    }

    let own_id = folder.id()?;
    let record = folder.primary_record()?.filter(|record| record.folder == own_id);
    // Only a replica's mark has no boot's id, on a system that has such ids.
    let was_replica = DurableMark::read(&folder)?.is_some_and(|mark| mark.boot_id == [0; 16])
        && log.env.disk.boot_id() != [0; 16];
    if was_replica {
        let last_key = unless_damaged(Epochs::open(&folder, 0))?.map(|epochs| epochs.last.key);
        let source = theirs.replica.as_ref().map_or(place, |replica| &replica.source).clone();
        lost.push(LostSetting::ReplicaSource(source.clone()));
        config.replica = Some(ReplicaState { source, keys: vec![last_key.unwrap_or(theirs.key.clone())] });
        config.witnesses.clear();
    } else if let Some(record) = &record {
        config.term = (record.term > 0).then_some(Term { number: record.term, folder: own_id });
    } else {
        config.copy = Some(CopyMark::Repaired);
        lost.push(LostSetting::Role);
    }
    if let Some(archive) = &mut config.archive {
        archive.inherited = was_replica || record.is_none();
    }
    Ok(config)
}

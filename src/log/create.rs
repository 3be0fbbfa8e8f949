//! Making a new log. Its `log.json` is written last, so a crash leaves a whole log or none.

use std::path::Path;

use super::{
    config::{Config, FixedSettings, MigrationSource, Settings},
    env::Env,
    epoch::record::{EpochRecord, UnsignedEpoch},
    folder::Folder,
    key_folder::KeyFolder,
    layout::{CONFIG, DISPOSABLE, EPOCHS, LOCK, LOCK_QUEUE, SEGMENTS, SPARE_CONFIG},
    lock::WriteLock,
};
use crate::{
    disk::{Files, Lock, absent_as_none, interface::Access},
    error::{FolderError, Result},
    merkle::{hash::Hash, size::TreeSize},
    segment::{self, Hot, Position, SecretCheck, Tier, log_id::LogId},
};

pub(crate) fn create(
    dir: &Path,
    key_dir: &Path,
    env: &Env,
    settings: &Settings,
    migrating_from: Option<MigrationSource>,
) -> Result<()> {
    settings.check()?;
    let _lock = claim(&Files(env.disk.clone()), dir)?;
    let id = LogId(env.random_bytes());
    let origin = settings.origin.clone().unwrap_or_else(|| format!("stepseal/{id:.16}"));
    let keys = KeyFolder::new(&Files(env.disk.clone()), key_dir, id);
    let key = keys.new_key(&origin, settings.agent_key.as_ref(), env)?;
    let &Settings { reproducible, segment_size, compact_after, .. } = settings;
    let secret = settings.encrypt.then(|| env.random_bytes());
    let encryption = secret.as_ref().map(SecretCheck::of);
    // A reproducible log records no writers, and so needs nothing that format 1 lacks.
    let format = if reproducible { 1 } else { 2 };
    let fixed = FixedSettings { format, id, key: key.public.clone(), reproducible, segment_size, encryption };
    let folder = Folder::new(dir, env, Config { migrating_from, ..Config::new(fixed, compact_after) });

    secret.iter().try_for_each(|secret| keys.add_payload_secret(secret))?;
    keys.add(&key)?;
    keys.remember(&key.checkpoint(env, TreeSize(0), Hash::empty())?)?;
    keys.set_primary(&folder.record_as_primary(None, 0)?)?;
    // Epoch 0 is the empty log, so that there is always a checkpoint to read without the key.
    let empty = UnsignedEpoch::after(&folder, None, Position::start_of(0), Hash::empty());
    fill(&folder, &EpochRecord::sign(&folder, &key, None, empty)?)
}

/// Creates `dir` if needed, and takes its write lock. It fails if the folder holds a log or unrelated files.
pub(crate) fn claim(files: &Files, dir: &Path) -> Result<Lock> {
    files.create_dirs(dir)?;
    // If the lock file exists, another process may be creating a log here, so the folder is checked only under the
    // lock.
    let names = files.list(dir)?;
    if !names.iter().any(|name| name == LOCK) {
        check_vacant(files, dir, &names)?;
    }
    let lock = WriteLock::open(files, dir)?.take()?;
    check_vacant(files, dir, &files.list(dir)?).map(|()| lock)
}

/// Writes the files of an empty log: the first segment, the epochs file with `first_epoch`, and lastly `log.json`.
pub(crate) fn fill(folder: &Folder, first_epoch: &EpochRecord) -> Result<()> {
    folder.files.create_dirs(&folder.path(SEGMENTS))?;
    folder.files.replace(&folder.segment_path(Tier::Hot, 0), &Hot::header(folder.config.id, 0))?;
    folder.files.replace(&folder.path(EPOCHS), &first_epoch.record)?;
    folder.store_config(&folder.config)
}

/// Checks that the folder is empty, or holds only what a crashed attempt to create a log left behind.
fn check_vacant(files: &Files, dir: &Path, names: &[String]) -> Result<()> {
    if names.iter().any(|name| name == CONFIG) {
        return Err(FolderError::Exists(dir.to_owned()).into());
    }
    let began_here = names.iter().any(|name| name == LOCK);
    // A new volume has `lost+found`. Until `segments` is synced, a power cut may keep any of the `early` names without
    // the others.
    let early = ["lost+found", LOCK, LOCK_QUEUE, SEGMENTS];
    let later = [EPOCHS, CONFIG, SPARE_CONFIG];
    // If the creator was killed just before its last sync, other commands found a log here and may have added to it.
    // A power cut can then take `log.json` and keep what they had not synced.
    let is_left_over = |name: &str| {
        later.contains(&name)
            || DISPOSABLE.contains(&name)
            || files.list(&dir.join(name)).is_ok_and(|inside| inside.is_empty())
    };
    let is_harmless =
        |name: &String| early.contains(&&**name) || began_here && is_left_over(name.trim_end_matches(".tmp"));
    let mut segment_bytes = 0;
    for name in absent_as_none(files.list(&dir.join(SEGMENTS)))?.unwrap_or_default() {
        segment_bytes = segment_bytes.max(files.open(&dir.join(SEGMENTS).join(name), Access::Read)?.size()?);
    }
    if names.iter().all(is_harmless) && segment_bytes <= segment::HEADER_BYTES {
        Ok(())
    } else {
        Err(FolderError::NotEmpty(dir.to_owned()).into())
    }
}

//! A folder that is being filled with a copy of a log. It becomes a log only when the copy has passed an audit.

use std::{path::Path, sync::Arc};

use crate::{
    audit::{Audit, AuditOptions, audit_folder},
    disk::{Files, Lock, absent_as_none},
    error::{FolderError, Result},
    log::{
        FolderReader,
        config::{Config, MAX_CONFIG_BYTES, from_json},
        folder::Folder,
        layout::{CONFIG, INDEX, LOCK, LOCK_QUEUE, MARK, SEGMENTS, SPARE_CONFIG, UNFINISHED},
        lock::WriteLock,
    },
    segment::LogId,
};

/// Checks that a folder is missing or empty, or holds only an unfinished copy of the log `log`.
pub(crate) fn check_vacant(files: &Files, dir: &Path, log: LogId) -> Result<()> {
    let names = absent_as_none(files.list(dir))?.unwrap_or_default();
    let marker = dir.join(UNFINISHED);
    let copy_of = absent_as_none(files.read(&marker, MAX_CONFIG_BYTES))?;
    let is_ours =
        copy_of.is_some_and(|json| from_json::<Config>(&marker, &json).is_ok_and(|found| found.id == log));
    let is_harmless =
        |name: &String| [LOCK, LOCK_QUEUE, UNFINISHED, "lost+found"].contains(&name.trim_end_matches(".tmp"));
    match names.iter().any(|name| name == CONFIG) {
        true => Err(FolderError::Exists(dir.to_owned()).into()),
        false if is_ours || names.iter().all(is_harmless) => Ok(()),
        false => Err(FolderError::NotEmpty(dir.to_owned()).into()),
    }
}

pub(crate) struct StagingFolder {
    pub folder: Arc<Folder>,
    _lock: Lock,
}

impl StagingFolder {
    /// Locks a new or empty folder, or an unfinished copy of the same log, and marks it as an unfinished copy. It
    /// deletes any old index files, and the segment files whose names `keep` rejects. It fails if the folder holds a
    /// log or other files.
    pub fn begin(folder: Arc<Folder>, keep: impl Fn(&str) -> bool) -> Result<Self> {
        let Folder { dir, env, config, .. } = &*folder;
        let files = Files(env.disk.clone());
        let marker = dir.join(UNFINISHED);
        files.create_dirs(dir)?;
        check_vacant(&files, dir, config.id)?;
        let lock = WriteLock::open(&files, dir)?.take()?;
        check_vacant(&files, dir, config.id)?;

        files.replace(&marker, &config.encode()?)?;
        files.remove(&dir.join(MARK))?;
        for (part, keep) in [(SEGMENTS, &keep as &dyn Fn(&str) -> bool), (INDEX, &|_| false)] {
            let part = dir.join(part);
            files.create_dirs(&part)?;
            files
                .list(&part)?
                .iter()
                .filter(|name| !keep(name))
                .try_for_each(|name| files.remove(&part.join(name)))?;
        }
        Ok(Self { folder: folder.clone(), _lock: lock })
    }

    /// Builds the copy's index, audits the copy, and then puts `log.json` in place so that it opens as a log. It fails
    /// if the audit does.
    pub fn finish(self, options: &AuditOptions<'_>) -> Result<Audit> {
        // If this fails, the audit reports why.
        let _ = FolderReader::open(self.folder.clone());
        let audit = audit_folder(&self.folder, options)?;
        let Folder { files, config, .. } = &*self.folder;
        if audit.unerased > 0 || !audit.outdated.is_empty() {
            self.folder.begin_erasing(0)?;
        }
        files.replace(&self.folder.path(SPARE_CONFIG), &config.encode()?)?;
        files.replace(&self.folder.path(UNFINISHED), &config.encode()?)?;
        files.rename(&self.folder.path(UNFINISHED), &self.folder.path(CONFIG))?;
        files.sync_dir(&self.folder.dir)?;
        Ok(audit)
    }
}

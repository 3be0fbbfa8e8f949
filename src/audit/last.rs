//! The record of this user's last audit of a folder. It is kept in the key folder, so that a log cannot vouch for
//! itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folder::Audit;
use crate::{
    disk::{Lock, files::unless_hidden, interface::Access},
    error::{Error, Result},
    log::{FolderReader, Lag, Location, Role, config::to_json, folder::Folder, identity::FolderId},
    merkle::{hash::Hash, size::TreeSize},
    node::{Time, Value},
};

const AUDITS: &str = "audits";
const MAX_FILE_BYTES: usize = 64 << 10;

/// The outcome of an audit that was made on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastAudit {
    /// The time at which the audit ended.
    pub time: Time,
    /// The signed size and root that the audit verified, or the reason why it failed.
    pub outcome: Result<(TreeSize, Hash), String>,
    /// Whether the caller gave a trusted key. If not, the audit used the key that the log names.
    pub was_key_given: bool,
    /// The optional checks that the audit included.
    #[serde(default)]
    pub extras: ExtraChecks,
    /// The number of evicted nodes of which the audit checked only the ids.
    pub unread: u64,
    /// The largest tree that has passed an audit. Later audits check that the folder still extends it.
    #[serde(default)]
    pub(crate) passed: Option<Passed>,
}

/// The checks that an audit made beyond the folder itself and its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtraChecks {
    /// Whether the log had to extend an old checkpoint.
    pub since: bool,
    /// Whether the log had to satisfy a witness policy.
    pub policy: bool,
    /// Whether the log's archive was checked.
    pub deep: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Passed {
    tree: (TreeSize, Hash),
    folder: Option<FolderId>,
}

impl LastAudit {
    /// Builds the record of an audit that has just ended.
    pub(crate) fn of(
        log: &Location,
        audit: Result<&Audit, &Error>,
        was_key_given: bool,
        extras: ExtraChecks,
    ) -> Self {
        let outcome = audit.map(|audit| audit.epoch.checkpoint.tree()).map_err(ToString::to_string);
        let unread = audit.iter().flat_map(|audit| &audit.unread).map(|nodes| nodes.end - nodes.start).sum();
        let folder = log.env.disk.identify(&log.dir).ok().map(FolderId::from);
        let passed = outcome.as_ref().ok().map(|&tree| Passed { tree, folder });
        Self { time: (log.env.clock)(), outcome, was_key_given, extras, unread, passed }
    }

    /// Returns the record to keep once a `newer` audit has followed this one. A failure stays on record until an audit
    /// passes that is at least as strict, since a laxer one may not have looked for the same fault.
    pub(crate) fn followed_by(self, newer: Self) -> Self {
        let passed = self.passed().into_iter().chain(newer.passed).max_by_key(|passed| passed.tree.0);
        let is_laxer = self.checks().into_iter().zip(newer.checks()).any(|(then, now)| then && !now);
        match (&self.outcome, &newer.outcome) {
            (Err(_), Ok(_)) if is_laxer => Self { passed, ..self },
            (Err(_), Err(_)) => {
                let [was_key_given, since, policy, deep] =
                    std::array::from_fn(|n| self.checks()[n] || newer.checks()[n]);
                Self { passed, was_key_given, extras: ExtraChecks { since, policy, deep }, ..newer }
            }
            _ => Self { passed, ..newer },
        }
    }

    fn checks(&self) -> [bool; 4] {
        [self.was_key_given, self.extras.since, self.extras.policy, self.extras.deep]
    }

    /// Returns the largest tree that has passed an audit. A record from format 1 has only its outcome to go by.
    fn passed(&self) -> Option<Passed> {
        self.passed.or(self.outcome.as_ref().ok().map(|&tree| Passed { tree, folder: None }))
    }

    /// Returns this record, turned into a failure if the log no longer extends the tree that the audit verified.
    pub(crate) fn held_to(self, reader: &FolderReader) -> Self {
        let still = |tree| {
            let extends = reader.with_view(|view| view.check_extends(tree));
            extends.map(|()| tree).map_err(|error| format!("it passed then, but now {error}"))
        };
        Self { outcome: self.outcome.and_then(still), ..self }
    }
}

/// Returns this user's last audit of the folder, if there was one. An audit that passed is reported as failed if the
/// log no longer extends the tree that it verified.
///
/// It fails if reading the stored record gives an I/O error. A malformed record counts as no audit.
pub fn last(log: &Location, reader: &FolderReader) -> Result<Option<LastAudit>> {
    Ok(stored_audit(log, &reader.folder)?.map(|last| last.held_to(reader)))
}

/// Stores an audit's outcome in the key folder, merged with the previous record, for [`last`] to return.
pub(crate) fn note_audit(log: &Location, newer: LastAudit) -> Result<()> {
    let folder = log.folder()?;
    let _lock = lock_audits(log, &folder)?;
    let last = match stored_audit(log, &folder)? {
        Some(older) => older.followed_by(newer),
        None => newer,
    };
    Ok(folder.files.replace(&audit_path(log, &folder)?, &to_json(&last)?)?)
}

/// Fails if audit outcomes cannot be stored. In that case, an audit later than the one on record may have failed.
#[cfg(feature = "net")]
pub(crate) fn check_audits_are_kept(log: &Location, folder: &Folder) -> Result<()> {
    let _lock = lock_audits(log, folder)?;
    let temporary = folder.files.new_draft(&audit_path(log, folder)?)?;
    Ok(folder.files.remove(&temporary.path)?)
}

/// Fails if the folder no longer extends the tree that an earlier audit verified in it. If an older copy has since been
/// put at the same path, it returns how far that copy is behind instead.
pub(crate) fn lag_behind_last_audit(log: &Location, audit: &Audit) -> Result<Option<Lag>> {
    let folder = log.folder()?;
    let passed = stored_audit(log, &folder)?.and_then(|last| last.passed());
    let Some(passed) = passed.filter(|passed| passed.tree != audit.epoch.checkpoint.tree()) else {
        return Ok(None);
    };
    let role = if passed.folder == Some(folder.id()?) { Role::Primary } else { audit.role };
    FolderReader::open_untouched(folder.clone())?.lag_behind(role, passed.tree, &audit_path(log, &folder)?)
}

/// Deletes the audit record of whatever was at this path before this user made a new copy there.
pub(crate) fn forget_audits(log: &Location, folder: &Folder) {
    // Without a key folder that can be written, there is no record to forget.
    if let Ok(path) = audit_path(log, folder) {
        let _ = folder.files.remove(&path);
    }
}

pub(crate) fn stored_audit(log: &Location, folder: &Folder) -> Result<Option<LastAudit>> {
    let Ok(path) = audit_path(log, folder) else { return Ok(None) };
    let json = unless_hidden(folder.files.read(&path, MAX_FILE_BYTES))?;
    Ok(json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
}

fn lock_audits(log: &Location, folder: &Folder) -> Result<Lock> {
    let dir = log.outside_key_dir()?.join(AUDITS);
    if folder.files.identify(&dir).is_err() {
        folder.files.create_dirs(&dir)?;
    }
    Ok(folder.files.open(&dir.join("lock"), Access::Create)?.lock()?)
}

/// Returns the path of the folder's audit record. Each copy of a log has its own.
fn audit_path(log: &Location, folder: &Folder) -> Result<PathBuf> {
    let dir = log.dir.canonicalize().unwrap_or_else(|_| log.dir.clone());
    let copy = blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex();
    Ok(log.outside_key_dir()?.join(AUDITS).join(format!("{}.{copy:.16}.json", folder.config.id)))
}

//! What this user's last audit of a log found. It is kept beside the keys, so that a folder cannot vouch for itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Audit, Fault, Log, Reader, Result,
    folder::{Folder, to_json},
};
use crate::{TreeSize, Value, disk::absent_as_none, merkle::Hash, node::Time};

const AUDITS: &str = "audits";
const MOST_FILE_BYTES: usize = 64 << 10;

/// The outcome of an audit that was made on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastAudit {
    /// When it ended.
    pub time: Time,
    /// The signed size and root that it found true, or why it failed.
    pub outcome: Result<(TreeSize, Hash), String>,
    /// Whether the key was given, and not taken from the log.
    pub was_key_given: bool,
    /// How many evicted nodes it knew only by their ids.
    pub unread: u64,
}

impl Log {
    /// Keeps the outcome for [`Self::last_audit`], unless the audit could not be made.
    pub(crate) fn note_audit(&self, audit: &Result<Audit>, was_key_given: bool) -> Result<()> {
        let outcome = match audit {
            Ok(audit) => Ok(audit.epoch.checkpoint.tree()),
            Err(error) if error.fault() == Fault::Check => Err(error.to_string()),
            Err(_) => return Ok(()),
        };
        let unread = audit.iter().flat_map(|audit| &audit.unread).map(|nodes| nodes.end - nodes.start).sum();
        let (folder, last) =
            (self.folder()?, LastAudit { time: (self.env.clock)(), outcome, was_key_given, unread });
        folder.files.create_dirs(&self.outside_key_dir()?.join(AUDITS))?;
        Ok(folder.files.replace(&self.audit_path(&folder)?, &to_json(&last)?)?)
    }

    /// The last audit of this folder by this user. One that passed counts as failed if the log no longer extends
    /// what it saw.
    pub fn last_audit(&self, reader: &Reader) -> Result<Option<LastAudit>> {
        let Ok(path) = self.audit_path(&reader.folder) else { return Ok(None) };
        let json = absent_as_none(reader.folder.files.read(&path, MOST_FILE_BYTES))?;
        let last: Option<LastAudit> = json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok());
        let still = |tree| {
            let extends = reader.with_view(|view| view.check_extends(tree));
            extends.map(|()| tree).map_err(|error| format!("it passed then, but now {error}"))
        };
        Ok(last.map(|last| LastAudit { outcome: last.outcome.and_then(still), ..last }))
    }

    /// Each copy of a log has its own.
    fn audit_path(&self, folder: &Folder) -> Result<PathBuf> {
        let dir = self.dir.canonicalize().unwrap_or_else(|_| self.dir.clone());
        let copy = blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex();
        Ok(self.outside_key_dir()?.join(AUDITS).join(format!("{}.{copy:.16}.json", folder.config.id)))
    }
}

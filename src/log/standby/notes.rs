//! The files in which a primary keeps what it knows of its standby store.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    head::{Contents, Digest, SignedHead, State},
    store::StoredHead,
};
use crate::{
    disk::absent_as_none,
    error::{Error, Result},
    log::{
        config::{read_note, to_json},
        folder::Folder,
        layout::STANDBY,
    },
    node::Time,
};

const CONFIRMED: &str = "confirmed";
const FAILURE: &str = "failure";
const PAUSE: &str = "pause";
/// The longest time for which writers pause while a segment is closed.
pub(crate) const MAX_PAUSE: Duration = Duration::from_secs(8);

/// The head that a folder last sent, or was about to send, and the tag of the head that it replaces.
pub(crate) struct Intent {
    pub signed: SignedHead,
    pub replaces: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct IntentFile {
    url: String,
    head: String,
    replaces: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Confirmation {
    head: Digest,
    tag: String,
}

/// The reason why sealing through a standby store fails, and the time at which it first did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StandbyFailure {
    /// The time of the first failure since the last success.
    pub since: Time,
    /// The message of the latest failure.
    pub cause: String,
}

/// A primary's notes on its standby store. Only the intent is synced, since the rest can be found out again.
#[derive(Clone, Copy)]
pub(crate) struct Notes<'a>(pub &'a Folder);

impl Notes<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path(STANDBY).join(name)
    }

    /// Returns the path of the intent for the store at `url`. Each store has its own, so that moving is safe to interrupt.
    fn intent_path(&self, url: &str) -> PathBuf {
        self.path(&format!("{}.head", hex::encode(&Digest::of(url.as_bytes()).0[..8])))
    }

    /// Returns the head that the folder last sent to `url`, or `None` if that record is missing or damaged.
    pub fn intent(&self, url: &str) -> Result<Option<Intent>> {
        let file: Option<IntentFile> = read_note(&self.0.files, &self.intent_path(url))?;
        Ok(file.and_then(|file| {
            Some(Intent { signed: SignedHead::parse(file.head.as_bytes())?, replaces: file.replaces })
        }))
    }

    /// Returns the URL of the store to which the folder last sent an open head, if there is one, and that head's contents.
    pub fn open_store(&self) -> Result<Option<(String, Contents)>> {
        let files = &self.0.files;
        let names = absent_as_none(files.list(&self.0.path(STANDBY)))?.unwrap_or_default();
        for name in names.iter().filter(|name| name.ends_with(".head")) {
            if let Some(IntentFile { url, head, .. }) = read_note(files, &self.path(name))?
                && let Some(State::Open(contents)) =
                    SignedHead::parse(head.as_bytes()).map(|signed| signed.head.state)
            {
                return Ok(Some((url, *contents)));
            }
        }
        Ok(None)
    }

    /// Deletes the record of what was sent to the store at `url`.
    pub fn forget(&self, url: &str) -> Result<()> {
        Ok(self.0.files.discard(&self.intent_path(url))?)
    }

    /// Creates the folder for the notes, unless it exists.
    pub fn prepare(&self) -> Result<()> {
        Ok(self.0.files.create_dirs(&self.0.path(STANDBY))?)
    }

    /// Durably records a head that is about to be sent.
    pub fn intend(&self, url: &str, intent: &Intent) -> Result<()> {
        let file = IntentFile {
            url: url.into(),
            head: intent.signed.text.clone(),
            replaces: intent.replaces.clone(),
        };
        Ok(self.0.files.replace(&self.intent_path(url), &to_json(&file)?)?)
    }

    /// Returns the head of `intent` as the store has it, if the store is known to have taken it.
    pub fn confirmed(&self, intent: &Intent) -> Result<Option<StoredHead>> {
        let note: Option<Confirmation> = read_note(&self.0.files, &self.path(CONFIRMED))?;
        let note = note.filter(|note| note.head == intent.signed.digest());
        Ok(note.map(|note| StoredHead { signed: intent.signed.clone(), tag: note.tag }))
    }

    pub fn confirm(&self, stored: &StoredHead) -> Result<()> {
        self.write(CONFIRMED, &Confirmation { head: stored.signed.digest(), tag: stored.tag.clone() })
    }

    /// Returns why the last request to the store failed, or `None` if it did not.
    pub fn failure(&self) -> Result<Option<StandbyFailure>> {
        read_note(&self.0.files, &self.path(FAILURE))
    }

    /// Records a failure of the store, or with `None` its recovery.
    pub fn set_failure(&self, error: Option<&Error>) -> Result<()> {
        let Some(error) = error else { return Ok(self.0.files.remove(&self.path(FAILURE))?) };
        let since = self.failure()?.map_or_else(|| (self.0.env.clock)(), |earlier| earlier.since);
        self.write(FAILURE, &StandbyFailure { since, cause: error.to_string() })
    }

    /// Asks every writer to commit nothing for this long, so that a segment can end where the store has confirmed it. The
    /// request lapses by itself, so a store that hangs or a process that dies stops no appends for longer.
    pub fn pause(&self, length: Duration) -> Result<()> {
        self.write(PAUSE, &Time((self.0.env.clock)().0 + length.min(MAX_PAUSE).as_nanos() as i64))
    }

    pub fn end_pause(&self) -> Result<()> {
        Ok(self.0.files.remove(&self.path(PAUSE))?)
    }

    pub fn is_paused(&self) -> Result<bool> {
        let Some(Time(until)) = read_note(&self.0.files, &self.path(PAUSE))? else { return Ok(false) };
        // A clock that was set back must not lengthen the pause.
        Ok((1..=MAX_PAUSE.as_nanos() as i64).contains(&until.saturating_sub((self.0.env.clock)().0)))
    }

    fn write(&self, name: &str, note: &impl Serialize) -> Result<()> {
        Ok(self.0.files.write_note(&self.path(name), &to_json(note)?)?)
    }
}

//! A primary's side of the protocol with its standby store: writing heads one after another, and settling unclear replies.

use super::{
    head::{Contents, ObjectRef, SignedHead, State, Turn},
    notes::{Intent, Notes},
    pieces,
    settings::CarriedSettings,
    store::{StandbyStore, StoredHead, settings_name},
};
use crate::{
    disk::{Lock, interface::Access},
    error::{Error, KeyError, Result, StandbyError},
    log::{
        config::to_json,
        epoch::record::{EpochRecord, UnsignedEpoch},
        folder::Folder,
        identity::CopyMark,
        layout::LOCK_STANDBY,
    },
    merkle::hash::Hash,
    segment::Position,
    verify::VerifierKey,
};
use std::cell::Cell;

/// How often a head is sent in one call, when the store refuses it for a reason that sending it again can cure.
const ATTEMPTS: usize = 3;

/// The end of a log, as a writer saw it under the write lock after reading the unsealed nodes back.
pub(crate) struct Tip {
    pub last: EpochRecord,
    pub end: Position,
    pub root: Hash,
    /// The key that is to sign the next epoch.
    pub key: VerifierKey,
}

/// Takes the lock that lets one of a folder's handles at a time write heads. It is never taken under the write lock.
pub(crate) fn lock(folder: &Folder) -> Result<Lock> {
    Ok(folder.files.open(&folder.path(LOCK_STANDBY), Access::Create)?.lock()?)
}

/// A primary's dealings with one standby store. The caller must hold the [`lock`].
pub(crate) struct Session<'a> {
    folder: &'a Folder,
    pub store: StandbyStore,
    /// Whether the store has confirmed a head in this session. Work that needs no request shows nothing of the store.
    pub has_answered: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(folder: &'a Folder, url: &str) -> Result<Self> {
        Ok(Self { folder, store: StandbyStore::of(folder, url)?, has_answered: false.into() })
    }

    /// Returns the last head that this folder wrote, once the store is known to have taken it. A head whose fate is unclear
    /// is sent again unchanged, since a write that timed out can still land.
    ///
    /// It fails if the store cannot be reached or has another head. A head of a later term makes the folder a copy.
    pub fn settle(&self) -> Result<StoredHead> {
        let notes = Notes(self.folder);
        let url = self.store.url();
        let intent = notes.intent(&url)?.ok_or(StandbyError::NoRecord(url))?;
        notes.confirmed(&intent)?.map_or_else(|| self.send(&intent), Ok)
    }

    /// Does what [`Self::settle`] does, and also checks that the store still has that head.
    pub fn check(&self) -> Result<StoredHead> {
        let own = self.settle()?;
        match self.store.head()? {
            Some(found) if found.signed.text == own.signed.text => {
                self.has_answered.set(true);
                Ok(own)
            }
            found => Err(self.conflict(&own.signed, found)?),
        }
    }

    /// Makes the store hold the log up to `tip`, and returns the head that says so. With `closes`, that head also ends the
    /// segment. If `current` says all that already, no request is made.
    pub fn advance(&self, current: StoredHead, tip: &Tip, closes: bool) -> Result<StoredHead> {
        let config = self.folder.current_config()?;
        let turn = current.signed.next_turn(current.signed.head.turn.term);
        let archive = config.archive.clone();
        let settings_json = to_json(&CarriedSettings::read(self.folder, config)?)?;
        let mut settings = ObjectRef::to(&settings_json, turn);
        let end = if closes { Position::start_of(tip.end.size) } else { tip.end };
        let is_sealed = tip.end.size == tip.last.end.size;

        // Pieces are of no use if the log has signed beyond them, as it may have while its settings named no store.
        let old = current.contents().filter(|old| old.end.size >= tip.last.end.size);
        match old.filter(|old| old.settings.blake3 == settings.blake3) {
            Some(old) if is_sealed && old.end == end => return Ok(current),
            Some(old) => settings = old.settings,
            None => self.store.upload(&settings_name(settings), settings_json.into())?,
        }
        let mut contents = Contents {
            signed: tip.last.record.clone(),
            pending: (!is_sealed)
                .then(|| UnsignedEpoch::after(self.folder, Some(&tip.last), tip.end, tip.root)),
            end,
            root: tip.root,
            settings,
            archive,
            pieces: old.map(|old| old.pieces.clone()).unwrap_or_default(),
        };
        let archived = contents.archived();
        contents.pieces.retain(|piece| piece.segment >= archived);
        pieces::upload_up_to(
            self.folder,
            &self.store,
            turn,
            (tip.end, tip.last.number),
            &mut contents.pieces,
        )?;
        self.write(Some(&current), turn, &tip.key, State::Open(contents.into()))
    }

    /// Replaces the `current` head, if there is one, with a head that `key` signs and that has this state.
    pub fn write(
        &self,
        current: Option<&StoredHead>,
        turn: Turn,
        key: &VerifierKey,
        state: State,
    ) -> Result<StoredHead> {
        let Folder { env, config, .. } = self.folder;
        let keys = self.folder.keys()?;
        let key = keys.secret(key)?.ok_or_else(|| KeyError::Missing(keys.key_path(key)))?;
        let previous = current.map(|current| &current.signed);
        let intent = Intent {
            signed: SignedHead::new(env, (config.id, &key), turn, previous, state)?,
            replaces: current.map(|current| current.tag.clone()),
        };
        Notes(self.folder).intend(&self.store.url(), &intent)?;
        self.send(&intent)
    }

    fn send(&self, Intent { signed, replaces }: &Intent) -> Result<StoredHead> {
        let mut expected = replaces.clone();
        for _ in 0..ATTEMPTS {
            if let Some(stored) = self.store.replace_head(signed, expected.as_deref())? {
                self.has_answered.set(true);
                Notes(self.folder).confirm(&stored)?;
                return Ok(stored);
            }
            // An earlier attempt may have landed, and is then written again, since it may not be durable. And a store
            // that was copied has the right head under a new tag.
            match self.store.head()? {
                Some(found)
                    if found.signed.text == signed.text
                        || Some(found.signed.digest()) == signed.head.previous =>
                {
                    expected = Some(found.tag)
                }
                found => return Err(self.conflict(signed, found)?),
            }
        }
        Err(StandbyError::Unreachable(format!("{} refuses a write whose condition holds", self.store.url()))
            .into())
    }

    /// Returns the error for finding another head than this folder's `own`, after demoting the folder if that head is of a
    /// later term.
    fn conflict(&self, own: &SignedHead, found: Option<StoredHead>) -> Result<Error> {
        let url = self.store.url();
        let Some(found) = found.map(|found| found.signed.head) else {
            return Ok(StandbyError::RolledBack(url).into());
        };
        if found.log == own.head.log && found.turn.term > own.head.turn.term {
            self.folder.demote()?;
            return Ok(self.folder.refusal_as_copy(CopyMark::Replaced.to_string()));
        }
        Ok(if found.turn < own.head.turn {
            StandbyError::RolledBack(url)
        } else {
            StandbyError::OtherWriter(url)
        }
        .into())
    }
}

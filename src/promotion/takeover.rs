//! Taking a log over from its standby store: claiming the head, fetching what it holds, and becoming the primary.

use super::{
    inquiry::{Claimed, Inquiry, STANDBY},
    options::{PromoteOptions, Promotion},
    stored_commits::StoredCommits,
};
use crate::{
    archive::url::normalise,
    backup::{self, RestoreOptions},
    disk::Files,
    erasure,
    error::{ErasureError, Error, ExchangeError, FolderError, KeyError, Result, StandbyError, warn},
    exchange::{
        pull,
        rejoin::{become_replica, unsigned_nodes},
        replica::Replica,
    },
    log::{
        ArchiveState, FolderReader, Location, Progress, ReplicaState, Role,
        config::Config,
        epoch::record::EpochRecord,
        key_folder::KeyFolder,
        secret_key::SecretKey,
        standby::{
            head::{Contents, SignedHead, State},
            notes::{Intent, Notes},
            settings::CarriedSettings,
            store::{HEAD, StandbyStore, StoredHead, settings_name},
        },
    },
    merkle::size::TreeSize,
    node::Value,
    repair::{self, RepairOptions},
    segment::Affected,
    verify::VerifierKey,
};

/// How often a claim is tried while the old primary goes on replacing the head.
const ATTEMPTS: usize = 20;

/// A takeover that has passed the checks which change nothing.
pub(super) struct Takeover<'a> {
    log: &'a Location,
    options: &'a PromoteOptions<'a>,
    store: StandbyStore,
    head: CheckedHead,
    /// A reader of the folder as it was, or `None` if it has no log yet.
    before: Option<FolderReader>,
}

/// An open head, whose key and secret this machine has.
struct CheckedHead {
    stored: StoredHead,
    contents: Contents,
    key: SecretKey,
    settings: CarriedSettings,
}

impl CheckedHead {
    /// Checks a store's head. Its signature counts because the key folder has that key for that log.
    fn of(
        log: &Location,
        store: &StandbyStore,
        stored: Option<StoredHead>,
        known: Option<Self>,
    ) -> Result<Self> {
        let stored = stored.ok_or_else(|| StandbyError::NoHead(store.url()))?;
        let head = &stored.signed.head;
        let contents = match &head.state {
            State::Open(contents) => Contents::clone(contents),
            State::Closed(Some(next)) => return Err(StandbyError::MustTakeOver(next.clone()).into()),
            State::Closed(None) => return Err(StandbyError::Closed(store.url()).into()),
        };
        let key = key_folder(log, &stored)?.secret(&head.key)?;
        let key = key.ok_or_else(|| StandbyError::LacksKey(head.key.clone().into()))?;
        key.check_available(&log.env)?;
        let settings: CarriedSettings =
            match known.filter(|known| known.contents.settings == contents.settings) {
                Some(known) => known.settings,
                None => Value::from_json_bytes(
                    &store.fetch(&settings_name(contents.settings), contents.settings)?,
                )?
                .decode()?,
            };
        let (secrecy, secret_file) = log.secrecy(head.log, settings.config.encryption)?;
        if secrecy.is_locked() {
            return Err(KeyError::SecretMissing(secret_file).into());
        }
        Ok(Self { stored, contents, key, settings })
    }

    /// Returns every key that the log has had, or is rotating to.
    fn keys(&self) -> Vec<VerifierKey> {
        let mut keys = self.settings.keys.clone();
        keys.push(self.key.public.clone());
        keys.dedup();
        keys
    }
}

fn key_folder(log: &Location, stored: &StoredHead) -> Result<KeyFolder> {
    Ok(KeyFolder::new(&Files(log.env.disk.clone()), log.outside_key_dir()?, stored.signed.head.log))
}

impl<'a> Takeover<'a> {
    /// Checks that the folder can take over from the store at `url`, and changes nothing.
    pub fn prepare(log: &'a Location, url: &str, options: &'a PromoteOptions<'a>) -> Result<Self> {
        // The folder is read first, so that a live primary cannot get it ahead of the head.
        let before = match log.reader() {
            Err(Error::Folder(FolderError::NoLog(_) | FolderError::Unfinished(_))) => None,
            reader => Some(reader?),
        };
        let store = StandbyStore(log.env.remote(&normalise(url)?)?);
        let head = CheckedHead::of(log, &store, store.head()?, None)?;
        if before.is_none() {
            backup::check_vacant(&Files(log.env.disk.clone()), log.dir(), head.settings.config.id)?;
        }
        let takeover = Self { log, options, store, head, before };
        takeover.check()?;
        Ok(takeover)
    }

    /// Checks that the head is of this folder's log, that nothing at hand is ahead of it, and that the folder can get all
    /// that it lacks.
    fn check(&self) -> Result<()> {
        let CheckedHead { stored, contents, key, settings } = &self.head;
        let keys = key_folder(self.log, stored)?;
        let mut signed = Vec::new();
        let mut size = 0;
        if let Some(reader) = &self.before {
            if reader.folder.config.fixed_settings() != settings.config.fixed_settings() {
                return Err(ExchangeError::OtherLog(self.store.url()).into());
            }
            if !self.is_done_already()? {
                unsigned_nodes(reader, self.options.set_aside)?;
            }
            size = reader.latest_epoch().checkpoint.size().0;
            signed.push((self.log.dir().display().to_string(), TreeSize(size)));
        }
        if let Some(last) = keys.last_if_intact(&key.public)? {
            signed.push((keys.last_path().display().to_string(), last.size()));
        }
        if let Some(since) = self.options.since {
            signed.push(("the checkpoint that you gave".into(), since.verify(self.head.keys())?.size()));
        }
        if let Some((found_in, signed)) = signed.into_iter().find(|(_, size)| size.0 > contents.end.size) {
            // A primary that shares the key folder may have sealed since the head was read.
            let newest = self.store.head()?;
            let stored = newest.as_ref().and_then(StoredHead::contents).unwrap_or(contents).tree().0;
            if signed > stored {
                return Err(StandbyError::BehindSigned { found_in, signed, stored }.into());
            }
        }
        if size < contents.first_stored() && !contents.is_complete() {
            return Err(
                StandbyError::Incomplete { url: self.store.url(), from: contents.first_stored() }.into()
            );
        }
        Ok(())
    }

    /// Returns whether the folder is the primary, and the head is the last that it wrote.
    fn is_done_already(&self) -> Result<bool> {
        let Some(reader) = &self.before else { return Ok(false) };
        let own = Notes(&reader.folder).intent(&self.store.url())?.map(|own| own.signed);
        let found = self.head.stored.signed.digest();
        let is_own = own.is_some_and(|own| own.digest() == found || own.head.previous == Some(found));
        Ok(is_own
            && reader.role()? == Role::Primary
            && reader.folder.config.standby == Some(self.store.url()))
    }

    /// Returns the term for this takeover, which is higher than any that the store, the folder or the key folder knows.
    fn next_term(&self) -> Result<u64> {
        let recorded = key_folder(self.log, &self.head.stored)?.primary()?.map_or(0, |record| record.term);
        let own = self.before.as_ref().map_or(0, |reader| reader.folder.config.term_number());
        Ok(self.head.stored.signed.head.turn.term.max(recorded).max(own) + 1)
    }

    pub fn preview(&self) -> Result<Promotion> {
        let was = self.before.as_ref().map_or(Ok(Role::Copy), FolderReader::role)?;
        let term = match self.is_done_already()? {
            true => self.head.stored.signed.head.turn.term,
            false => self.next_term()?,
        };
        Ok(Promotion {
            checked: vec![STANDBY.into()],
            has_settings: true,
            from: Some(self.store.url()),
            ..Promotion::new(was, term, self.head.contents.tree().0, true)
        })
    }

    pub fn run(self) -> Result<Promotion> {
        let plan = self.preview()?;
        if self.is_done_already()? {
            return Ok(plan);
        }
        let takeover = self.claim()?;
        let Self { log, options, store, head, .. } = &takeover;
        let progress = options.progress.unwrap_or(&|_, _| {});
        let keys = head.keys();
        if takeover.before.is_none() {
            let archive = head.contents.archive.as_ref();
            let archive = archive.ok_or_else(|| StandbyError::Incomplete { url: store.url(), from: 0 })?;
            backup::restore(log, &archive.url, &RestoreOptions { keys: &keys, since: None, progress })?;
        }
        let unsigned = become_replica(log, ReplicaState { source: store.url(), keys }, options.set_aside)?;
        takeover.catch_up_with_archive(progress)?;
        takeover.catch_up_with_head(progress)?;
        let set_aside = unsigned.keep_those_missing(log)?;
        let tokens_dropped = takeover.install_settings()?;

        let claimed = Claimed { term: head.stored.signed.head.turn.term, segment: head.contents.end.segment };
        let promoted = Inquiry::make(log, options, Some(claimed))?.promote()?;
        if erasure::is_unfinished(log)?
            && let Err(error) = erasure::finish(log)
        {
            warn("an erasure was left unfinished", &error);
        }
        let Promotion { term, nodes, checked, waived, .. } = promoted;
        Ok(Promotion {
            term,
            nodes,
            checked: [plan.checked.clone(), checked].concat(),
            waived,
            set_aside,
            tokens_dropped,
            ..plan
        })
    }

    /// Replaces the head with one of a higher term and the same contents. From then on the old primary can sign nothing
    /// that those contents lack.
    fn claim(mut self) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            let CheckedHead { stored, contents, key, .. } = &self.head;
            let old = &stored.signed;
            let turn = old.next_turn(self.next_term()?);
            let claim = SignedHead::new(
                &self.log.env,
                (old.head.log, key),
                turn,
                Some(old),
                State::Open(contents.clone().into()),
            )?;
            let found = match self.store.replace_head(&claim, Some(&stored.tag))? {
                Some(claimed) => Some(claimed),
                // An attempt whose reply was lost may have landed.
                None => self.store.head()?,
            };
            match found {
                Some(found) if found.signed.text == claim.text => {
                    self.head.stored = found;
                    return Ok(self);
                }
                Some(found) if found.signed.head.turn.term > old.head.turn.term => {
                    return Err(StandbyError::LostRace(self.store.url()).into());
                }
                found => self.head = CheckedHead::of(self.log, &self.store, found, Some(self.head))?,
            }
            self.check()?;
        }
        Err(StandbyError::PrimaryIsBusy(self.store.url()).into())
    }

    /// Fetches from the archive the segments that have left the standby store, if the folder lacks any.
    fn catch_up_with_archive(&self, progress: Progress<'_>) -> Result<()> {
        let contents = &self.head.contents;
        let folder = self.log.folder()?;
        let is_behind = folder.epochs()?.last.end.size < contents.first_stored();
        let Some(archive) = contents.archive.as_ref().filter(|_| is_behind) else { return Ok(()) };
        let options =
            RepairOptions { from: Some(&archive.url), keys: &self.head.keys(), deep: false, progress };
        match repair::run(self.log, &options) {
            // The folder finishes that once it is the primary.
            Err(Error::Erasure(ErasureError::Unfinished(_))) => Ok(()),
            repaired => repaired?.verdict.map(drop),
        }
    }

    /// Signs the head's pending epoch, as the old primary did or would have, and fetches and checks all up to it.
    fn catch_up_with_head(&self, progress: Progress<'_>) -> Result<()> {
        let CheckedHead { contents, key, settings, .. } = &self.head;
        let folder = self.log.folder()?;
        let fixed = settings.config.fixed_settings();
        let damage = |cause: &str| Error::from(self.store.0.damage(HEAD, Affected::None, cause));
        let number = EpochRecord::stamp_in(&contents.signed, fixed.id).map(|stamp| stamp.sealed.epoch);
        let signed = number.and_then(|number| EpochRecord::decode(&contents.signed, &fixed, number));
        let mut newest = vec![signed.ok_or_else(|| damage("its last epoch is damaged"))?];
        if let Some(pending) = contents.pending {
            newest.push(EpochRecord::sign(&folder, key, newest.first(), pending)?);
        }

        let mut replica = Replica::open(&folder)?;
        replica.trust_for_now(self.head.keys());
        if fixed.format > 1 && folder.config.writers.is_none() {
            folder.declare_locked_format_2()?;
        }
        let commits = StoredCommits::fetch((&folder, replica.last()), &self.store, contents, &newest)?;
        pull::fill(&mut replica, &commits, (&fixed, &self.head.keys()), contents.tree().0, progress)?;
        if newest.last().is_none_or(|newest| newest.record != replica.last().record) {
            return Err(damage("it is of another history than this folder's"));
        }
        Ok(())
    }

    /// Gives the folder the old primary's settings and tokens, and makes the claim the last head that it wrote. Returns how
    /// many tokens of its own the folder had.
    fn install_settings(&self) -> Result<u64> {
        let CheckedHead { stored, settings, .. } = &self.head;
        let folder = self.log.folder()?;
        let url = self.store.url();
        let notes = Notes(&folder);
        notes.prepare()?;
        notes.intend(&url, &Intent { signed: stored.signed.clone(), replaces: Some(stored.tag.clone()) })?;
        notes.set_failure(None)?;
        notes.end_pause()?;
        if settings.is_erasing {
            folder.begin_erasing(0)?;
        }
        folder.change_config(|own| {
            let theirs = settings.config.clone();
            let mut other_archives = &own.other_archives | &theirs.other_archives;
            let archive = match (own.archive.take().filter(|own| !own.inherited), theirs.archive.clone()) {
                // A replica's evicted segments are in its own archive, which it therefore keeps.
                (Some(own), theirs) if theirs.as_ref().is_none_or(|theirs| theirs.url != own.url) => {
                    other_archives.extend(theirs.map(|theirs| theirs.url));
                    Some(own)
                }
                (_, theirs) => theirs.map(|theirs| ArchiveState { inherited: true, ..theirs }),
            };
            let storage_format = own.storage_format.or(theirs.storage_format);
            let writers = theirs.writers.or(own.writers);
            let (replica, term) = (own.replica.take(), own.term);
            *own = Config {
                archive,
                other_archives,
                storage_format,
                writers,
                standby: Some(url),
                replica,
                term,
                ..theirs
            };
        })?;
        settings.install_files(&folder)
    }
}

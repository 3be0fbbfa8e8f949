//! Asking every source that may know of later nodes, and then promoting the folder.

use crate::log::standby::head::State;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    archive::{check_archive, claim_archive},
    folder::{become_primary, check_fit_to_promote},
    options::{PromoteOptions, Promotion},
};
use crate::{
    disk::Lock,
    error::{ArchiveError, ConsistencyError, Error, NetworkError, Result, RoleError, StandbyError},
    log::{
        FolderReader, Location, Role, Witness, config::Config, folder::Folder, identity::CopyMark,
        lock::WriteLock, standby::store::StandbyStore,
    },
};

const ARCHIVE: &str = "archive";
const KEY_FOLDER: &str = "key-folder";
const OLD_PRIMARY: &str = "primary";
pub(super) const STANDBY: &str = "standby";
/// The most moves of a standby store that are followed from the one that a folder knows.
const MAX_MOVES: usize = 100;

/// What a takeover has settled with the standby store before the other sources are asked.
#[derive(Clone, Copy)]
pub(super) struct Claimed {
    pub term: u64,
    /// The index at which the head's active segment starts.
    pub segment: u64,
}

/// The checks before a promotion, which ask every source that may know of signed nodes that the folder lacks. Each
/// source may name more sources to ask.
pub(super) struct Inquiry<'a> {
    log: &'a Location,
    options: &'a PromoteOptions<'a>,
    reader: FolderReader,
    /// The folder's settings, merged with those that it is to inherit from the old primary and the archives.
    settings: Config,
    pub promotion: Promotion,
    /// The claim of a takeover. The head then stops the old primary, and gives the term and all the settings.
    claimed: Option<Claimed>,
    /// The names of the sources that have been asked.
    asked: Vec<String>,
}

impl<'a> Inquiry<'a> {
    pub fn make(
        log: &'a Location,
        options: &'a PromoteOptions<'a>,
        claimed: Option<Claimed>,
    ) -> Result<Self> {
        log.outside_key_dir()?;
        let reader = log.reader()?;
        check_fit_to_promote(&reader)?;
        if let Some(since) = options.since {
            let since = since.verify(&reader.keys()?)?;
            reader.lag_behind(Role::Primary, since.tree(), Path::new("the checkpoint that you gave"))?;
        }
        let folder = reader.folder.clone();
        let record = folder.primary_record()?;
        let standing = folder.standing(&folder.config)?;
        let term = folder.config.term_number().max(record.as_ref().map_or(0, |record| record.term)) + 1;
        let promotion =
            Promotion::new(standing.role(), term, reader.size(), folder.keys()?.has(&reader.key())?);
        let settings = folder.config.clone();
        let mut inquiry = Self { log, options, reader, settings, promotion, claimed, asked: Vec::new() };
        inquiry.ask_standby(folder.config.standby.as_deref())?;

        // A key folder that has never seen this log vouches for nothing.
        match check_key_folder(&inquiry.reader) {
            Ok(false) => {}
            answer => _ = inquiry.take_answer(KEY_FOLDER, answer)?,
        }
        if let Some(record) = record {
            inquiry.ask_old_primary(folder.find_other(record.folder, &record.places)?)?;
        }
        if let Some(replica) =
            folder.config.replica.as_ref().filter(|replica| replica.source.starts_with('/'))
        {
            let source = log.beside(replica.source.as_ref()).folder().ok();
            let is_primary =
                |source: &Arc<Folder>| source.config.id == folder.config.id && source.check_primary().is_ok();
            inquiry.ask_old_primary(source.filter(is_primary).map(|source| source.dir.clone()))?;
        }
        while let Some((name, url)) = inquiry.next_archive() {
            inquiry.ask_archive(&name, &url)?;
        }
        inquiry.check_waivers_are_known()?;
        for witness in inquiry.settings.witnesses.clone() {
            inquiry.take_answer(witness.key.name(), check_witness(&inquiry.reader, &witness))?;
        }
        match claimed {
            Some(claimed) => inquiry.promotion.term = claimed.term,
            None => inquiry.settings.standby = None,
        }
        Ok(inquiry)
    }

    /// Carries out the promotion, once every source has been asked.
    pub fn promote(mut self) -> Result<Promotion> {
        // Under its lock the old primary signs nothing, so it is never stopped for a promotion that is then refused.
        let locked = self.promotion.replaces.clone().map(|dir| self.lock_old_primary(&dir));
        let old = locked.map_or(Ok(None), |locked| self.take_answer(OLD_PRIMARY, locked))?;
        // Closing a segment is not signed, so only a standby store knows whether the old primary closed the last one. A
        // replica that saw it closed could not follow if it grew here.
        let sealed = self.reader.latest_epoch().checkpoint.size().0;
        let mut closed_at = self.claimed.map_or(sealed, |claimed| claimed.segment);
        if let Some(archive) = self.settings.archive.clone().filter(|_| self.has_checked(ARCHIVE)) {
            let archived = claim_archive(&self.reader, &archive.url, self.promotion.term);
            closed_at = closed_at.max(self.take_answer(ARCHIVE, archived)?.unwrap_or(0));
        }
        // Mark the old primary itself, since it may sign with a key folder that would never hear of this promotion.
        if let Some((old, _lock)) = old {
            let marked = old.change_locked_config(|config| config.copy = Some(CopyMark::Replaced));
            self.take_answer(OLD_PRIMARY, marked)?;
        }
        become_primary(&self.reader, self.promotion.term, &self.settings, closed_at)?;
        // The old primary may have signed nodes that are unsealed here, and a monitor would take that for a rollback.
        let reader = &self.reader;
        if self.promotion.has_key
            && !reader.is_locked()
            && reader.latest_epoch().checkpoint.size() < reader.size()
        {
            let writer = self.log.writer()?;
            if self.claimed.is_none() {
                writer.close_segment()?;
            }
            writer.close()?;
        }
        Ok(self.promotion)
    }

    /// Refuses a promotion that does not go through a standby store which the log may still be using.
    fn ask_standby(&mut self, url: Option<&str>) -> Result<()> {
        let Some(url) = url.filter(|_| self.claimed.is_none()) else { return Ok(()) };
        let check = || {
            let mut url = url.to_owned();
            for _ in 0..MAX_MOVES {
                match StandbyStore::of(&self.reader.folder, &url)?.head()?.map(|head| head.signed.head.state)
                {
                    Some(State::Closed(None)) => return Ok(()),
                    Some(State::Closed(Some(next))) => url = next,
                    Some(State::Open(_)) => break,
                    None => return Err(StandbyError::NoHead(url).into()),
                }
            }
            Err(StandbyError::MustTakeOver(url).into())
        };
        self.take_answer(STANDBY, check()).map(drop)
    }

    fn ask_old_primary(&mut self, dir: Option<PathBuf>) -> Result<()> {
        if let Some(dir) = dir.filter(|_| self.promotion.replaces.is_none() && self.claimed.is_none()) {
            let answer = self.check_old_primary(&dir);
            if self.take_answer(OLD_PRIMARY, answer)?.is_some() {
                self.promotion.replaces = Some(dir);
            }
        }
        Ok(())
    }

    /// Checks that the folder has all that the old primary in `dir` has signed, and inherits that primary's settings.
    fn check_old_primary(&mut self, dir: &Path) -> Result<Arc<Folder>> {
        let old = FolderReader::open_untouched(self.log.beside(dir).folder()?)?;
        self.ask_standby(old.folder.config.standby.as_deref())?;
        self.reader.lag_behind(Role::Primary, old.latest_epoch().checkpoint.tree(), dir)?;
        self.promotion.unsigned_nodes_lost = old.size().0.saturating_sub(self.reader.size().0);
        self.promotion.term = self.promotion.term.max(old.folder.config.term_number() + 1);
        self.promotion.has_settings = true;
        self.settings.inherit(&old.folder.config);
        Ok(old.folder.clone())
    }

    fn lock_old_primary(&mut self, dir: &Path) -> Result<(Arc<Folder>, Lock)> {
        let lock = WriteLock::open(&self.reader.folder.files, dir)?.take()?;
        Ok((self.check_old_primary(dir)?, lock))
    }

    /// Returns the name and URL of an archive that has not been asked yet. Earlier archives are named by their URLs.
    fn next_archive(&self) -> Option<(String, String)> {
        let own = self.settings.archive.iter().map(|archive| (ARCHIVE.to_owned(), archive.url.clone()));
        let others = self.settings.others().map(|url| (url.clone(), url.clone()));
        own.chain(others).find(|(name, _)| !self.asked.contains(name))
    }

    fn ask_archive(&mut self, name: &str, url: &str) -> Result<()> {
        let Some(report) = self.take_answer(name, check_archive(&self.reader, url))? else {
            return Ok(());
        };
        self.promotion.term = self.promotion.term.max(report.term + 1);
        if let Some(settings) = report.settings.filter(|_| self.claimed.is_none()) {
            self.ask_standby(settings.standby.as_deref())?;
            self.promotion.has_settings = true;
            self.settings.inherit(&settings);
        }
        self.ask_old_primary(report.claimant)
    }

    fn check_waivers_are_known(&self) -> Result<()> {
        let is_known = |name: &String| {
            [ARCHIVE, KEY_FOLDER, OLD_PRIMARY, STANDBY].contains(&&**name)
                || self.asked.contains(name)
                || self.settings.witnesses.iter().any(|witness| witness.key.name() == name)
        };
        match self.options.without.iter().find(|name| !is_known(name)) {
            Some(name) => Err(RoleError::UnknownWaiver(name.clone()).into()),
            None => Ok(()),
        }
    }

    fn has_checked(&self, name: &str) -> bool {
        self.promotion.checked.iter().any(|checked| checked == name)
    }

    /// Records the result of asking one source, and returns `None` if it failed and was waived. An answer that the
    /// folder is behind cannot be waived.
    fn take_answer<T>(&mut self, name: &str, answer: Result<T>) -> Result<Option<T>> {
        self.asked.push(name.into());
        match answer {
            Ok(answer) => {
                if !self.has_checked(name) {
                    self.promotion.checked.push(name.into());
                }
                Ok(Some(answer))
            }
            Err(
                error @ (Error::Consistency(ConsistencyError::Behind { .. })
                | Error::Archive(ArchiveError::Claimed { .. })
                | Error::Network(NetworkError::WitnessSawOther(_))
                | Error::Standby(StandbyError::MustTakeOver(_))
                | Error::Role(RoleError::Unasked { .. })),
            ) => Err(error),
            Err(_) if self.options.without.iter().any(|waived| waived == name) => {
                self.promotion.checked.retain(|checked| checked != name);
                self.promotion.waived.retain(|waived| waived != name);
                self.promotion.waived.push(name.into());
                Ok(None)
            }
            Err(cause) => Err(RoleError::Unasked { name: name.into(), cause: cause.to_string() }.into()),
        }
    }
}

/// Checks the folder against the key folder's last checkpoint, and returns whether there is such a checkpoint.
fn check_key_folder(reader: &FolderReader) -> Result<bool> {
    let keys = reader.folder.keys()?;
    let Some(text) = keys.last_text()? else { return Ok(false) };
    let last = keys.parse_last(&text, &reader.key())?;
    reader.lag_behind(Role::Primary, last.tree(), &keys.last_path()).map(|_| true)
}

#[cfg(feature = "net")]
fn check_witness(reader: &FolderReader, witness: &Witness) -> Result<()> {
    crate::witness::ask::check_not_behind_witness(reader, witness)
}

#[cfg(not(feature = "net"))]
fn check_witness(_: &FolderReader, _: &Witness) -> Result<()> {
    Err(NetworkError::NotBuilt.into())
}

//! Making a folder its log's primary, in place of one that is lost.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{
    archive::{check_archive, claim_archive},
    folder::{become_primary, check_fit_to_promote},
};
use crate::{
    disk::Lock,
    error::{ArchiveError, ConsistencyError, Error, NetworkError, Result, RoleError},
    log::{
        FolderReader, Location, Role, Witness, config::Config, folder::Folder, identity::CopyMark,
        lock::WriteLock,
    },
    merkle::size::TreeSize,
    verify::Checkpoint,
};

const ARCHIVE: &str = "archive";
const KEY_FOLDER: &str = "key-folder";
const OLD_PRIMARY: &str = "primary";

/// The options for a promotion: an extra checkpoint to check the folder against, and the checks that may be waived.
#[derive(Clone, Copy, Default)]
pub struct PromoteOptions<'a> {
    /// A checkpoint kept from earlier, which the folder must extend.
    pub since: Option<&'a Checkpoint>,
    /// The sources whose check is waived if they cannot be asked: `archive`, `key-folder`, `primary`, a witness's name,
    /// or an earlier archive's URL. The answer of a source that can be asked still counts.
    pub without: &'a [String],
}

/// The outcome of a promotion, or of its preview.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Promotion {
    /// The folder's role before the promotion.
    pub was: Role,
    /// The promotion's term: a number higher than that of any earlier promotion.
    pub term: u64,
    /// The number of nodes that the folder has.
    pub nodes: TreeSize,
    /// The sources that know of no signed node that the folder lacks, named as in [`PromoteOptions::without`].
    pub checked: Vec<String>,
    /// The sources that could not be asked, and were waived.
    pub waived: Vec<String>,
    /// The folder of the old primary, which becomes a copy, if it can be found on this machine.
    pub replaces: Option<PathBuf>,
    /// The number of nodes that the old primary has beyond this folder's. None of them is signed.
    pub unsigned_nodes_lost: u64,
    /// Whether the signing key is in the key folder. If not, it must be imported or rotated before anything is written.
    pub has_key: bool,
    /// Whether the primary's masks and witnesses are known. A replica gets them only from the old primary or an
    /// archive.
    pub has_settings: bool,
}

/// Checks whether the folder can be promoted to primary, and returns what a promotion would do. The folder's role does
/// not change.
///
/// It fails if the folder is damaged, lacks a signed node that one of the log's sources knows of, or cannot ask a
/// source that was not waived. These are the checks of [`promote`].
pub fn preview(log: &Location, options: &PromoteOptions<'_>) -> Result<Promotion> {
    Ok(Inquiry::make(log, options)?.promotion)
}

/// Makes the folder its log's primary. The nodes and holds that only the old primary has are lost to the log. The
/// folder takes on the masks, witnesses and archives that the old primary or the archive knows of. If a promotion is
/// interrupted, running it again completes it.
///
/// It fails with [`ConsistencyError::Behind`] if the key folder, the old primary, an archive or `since` shows a signed
/// node that the folder lacks, and with [`NetworkError::WitnessSawOther`] if a witness does. It fails with
/// [`RoleError::Unasked`] if one of those sources cannot be asked and was not waived. It also fails if the folder is
/// damaged.
pub fn promote(log: &Location, options: &PromoteOptions<'_>) -> Result<Promotion> {
    let mut inquiry = Inquiry::make(log, options)?;
    // Under its lock the old primary signs nothing, so it is never stopped for a promotion that is then refused.
    let locked = inquiry.promotion.replaces.clone().map(|dir| inquiry.lock_old_primary(&dir));
    let old = locked.map_or(Ok(None), |locked| inquiry.take_answer(OLD_PRIMARY, locked))?;
    let mut archived = 0;
    if let Some(archive) = inquiry.settings.archive.clone().filter(|_| inquiry.has_checked(ARCHIVE)) {
        let claimed = claim_archive(&inquiry.reader, &archive.url, inquiry.promotion.term);
        archived = inquiry.take_answer(ARCHIVE, claimed)?.unwrap_or(0);
    }
    // Mark the old primary itself, since it may sign with a key folder that would never hear of this promotion.
    if let Some((old, _lock)) = old {
        let marked = old.change_locked_config(|config| config.copy = Some(CopyMark::Replaced));
        inquiry.take_answer(OLD_PRIMARY, marked)?;
    }
    become_primary(&inquiry.reader, inquiry.promotion.term, &inquiry.settings, archived)?;
    // The old primary may have signed nodes that are unsealed here, and a monitor would take that for a rollback.
    let reader = &inquiry.reader;
    if inquiry.promotion.has_key
        && !reader.is_locked()
        && reader.latest_epoch().checkpoint.size() < reader.size()
    {
        log.writer()?.close()?;
    }
    Ok(inquiry.promotion)
}

/// The checks before a promotion, which ask every source that may know of signed nodes that the folder lacks. Each
/// source may name more sources to ask.
struct Inquiry<'a> {
    log: &'a Location,
    options: &'a PromoteOptions<'a>,
    reader: FolderReader,
    /// The folder's settings, merged with those that it is to inherit from the old primary and the archives.
    settings: Config,
    promotion: Promotion,
    /// The names of the sources that have been asked.
    asked: Vec<String>,
}

impl<'a> Inquiry<'a> {
    fn make(log: &'a Location, options: &'a PromoteOptions<'a>) -> Result<Self> {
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
        let promotion = Promotion {
            was: standing.role(),
            term: folder.config.term_number().max(record.as_ref().map_or(0, |record| record.term)) + 1,
            nodes: reader.size(),
            checked: Vec::new(),
            waived: Vec::new(),
            replaces: None,
            unsigned_nodes_lost: 0,
            has_key: folder.keys()?.has(&reader.key())?,
            has_settings: folder.config.replica.is_none(),
        };
        let mut inquiry =
            Self { log, options, reader, settings: folder.config.clone(), promotion, asked: Vec::new() };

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
        Ok(inquiry)
    }

    fn ask_old_primary(&mut self, dir: Option<PathBuf>) -> Result<()> {
        if let Some(dir) = dir.filter(|_| self.promotion.replaces.is_none()) {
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
        if let Some(settings) = &report.settings {
            self.promotion.has_settings = true;
            self.settings.inherit(settings);
        }
        self.ask_old_primary(report.claimant)
    }

    fn check_waivers_are_known(&self) -> Result<()> {
        let is_known = |name: &String| {
            [ARCHIVE, KEY_FOLDER, OLD_PRIMARY].contains(&&**name)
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
                | Error::Network(NetworkError::WitnessSawOther(_))),
            ) => Err(error),
            Err(_) if self.options.without.iter().any(|waived| waived == name) => {
                self.promotion.checked.retain(|checked| checked != name);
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

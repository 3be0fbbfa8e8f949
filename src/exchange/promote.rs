//! Making a folder its log's primary, in place of one that is lost.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    Error, Log, Reader, Result, TreeSize, archive,
    log::{Fault, Role, Witness, role::Standing},
    verify::Checkpoint,
};

const ARCHIVE: &str = "archive";
const KEY_FOLDER: &str = "key-folder";
const OLD_PRIMARY: &str = "primary";

/// What a folder is held to before it is promoted, besides all that the log knows of.
#[derive(Clone, Copy, Default)]
pub struct PromoteOptions<'a> {
    /// A checkpoint kept from earlier, which the folder must extend.
    pub since: Option<&'a Checkpoint>,
    /// Those that need not answer: `archive`, `key-folder`, `primary`, or a witness's name. One that answers all the
    /// same still counts.
    pub without: &'a [String],
}

/// What a promotion does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Promotion {
    /// What the folder was before.
    pub was: Role,
    /// The promotion's number, which is higher than that of any before it.
    pub term: u64,
    /// How many nodes the folder has.
    pub nodes: TreeSize,
    /// Those that know of no signed node that the folder lacks, named as in [`PromoteOptions::without`].
    pub checked: Vec<String>,
    /// Those that could not be asked, and were waived.
    pub waived: Vec<String>,
    /// The primary that becomes a copy, if it is in sight.
    pub replaces: Option<PathBuf>,
    /// How many more nodes that one has. None of them is signed.
    pub unsigned_nodes_lost: u64,
    /// Whether the signing key is in the key folder. If not, it must be imported or rotated before anything is written.
    pub has_key: bool,
}

impl Log {
    /// Makes the checks of [`Self::promote`], and says what that would do. The folder's role stays as it is.
    pub fn preview_promotion(&self, options: &PromoteOptions<'_>) -> Result<Promotion> {
        let reader = self.reader()?;
        let (folder, witnesses) = (&reader.folder, self.witnesses()?);
        let is_known = |name: &str| {
            [ARCHIVE, KEY_FOLDER, OLD_PRIMARY].contains(&name)
                || witnesses.iter().any(|witness| witness.key.name() == name)
        };
        if let Some(name) = options.without.iter().find(|name| !is_known(name)) {
            return Err(Error::BadRequest(format!(
                "{name:?} cannot be waived; name {ARCHIVE}, {KEY_FOLDER}, {OLD_PRIMARY} or one of the log's witnesses"
            )));
        }
        self.outside_key_dir()?;
        reader.check_fit_to_promote()?;
        if let Some(since) = options.since {
            let since = since.verify(&reader.keys()?)?;
            reader.lag_behind(Role::Primary, since.tree(), Path::new("the checkpoint that you gave"))?;
        }

        let record = folder.primary_record()?;
        let standing = folder.standing(&folder.config)?;
        let mut promotion = Promotion {
            was: standing.role(),
            term: folder.config.term_number().max(record.as_ref().map_or(0, |record| record.term)) + 1,
            nodes: reader.size(),
            checked: Vec::new(),
            waived: Vec::new(),
            replaces: None,
            unsigned_nodes_lost: 0,
            has_key: folder.keys()?.has(&reader.key())?,
        };
        let key_folder = check_key_folder(&reader);
        // A key folder that has never seen this log vouches for nothing.
        if !matches!(key_folder, Ok(false)) {
            promotion.take_answer(KEY_FOLDER, key_folder, options)?;
        }
        if let Some(record) = record.filter(|_| !matches!(standing, Standing::Recorded))
            && let Some(dir) = folder.find_other(record.folder, &record.places)?
            && let Some(lost) =
                promotion.take_answer(OLD_PRIMARY, self.check_old_primary(&reader, &dir), options)?
        {
            (promotion.replaces, promotion.unsigned_nodes_lost) = (Some(dir), lost);
        }
        if folder.config.archive.is_some()
            && let Some(term) = promotion.take_answer(ARCHIVE, archive::promotion::check(&reader), options)?
        {
            promotion.term = promotion.term.max(term + 1);
        }
        for witness in &witnesses {
            promotion.take_answer(witness.key.name(), check_witness(&reader, witness), options)?;
        }
        Ok(promotion)
    }

    /// Makes this folder the log's primary. The nodes and holds that only the old primary has are lost to the log.
    ///
    /// It fails with [`Error::Behind`] if the key folder, the old primary, the archive or `since` shows a signed node
    /// that this folder lacks, and likewise if a witness does. It fails with [`Error::Unasked`] if one of those cannot
    /// be asked and was not waived. If it is stopped, running it again completes it.
    pub fn promote(&self, options: &PromoteOptions<'_>) -> Result<Promotion> {
        let mut promotion = self.preview_promotion(options)?;
        let reader = self.reader()?;
        if promotion.checked.iter().any(|name| name == ARCHIVE) {
            let claimed = archive::promotion::claim(&reader, promotion.term);
            promotion.take_answer(ARCHIVE, claimed, options)?;
        }
        // It may sign with a key folder of its own, which would never hear of this.
        if let Some(dir) = promotion.replaces.clone() {
            let stopped = self.beside(&dir).folder().and_then(|old| old.demote());
            let lost = stopped.and_then(|()| self.check_old_primary(&reader, &dir));
            if let Some(lost) = promotion.take_answer(OLD_PRIMARY, lost, options)? {
                promotion.unsigned_nodes_lost = lost;
            }
        }
        reader.become_primary(promotion.term)?;
        Ok(promotion)
    }

    /// Checks that the folder has all that the primary in `dir` has signed, and says how many more nodes that has.
    fn check_old_primary(&self, reader: &Reader, dir: &Path) -> Result<u64> {
        let old = Reader::open_untouched(self.beside(dir).folder()?)?;
        reader.lag_behind(Role::Primary, old.latest_epoch().checkpoint.tree(), dir)?;
        Ok(old.size().0.saturating_sub(reader.size().0))
    }
}

impl Promotion {
    /// Notes what came of asking one source. An answer that the folder is behind cannot be waived.
    fn take_answer<T>(
        &mut self,
        name: &str,
        answer: Result<T>,
        options: &PromoteOptions<'_>,
    ) -> Result<Option<T>> {
        self.checked.retain(|known| known != name);
        match answer {
            Ok(answer) => {
                self.checked.push(name.into());
                Ok(Some(answer))
            }
            Err(
                error @ (Error::Behind { .. }
                | Error::ArchiveClaimed { .. }
                | Error::Remote { fault: Fault::Check, .. }),
            ) => Err(error),
            Err(_) if options.without.iter().any(|waived| waived == name) => {
                self.waived.push(name.into());
                Ok(None)
            }
            Err(cause) => Err(Error::Unasked { name: name.into(), cause: cause.into() }),
        }
    }
}

/// Checks the folder against the key folder's last checkpoint, and says whether there is one.
fn check_key_folder(reader: &Reader) -> Result<bool> {
    let keys = reader.folder.keys()?;
    let Some(text) = keys.last_text()? else { return Ok(false) };
    let last = keys.parse_last(&text, &reader.key())?;
    reader.lag_behind(Role::Primary, last.tree(), &keys.last_path()).map(|_| true)
}

#[cfg(feature = "net")]
fn check_witness(reader: &Reader, witness: &Witness) -> Result<()> {
    crate::net::check_not_behind_witness(reader, witness)
}

#[cfg(not(feature = "net"))]
fn check_witness(_: &Reader, _: &Witness) -> Result<()> {
    Err(Error::BadRequest("Stepseal was built without its `net` feature".into()))
}

//! Deleting the generations of segments that an erasure has replaced, from the log's archive and from earlier ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::debts::{Debts, LockedCopy};
use crate::{
    archive::{
        claim::{OwnArchive, Purpose},
        objects::Archive,
    },
    error::{ArchiveError, ConsistencyError, Error, Result, RoleError},
    log::{FolderReader, Role, compact::ClosedSegments},
    object_store::Locked,
    segment::{
        Listing, Object,
        cold::{Cold, Identity},
    },
};

pub(super) fn open_archive(closed: &ClosedSegments) -> Result<(OwnArchive, Listing)> {
    OwnArchive::open(&closed.folder, Archive((closed.folder.archive)()?), Purpose::Erase)
}

/// Returns whether an error from [`open_archive`] means that another folder writes to the archive.
pub(super) fn is_not_own(error: &Error) -> bool {
    matches!(
        error,
        Error::Role(RoleError::Copy { .. })
            | Error::Archive(ArchiveError::Claimed { .. })
            | Error::Consistency(ConsistencyError::Behind { .. })
    )
}

/// Some segments from which every erased payload is gone.
pub(super) struct Rewritten<'a> {
    reader: &'a FolderReader,
    /// Each file's identity, without its erasure records, by its first node.
    files: BTreeMap<u64, Identity>,
}

impl<'a> Rewritten<'a> {
    pub fn new(reader: &'a FolderReader) -> Self {
        Self { reader, files: BTreeMap::new() }
    }

    pub fn add(&mut self, cold: &Cold) {
        self.files.insert(cold.nodes().start, Identity { erasures: Vec::new(), ..cold.identity().clone() });
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Returns the nodes of an object or its draft, if it shares nodes with one of the segments and an erasure has yet to
    /// be carried out in it.
    fn replaced(&self, name: &str) -> Option<Range<u64>> {
        let Object::Segment { name, generation } = Object::named(name.trim_end_matches(".tmp"))? else {
            return None;
        };
        let (_, file) = self.files.range(..name.known_nodes().end).next_back()?;
        if file.nodes().end <= name.first {
            return None;
        }
        if name == file.name() {
            return (generation < file.generation).then(|| file.nodes());
        }
        // The object is of a copy whose files end elsewhere, or is one that a merge has replaced.
        let nodes = name.first..name.end.unwrap_or_else(|| file.segment_of(name.first).end);
        let records = self.reader.with_view(|view| view.erasure_records(&nodes, 0));
        let count =
            records.map_or(u64::MAX, |all| all.iter().filter(|record| !record.is_summary).count() as u64);
        (generation < count).then_some(nodes)
    }

    /// Returns the names of the replaced objects that an archive lists, and of those that it only keeps versions of.
    fn find_in(&self, archive: &Archive) -> Result<[BTreeSet<String>; 2]> {
        let is_replaced = |name: &str| self.replaced(name).is_some();
        let listed =
            archive.0.list(&is_replaced)?.into_iter().map(|(name, _)| name.trim_end_matches(".tmp").into());
        Ok([listed.collect(), archive.0.list_hidden(&is_replaced)?.into_iter().collect()])
    }
}

/// The deletion of replaced objects, which notes each one that stays.
pub(super) struct Deletion<'a> {
    pub closed: &'a ClosedSegments,
    pub debts: Debts<'a>,
    /// Whether to try objects whose locks are not known to have ended.
    pub retries_locked: bool,
    /// A line for each copy that stays for another reason than a lock.
    pub left: Vec<String>,
}

impl Deletion<'_> {
    /// Deletes the replaced objects from the log's own archive, which must have their replacements.
    pub fn in_own(&mut self, archive: &OwnArchive, rewritten: &Rewritten<'_>) {
        let url = &archive.0.url;
        let delete = |this: &mut Self| {
            let mut names: BTreeSet<_> = rewritten.find_in(archive)?.into_iter().flatten().collect();
            // An object that is no longer listed may yet come back after a power cut. Any deletion makes that durable.
            if let Some(file) = rewritten.files.values().find(|file| file.generation > 0) {
                names.insert(
                    Object::Segment { name: file.name(), generation: file.generation - 1 }.to_string(),
                );
            }
            let names = this.worth_trying(url, names, rewritten);
            for (name, outcome) in names.iter().zip(archive.delete(&names)?) {
                this.note(url, name, rewritten, outcome);
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = delete(self) {
            self.left.push(format!("whatever is in {url}: {error}"));
        }
    }

    /// Notes the replaced objects in the log's archive, in which this folder may not delete anything.
    pub fn in_read_only(&mut self, archive: &Archive, rewritten: &Rewritten<'_>) {
        let url = &archive.0.url;
        match rewritten.find_in(archive) {
            Ok(names) => self.left.extend(names.iter().flatten().map(|name| {
                format!("{url}/{name}: this folder only reads there; finish the erasure in the primary")
            })),
            Err(error) => self.left.push(format!("whatever is in {url}: {error}")),
        }
    }

    /// Deals with the replaced objects in an earlier archive. One that is listed has no replacement there, so it is
    /// only noted. One that someone has deleted loses the versions that its bucket kept.
    pub fn in_earlier(&mut self, url: &str, rewritten: &Rewritten<'_>) {
        let folder = &self.closed.folder;
        let advice = "archive there again, or delete it and have the log forget it";
        let look = |this: &mut Self| {
            let archive = Archive(folder.env.remote(url)?);
            archive.expect_of(&folder.config.fixed_settings())?;
            let [listed, hidden] = rewritten.find_in(&archive)?;
            let may_delete = folder.role()? == Role::Primary;
            let names = this.worth_trying(url, &listed | &hidden, rewritten);
            let (deletable, kept): (Vec<_>, _) =
                names.iter().partition(|&name| may_delete && !listed.contains(name));
            for name in deletable {
                this.note(url, name, rewritten, archive.0.remove(name).map_err(Error::from));
            }
            this.left.extend(kept.first().map(|name| format!("{url}/{name}, and perhaps more: {advice}")));
            Ok::<_, Error>(())
        };
        if let Err(error) = look(self) {
            self.left.push(format!("whatever is in {url} ({error}): {advice}"));
        }
    }

    /// Returns those of an archive's replaced objects that are not known to be still locked. Only the others stay among
    /// the debts for these segments.
    fn worth_trying(
        &mut self,
        url: &str,
        mut names: BTreeSet<String>,
        rewritten: &Rewritten<'_>,
    ) -> Vec<String> {
        for copy in std::mem::take(&mut self.debts.copies) {
            let is_in_question = copy.archive == url && rewritten.replaced(&copy.object).is_some();
            let is_waiting = || !self.retries_locked && self.debts.is_still_locked(&copy);
            if !is_in_question || is_waiting() && names.remove(&copy.object) {
                self.debts.copies.push(copy);
            }
        }
        names.into_iter().collect()
    }

    fn note(&mut self, url: &str, name: &str, rewritten: &Rewritten<'_>, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let lock = if let Error::Disk(error) = &error { Locked::cause_of(&error.cause) } else { None };
        match lock.zip(rewritten.replaced(name)) {
            Some((&Locked { until }, nodes)) => {
                self.debts.copies.push(LockedCopy { archive: url.into(), object: name.into(), nodes, until })
            }
            None => self.left.push(error.to_string()),
        }
    }
}

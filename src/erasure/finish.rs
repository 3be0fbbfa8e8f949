//! Removing what erasure records cover from a log's folder and from its archive.

use serde::{Deserialize, Serialize};

use super::{
    debts::{Debts, LockedCopy},
    outdated::{Deletion, Rewritten, is_not_own, open_archive},
};
use crate::{
    archive::{objects::Archive, upload::Upload},
    error::{ErasureError, Error, Result},
    log::{
        FolderReader, Location, Role, Select,
        compact::{ClosedSegments, erasures::Touched},
        room::with_room,
    },
    node::{Index, Time, erasure::ErasureSet},
    segment::{Object, Segment},
    standby,
};

/// The most leftover copies that are listed, so that the list is readable and fits in a small file.
const MAX_LISTED: usize = 20;

/// What an erasure has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Erased {
    /// The number of nodes that the erasure newly covers.
    pub nodes: u64,
    /// The indexes of the nodes that record the erasure.
    pub records: Vec<Index>,
    /// The number of segments that were rewritten.
    pub rewritten: u64,
    /// The size that those segments had.
    pub bytes_before: u64,
    /// The size that those segments have now. It may be more, since each erased payload leaves a hash.
    pub bytes_after: u64,
    /// The number of files in `set-aside` that were deleted.
    pub set_aside: u64,
    /// For pruning, the time by which a node had to be sealed.
    pub cutoff: Option<Time>,
    /// For an erasure by text, the forms in which the text may remain, since they were not searched.
    pub not_searched: Vec<String>,
    /// The objects that still hold payloads of this or an earlier erasure, because their bucket has locked them.
    pub locked: Vec<LockedCopy>,
}

impl Erased {
    /// Fails with [`ErasureError::Unfinished`] if any of the locked objects `matters`.
    pub(super) fn check_none_locked(&self, matters: impl Fn(&LockedCopy) -> bool) -> Result<()> {
        let lines = self.locked.iter().filter(|copy| matters(copy)).map(LockedCopy::to_string).collect();
        listed(lines).map_or(Ok(()), |left| Err(ErasureError::Unfinished(left).into()))
    }
}

/// Returns the reasons why an erasure is unfinished, one to a line, or `None` if no erasure is.
///
/// It fails if the log's notes of unfinished erasures cannot be read.
pub fn unfinished_reason(reader: &FolderReader) -> Result<Option<String>> {
    let is_stopped = !reader.folder.erasing()?.is_empty();
    let left =
        reader.folder.unerased()?.or_else(|| is_stopped.then(|| "- it is under way, or was stopped".into()));
    let locked = listed(Debts::read(&reader.folder)?.copies.iter().map(LockedCopy::to_string).collect());
    Ok(left.into_iter().chain(locked).reduce(|left, locked| format!("{left}\n{locked}")))
}

/// Finishes earlier erasures: removes every payload that the log's erasure records cover and that is still stored in
/// the log's folder or archive.
///
/// It fails with [`ErasureError::Unfinished`] if some copy could not be removed, even if only because of a lock.
pub fn finish(log: &Location) -> Result<Erased> {
    let done = with_room(log, |log| {
        let closed = log.lock_segments(Select::Closed)?;
        // Opening a writer recovers and seals a killed writer's last commit. A copy may be unable to open one.
        if let Err(error @ Error::Disk(_)) = log.writer().and_then(|writer| writer.close()) {
            return Err(error);
        }
        finish_closed(closed, Scope::All)
    })?;
    done.check_none_locked(|_| true).map(|()| done)
}

/// Returns whether an erasure was begun in this folder, or pulled into it, and has not run to its end. An erasure that
/// ended with copies left is reported only by [`unfinished_reason`].
///
/// It fails if the log's folder cannot be read.
pub fn is_unfinished(log: &Location) -> Result<bool> {
    Ok(!log.folder()?.erasing()?.is_empty())
}

/// Which erasures to finish.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The erasure of these payloads, since all earlier ones are known to be finished or waiting for a lock to end.
    Only(&'a ErasureSet),
    /// All of them, except for objects whose locks have yet to end.
    AllDue,
    All,
}

/// Removes what erasure records cover from the locked segments and the archives. A failure in one segment does not stop
/// the removal from the others. An object that its bucket has locked is noted, and is no failure.
pub(crate) fn finish_closed(mut closed: ClosedSegments, scope: Scope<'_>) -> Result<Erased> {
    let begun = closed.begun()?;
    let only = if let Scope::Only(only) = scope { Some(only) } else { None };
    let mut touched = closed.touched(only)?;
    let done = Erased { set_aside: closed.remove_leftovers(&touched)?, ..Erased::default() };
    let folder = closed.folder.clone();
    let config = folder.current_config()?;
    let mut left = Vec::new();
    let mut archive = None;
    if let Some(state) = config.archive.as_ref().filter(|_| !touched.is_empty()) {
        let files_before = closed.segments().listed()?.len();
        match reach(&mut closed) {
            Ok(reached) => archive = Some(reached),
            Err(error) if error.is_full_disk() => return Err(error),
            Err(error) => left.push(format!("whatever is in {}: {error}", state.url)),
        }
        closed.relist();
        if closed.segments().listed()?.len() != files_before {
            touched = closed.touched(only)?;
        }
    }
    let is_in_reach = left.is_empty();
    let debts = Debts::read(&folder)?;
    let had_debts = !debts.copies.is_empty();
    let mut deletion = Deletion { closed: &closed, debts, retries_locked: matches!(scope, Scope::All), left };

    let reader = closed.reader()?;
    let mut rewriting = Rewriting {
        closed: &closed,
        archive,
        done,
        here: Rewritten::new(reader),
        archived: Rewritten::new(reader),
    };
    let mut full_disk = None;
    // If the archive is unreachable, skip evicted segments, which would only wait for the same store again.
    for one in touched.iter().filter(|one| is_in_reach || !one.segment.is_evicted()) {
        let nodes = &one.segment.nodes;
        match rewriting.segment(one) {
            Ok(()) => {}
            // Rewriting the others may make room for another attempt.
            Err(error) if error.is_full_disk() => full_disk = Some(error),
            Err(error) => {
                deletion.left.push(format!("among the nodes @{} to @{}: {error}", nodes.start, nodes.end - 1))
            }
        }
    }
    match &rewriting.archive {
        Some(ArchiveAccess::Own(upload)) => deletion.in_own(&upload.archive, &rewriting.archived),
        Some(ArchiveAccess::ReadOnly(archive)) => deletion.in_read_only(archive, &rewriting.here),
        None => {}
    }
    for url in config.others().filter(|_| !rewriting.here.is_empty()) {
        deletion.in_earlier(url, &rewriting.here);
    }

    if had_debts || !deletion.debts.copies.is_empty() {
        deletion.debts.store()?;
    }
    full_disk.map_or(Ok(()), Err)?;
    let done = Erased { locked: deletion.debts.copies, ..rewriting.done };
    let mut left = deletion.left;
    if let Some(url) = config.standby.as_ref().filter(|_| !touched.is_empty())
        && folder.role()? == Role::Primary
        && let Err(error) = standby::offload::purge(&mut closed)
    {
        left.push(format!("whatever is in {url}: {error}"));
    }
    let left = listed(left);
    closed.folder.note_unerased(left.as_deref())?;
    closed.end_erasing(&begun)?;
    left.map_or(Ok(done), |left| Err(ErasureError::Unfinished(left).into()))
}

/// Returns the first few lines as a list, or `None` if there are none.
fn listed(mut lines: Vec<String>) -> Option<String> {
    if lines.len() > MAX_LISTED {
        let more = lines.split_off(MAX_LISTED).len();
        lines.push(format!("and {more} more"));
    }
    (!lines.is_empty()).then(|| format!("- {}", lines.join("\n- ")))
}

/// The access that this folder has to the log's archive: as its writer, or only as a reader.
enum ArchiveAccess {
    Own(Box<Upload>),
    ReadOnly(Archive),
}

fn reach(closed: &mut ClosedSegments) -> Result<ArchiveAccess> {
    match open_archive(closed) {
        Ok((archive, listing)) => {
            let mut upload = Upload::new(closed, archive, listing)?;
            upload.follow_archive(closed)?;
            Ok(ArchiveAccess::Own(upload.into()))
        }
        Err(error) if is_not_own(&error) => {
            let archive = Archive((closed.folder.archive)()?);
            archive.expect_of(&closed.folder.config.fixed_settings())?;
            Ok(ArchiveAccess::ReadOnly(archive))
        }
        Err(error) => Err(error),
    }
}

/// The rewriting of stale segments, and the upload of their new generations.
struct Rewriting<'a> {
    closed: &'a ClosedSegments,
    archive: Option<ArchiveAccess>,
    done: Erased,
    /// The segments that are up to date in the log's folder.
    here: Rewritten<'a>,
    /// Those of them that are up to date in the log's archive too, or were never uploaded.
    archived: Rewritten<'a>,
}

impl Rewriting<'_> {
    fn segment(&mut self, one: &Touched) -> Result<()> {
        let first = one.segment.nodes.start;
        let cold = if one.is_stale {
            let before = self.stored_bytes(one)?;
            let cold = self.closed.rewrite(std::slice::from_ref(&one.segment))?;
            self.done.rewritten += 1;
            self.done.bytes_before += before;
            self.done.bytes_after += cold.cold_bytes();
            cold
        } else if let Segment::Cold(cold) = self.closed.segments().open(first)? {
            cold
        } else {
            return Ok(());
        };
        self.here.add(&cold);
        if let Some(ArchiveAccess::Own(upload)) = &mut self.archive {
            let held = upload.listing.segments.among(&cold.nodes());
            let is_ahead = |held: &Object| held.name() == Some(cold.name()) && *held > cold.object();
            if held.iter().any(|held| !is_ahead(held)) {
                upload.put(self.closed, &cold, false)?;
            }
            self.archived.add(&cold);
        }
        Ok(())
    }

    /// Returns the size of a segment's file, which for an evicted segment is the one in the archive.
    fn stored_bytes(&self, Touched { segment, .. }: &Touched) -> Result<u64> {
        match segment.is_evicted() {
            true => Ok(self.closed.open_cold(&segment.nodes)?.cold_bytes()),
            false => Ok(self.closed.segments().file(segment.nodes.start)?.file.size()?),
        }
    }
}

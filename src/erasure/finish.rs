//! Removing what erasure records cover from a log's folder and from its archive.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    archive::{
        claim::{OwnArchive, Purpose},
        objects::{Archive, Listing, Object},
        upload::Upload,
    },
    error::{ArchiveError, ConsistencyError, ErasureError, Error, Result, RoleError},
    log::{
        FolderReader, Location, Select,
        compact::{ClosedSegments, erasures::Touched},
    },
    node::Index,
    segment::Segment,
};

/// Returns the reasons why an erasure is unfinished, one to a line, or `None` if no erasure is.
///
/// It fails if the log's notes of unfinished erasures cannot be read.
pub fn unfinished_reason(reader: &FolderReader) -> Result<Option<String>> {
    let is_stopped = !reader.folder.erasing()?.is_empty();
    Ok(reader.folder.unerased()?.or_else(|| is_stopped.then(|| "- it is under way, or was stopped".into())))
}

/// The most leftover copies that are listed, so that the list is readable and fits in a small file.
const MAX_LISTED: usize = 20;

/// What an erasure has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Erased {
    /// The number of nodes that the erasure newly covers.
    pub nodes: u64,
    /// The indexes of the nodes that record the erasure.
    pub records: Vec<Index>,
    /// The number of segments that were rewritten.
    pub rewritten: u64,
    /// The number of files in `set-aside` that were deleted.
    pub set_aside: u64,
}

/// Finishes earlier erasures: removes every payload that the log's erasure records cover and that is still stored in
/// the log's folder or archive.
///
/// It fails with [`ErasureError::Unfinished`] if some copy could not be removed.
pub fn finish(log: &Location) -> Result<Erased> {
    let closed = log.lock_segments(Select::Closed)?;
    // Opening a writer recovers and seals a killed writer's last commit. A copy may be unable to open one.
    if let Err(error @ Error::Disk(_)) = log.writer().and_then(|writer| writer.close()) {
        return Err(error);
    }
    finish_closed(closed)
}

/// Returns whether an erasure was begun in this folder, or pulled into it, and has not run to its end. An erasure that
/// ended with copies left is reported only by [`unfinished_reason`].
///
/// It fails if the log's folder cannot be read.
pub fn is_unfinished(log: &Location) -> Result<bool> {
    Ok(!log.folder()?.erasing()?.is_empty())
}

pub(super) fn open_archive(closed: &ClosedSegments) -> Result<(OwnArchive, Listing)> {
    OwnArchive::open(&closed.folder, Archive((closed.folder.archive)()?), Purpose::Erase)
}

pub(super) fn is_not_own(error: &Error) -> bool {
    matches!(
        error,
        Error::Role(RoleError::Copy { .. })
            | Error::Archive(ArchiveError::Claimed { .. })
            | Error::Consistency(ConsistencyError::Behind { .. })
    )
}

/// Removes what the erasure records cover from the locked segments and the archive. A failure in one segment does not
/// stop the removal from the others.
pub(crate) fn finish_closed(mut closed: ClosedSegments) -> Result<Erased> {
    let begun = closed.begun()?;
    let touched = closed.touched()?;
    let done = Erased { set_aside: closed.remove_leftovers(&touched)?, ..Erased::default() };
    let mut finishing = Finishing {
        closed: &closed,
        archive: None,
        done,
        left: Vec::new(),
        outdated: HashSet::new(),
        to_delete: Vec::new(),
    };
    let config = closed.folder.current_config()?;
    let state = config.archive.clone().filter(|_| !touched.is_empty());
    let is_in_reach = state.is_none_or(|state| {
        let reached = reach(&closed).map(|reached| finishing.archive = Some(reached));
        reached.map_err(|error| finishing.left.push(format!("whatever is in {}: {error}", state.url))).is_ok()
    });
    // If the archive is unreachable, skip evicted segments, which would only wait for the same store again.
    for one in touched.iter().filter(|one| is_in_reach || !one.is_evicted) {
        if let Err(error) = finishing.segment(one) {
            finishing.left.push(format!(
                "among the nodes @{} to @{}: {error}",
                one.nodes.start,
                one.nodes.end - 1
            ));
        }
    }

    finishing.delete_outdated();

    let Finishing { done, mut left, outdated, .. } = finishing;
    for url in config.others().filter(|_| !outdated.is_empty()) {
        let found = match first_outdated(&closed, url, &outdated) {
            Ok(None) => continue,
            Ok(Some(name)) => format!("{url}/{name}, and perhaps more"),
            Err(error) => format!("whatever is in {url} ({error})"),
        };
        left.push(format!("{found}: archive there again, or delete it and have the log forget it"));
    }
    let more = left
        .get(MAX_LISTED..)
        .filter(|rest| !rest.is_empty())
        .map(|rest| format!("and in {} more segments", rest.len()));
    let lines: Vec<_> =
        left.into_iter().take(MAX_LISTED).chain(more).map(|line| format!("- {line}")).collect();
    let left = (!lines.is_empty()).then(|| lines.join("\n"));
    closed.folder.note_unerased(left.as_deref())?;
    closed.end_erasing(&begun)?;
    left.map_or(Ok(done), |left| Err(Error::Erasure(ErasureError::Unfinished(left))))
}

/// The access that this folder has to the log's archive: as its writer, or only as a reader.
enum ArchiveAccess<'a> {
    Own(Box<Upload<'a>>),
    /// Another folder writes to the archive at this URL, which has these objects.
    Other(String, Listing),
}

fn reach(closed: &ClosedSegments) -> Result<ArchiveAccess<'_>> {
    match open_archive(closed) {
        Ok((archive, listing)) => Ok(ArchiveAccess::Own(Upload::new(closed, archive, listing)?.into())),
        Err(error) if is_not_own(&error) => {
            let archive = Archive((closed.folder.archive)()?);
            archive.expect_of(&closed.folder.config.fixed_settings())?;
            Ok(ArchiveAccess::Other(archive.0.url.clone(), archive.list()?))
        }
        Err(error) => Err(error),
    }
}

/// Returns the name of one `outdated` object, or of a draft of one, if the archive at `url` has any.
fn first_outdated(closed: &ClosedSegments, url: &str, outdated: &HashSet<String>) -> Result<Option<String>> {
    let archive = Archive(closed.folder.env.remote(url)?);
    archive.expect_of(&closed.folder.config.fixed_settings())?;
    let found = archive.0.list(&|name| outdated.contains(name.trim_end_matches(".tmp")))?;
    Ok(found.into_iter().map(|(name, _)| name).min())
}

struct Finishing<'a> {
    closed: &'a ClosedSegments,
    archive: Option<ArchiveAccess<'a>>,
    done: Erased,
    left: Vec<String>,
    /// The names of the generations that have been replaced.
    outdated: HashSet<String>,
    /// The replaced generations whose replacements are in the archive, or that were never uploaded.
    to_delete: Vec<Object>,
}

impl Finishing<'_> {
    fn segment(&mut self, one: &Touched) -> Result<()> {
        let cold = match one.is_stale {
            true => self.closed.rewrite(one.nodes.clone()).inspect(|_| self.done.rewritten += 1)?,
            false if let Segment::Cold(cold) = self.closed.segments().open(one.nodes.start)? => cold,
            false => return Ok(()),
        };
        let first = one.nodes.start;
        let newest = cold.identity().generation();
        let older = (0..newest).map(|generation| Object::Segment { first, generation });
        self.outdated.extend(older.clone().map(|object| object.to_string()));
        match &mut self.archive {
            Some(ArchiveAccess::Own(upload)) => {
                if Archive::newest(&upload.listing, first).is_some_and(|last| last <= Object::of(&cold)) {
                    upload.put(&cold, false)?;
                }
                // Include unlisted generations: one may have left a draft, or its removal may not be durable yet.
                self.to_delete.extend(older);
            }
            Some(ArchiveAccess::Other(url, listing)) => {
                for object in older.filter(|object| listing.contains_key(object)) {
                    self.left.push(format!(
                        "{url}/{object}: this folder only reads there; finish the erasure in the primary"
                    ));
                }
            }
            None => {}
        }
        Ok(())
    }

    fn delete_outdated(&mut self) {
        let Some(ArchiveAccess::Own(upload)) = self.archive.as_ref().filter(|_| !self.to_delete.is_empty())
        else {
            return;
        };
        match upload.archive.delete(&self.to_delete) {
            Ok(outcomes) => {
                self.left.extend(outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()))
            }
            Err(error) => self.left.push(format!("whatever is in {}: {error}", upload.archive.0.url)),
        }
    }
}

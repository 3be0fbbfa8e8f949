//! Erasing payloads from a log and from its archive.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    claim::{OwnArchive, Purpose},
    objects::{Archive, Listing, Object},
    upload::Upload,
};
use crate::{
    log::{
        Error, Log, Reader, Result, Select,
        compact::ClosedSegments,
        erasure::{HasText, Touched, Why},
    },
    node::{Index, erasure::Doomed},
    segment::Segment,
};

/// So that what is left can be read, and kept in a small file.
const MOST_LISTED: usize = 20;

/// What an erasure has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erased {
    /// How many nodes it newly covers.
    pub nodes: u64,
    /// The nodes that record it.
    pub records: Vec<Index>,
    /// How many segments were written anew.
    pub rewritten: u64,
    /// How many files in `set-aside` were deleted.
    pub set_aside: u64,
}

impl Log {
    /// Records and seals the erasure of what `select` chooses, and carries it out. No hold can come in between.
    /// `has_text` judges what was set aside, if it is a text that is to go.
    pub(crate) fn erase_chosen(
        &self,
        why: Why<'_>,
        has_text: Option<HasText<'_>>,
        select: impl FnOnce(&Reader) -> Result<Doomed>,
    ) -> Result<Erased> {
        let closed = self.lock_segments(Select::Closed)?;
        let writer = self.signer()?;
        let doomed = select(&writer.reader()?)?;
        check_archive_is_own(&closed)?;
        let set_aside = has_text.map_or(Ok(0), |has_text| closed.remove_set_aside(has_text))?;
        let mut records = Vec::new();
        if let Some((newest, _)) = doomed.0.last() {
            // So whoever has the record, a replica too, has those nodes in closed segments.
            writer.close_segment_of(newest.end - 1)?;
            closed.folder.begin_erasing(0)?;
            let reason = &closed.folder.masks()?.text(why.reason);
            let steps = closed.folder.erasure_records(&doomed, Why { reason, ..why })?;
            records.extend(writer.commit(steps)?.iter().map(|receipt| receipt.index));
        }
        writer.close()?;
        let done = finish(closed)?;
        Ok(Erased { nodes: doomed.nodes(), records, set_aside: set_aside + done.set_aside, ..done })
    }

    /// Removes whatever the log's erasure records cover and is still there, in its folder and in its archive.
    pub fn finish_erasures(&self) -> Result<Erased> {
        let closed = self.lock_segments(Select::Closed)?;
        // A writer brings a killed one's last commit into sight, and seals it. A copy may be unable to have one.
        if let Err(error @ Error::Disk(_)) = self.signer().and_then(|writer| writer.close()) {
            return Err(error);
        }
        finish(closed)
    }

    /// Whether an erasure was begun here, or pulled, and was stopped before it came to an end.
    pub fn is_erasing(&self) -> Result<bool> {
        Ok(!self.folder()?.erasing()?.is_empty())
    }
}

/// Refuses an erasure in a folder that the archive shows not to be its writer. An archive that is out of reach holds up
/// no erasure, since it is asked again before anything in it is deleted.
fn check_archive_is_own(closed: &ClosedSegments) -> Result<()> {
    if closed.folder.current_config()?.archive.is_none() {
        return Ok(());
    }
    match open_archive(closed) {
        Err(error) if is_not_own(&error) => Err(error),
        _ => Ok(()),
    }
}

fn open_archive(closed: &ClosedSegments) -> Result<(OwnArchive, Listing)> {
    OwnArchive::open(&closed.folder, Archive((closed.folder.archive)()?), Purpose::Erase)
}

fn is_not_own(error: &Error) -> bool {
    matches!(error, Error::Copy { .. } | Error::ArchiveClaimed { .. } | Error::Behind { .. })
}

/// Whatever fails, all that can be removed is.
pub(super) fn finish(mut closed: ClosedSegments) -> Result<Erased> {
    let (begun, touched) = (closed.begun()?, closed.touched()?);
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
    // An evicted one would only wait for the same store again.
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
        left.push(format!(
            "{found}: archive there again, or delete it and run `stepseal config archive URL --forget`"
        ));
    }
    let more = left
        .get(MOST_LISTED..)
        .filter(|rest| !rest.is_empty())
        .map(|rest| format!("and in {} more segments", rest.len()));
    let lines: Vec<_> =
        left.into_iter().take(MOST_LISTED).chain(more).map(|line| format!("- {line}")).collect();
    let left = (!lines.is_empty()).then(|| lines.join("\n"));
    closed.folder.note_unerased(left.as_deref())?;
    closed.end_erasing(&begun)?;
    left.map_or(Ok(done), |left| Err(Error::Unerased(left)))
}

/// The log's archive, as far as this folder may go in it.
enum Reached<'a> {
    Own(Box<Upload<'a>>),
    /// Another folder writes to the archive at this URL, which has these objects.
    Other(String, Listing),
}

fn reach(closed: &ClosedSegments) -> Result<Reached<'_>> {
    match open_archive(closed) {
        Ok((archive, listing)) => Ok(Reached::Own(Upload::new(closed, archive, listing)?.into())),
        Err(error) if is_not_own(&error) => {
            let archive = Archive((closed.folder.archive)()?);
            archive.expect_of(&closed.folder.config.birth())?;
            Ok(Reached::Other(archive.0.url.clone(), archive.list()?))
        }
        Err(error) => Err(error),
    }
}

/// One of these objects, or a draft of one, if the archive at `url` has any.
fn first_outdated(closed: &ClosedSegments, url: &str, outdated: &HashSet<String>) -> Result<Option<String>> {
    let archive = Archive(closed.folder.env.remote(url)?);
    archive.expect_of(&closed.folder.config.birth())?;
    let found = archive.0.list(&|name| outdated.contains(name.trim_end_matches(".tmp")))?;
    Ok(found.into_iter().map(|(name, _)| name).min())
}

struct Finishing<'a> {
    closed: &'a ClosedSegments,
    archive: Option<Reached<'a>>,
    done: Erased,
    left: Vec<String>,
    /// The names of the generations that have been replaced.
    outdated: HashSet<String>,
    /// Those of them whose replacements are in the archive, or that were never there.
    to_delete: Vec<Object>,
}

impl Finishing<'_> {
    fn segment(&mut self, one: &Touched) -> Result<()> {
        let cold = match one.is_stale {
            true => self.closed.rewrite(one.nodes.clone()).inspect(|_| self.done.rewritten += 1)?,
            false if let Segment::Cold(cold) = self.closed.segments().open(one.nodes.start)? => cold,
            false => return Ok(()),
        };
        let (first, newest) = (one.nodes.start, cold.identity().generation());
        let older = (0..newest).map(|generation| Object::Segment { first, generation });
        self.outdated.extend(older.clone().map(|object| object.to_string()));
        match &mut self.archive {
            Some(Reached::Own(upload)) => {
                if Archive::newest(&upload.listing, first).is_some_and(|last| last <= Object::of(&cold)) {
                    upload.put(&cold, false)?;
                }
                // One that is not listed may have left a draft, or have been removed and that not be durable yet.
                self.to_delete.extend(older);
            }
            Some(Reached::Other(url, listing)) => {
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
        let Some(Reached::Own(upload)) = self.archive.as_ref().filter(|_| !self.to_delete.is_empty()) else {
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

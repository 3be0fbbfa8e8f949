//! Archiving a log: compacting, uploading, evicting and merging, in that order.

use serde::Serialize;

use super::{
    claim::{OwnArchive, Purpose},
    merge::Merging,
    place::{archive_at, leave_forwarding_note, note_destination},
    upload::Upload,
    url::normalise,
};
use crate::{
    error::{ArchiveError, Error, Fault, Result},
    log::{
        Location, Merged, Progress, Select, TierUsage,
        compact::{ClosedSegments, Pace, cutoffs::AgedJob},
        epoch::evict::evict_epochs,
    },
};

/// What to archive, and where.
#[derive(Clone, Copy)]
pub struct ArchiveOptions<'a> {
    /// The archive's location: a folder or `s3://BUCKET/PREFIX`. The default is the archive that the log remembers.
    ///
    /// If the location is new, segments that were evicted to the old archive are copied over, and then the log switches
    /// to the new one.
    pub url: Option<&'a str>,
    /// The segments to archive. The default is all of them, including the active segment.
    pub select: Select,
    /// Whether to delete each local cold file once its copy has been read back.
    pub evict: bool,
    /// A callback that receives the progress of compacting, and then of uploading.
    pub progress: Progress<'a>,
}

impl Default for ArchiveOptions<'_> {
    fn default() -> Self {
        Self { url: None, select: Select::All, evict: false, progress: &|_, _| {} }
    }
}

/// The result of archiving a log: the archive's URL, what was uploaded and evicted, and how many nodes the archive
/// holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Archived {
    /// The archive's URL or absolute path.
    pub url: String,
    /// The totals for the segments that were uploaded.
    pub uploaded: TierUsage,
    /// The totals for the segments that were evicted from the local disk.
    pub evicted: TierUsage,
    /// The number of nodes that the archive now holds.
    pub archived: u64,
    /// The number of the log's nodes that the archive does not hold.
    pub not_archived: u64,
    /// The small segments that were merged.
    pub merged: Merged,
    /// The size in bytes of all the uploads, with those of epochs and of merged objects.
    pub sent_bytes: u64,
}

/// Compacts segments and uploads them. No object is ever overwritten, and each is read back and checked against the
/// signed tree. An upload can be interrupted at any point and run again. The log's anchors go last, after
/// `before_anchors` has run.
///
/// It fails if the folder is a copy, if another folder has claimed the archive, or if a segment is damaged.
pub(crate) fn run(
    log: &Location,
    options: &ArchiveOptions<'_>,
    before_anchors: &dyn Fn(),
) -> Result<Uploaded> {
    let folder = log.folder()?;
    folder.check_not_copy()?;
    let url = match (options.url, &folder.config.archive) {
        (Some(url), _) => normalise(url)?,
        (None, Some(archive)) if archive.inherited => {
            return Err(ArchiveError::Inherited(archive.url.clone()).into());
        }
        (None, archive) => archive.as_ref().ok_or(ArchiveError::NoArchive)?.url.clone(),
    };
    if let Select::ThroughEpoch(number) = options.select {
        folder.epochs()?.stamp(number)?;
    }
    // A folder that is not mounted must not be made again, and filled with the only copy of something.
    let was_used =
        folder.config.archive.as_ref().is_some_and(|archive| archive.url == url && archive.nodes > 0);
    let purpose = if options.url.is_some() { Purpose::ArchiveToNamed } else { Purpose::ArchiveAgain };
    // Before anything changes, this finds out whether the store is unreachable, or is not for this folder.
    let (archive, _) = match was_used {
        true => OwnArchive::open(&folder, archive_at(log, &url)?, purpose)?,
        false => OwnArchive::open_or_begin(&folder, archive_at(log, &url)?, purpose)?,
    };
    archive.ensure_first_epoch()?;
    archive.check_refuses_overwrites()?;

    let mut closed = log.lock_segments(options.select)?;
    note_destination(&closed.folder, &url)?;
    leave_forwarding_note(&closed.folder, &url)?;
    let mut damage = FirstDamage::default();
    let compacted = closed.compact(options.select, Pace::Full(options.progress));
    let lacks_room = options.evict && compacted.as_ref().is_err_and(Error::is_full_disk);
    if lacks_room {
        closed.relist();
    } else {
        damage.note(compacted)?;
    }
    // Waiting for the lock and compacting may have taken long.
    let listing = archive.confirm()?;
    archive.keep_settings(&listing, closed.folder.current_config()?)?;
    let mut upload = Upload::new(&closed, archive, listing)?;
    let mut merging = Merging::default();
    damage.note(upload.follow_archive(&mut closed))?;
    damage.note(merging.unarchived(&mut closed, &upload, options.select))?;

    let segments = upload.select(&closed, options.select)?;
    for one in &segments {
        (options.progress)(one.nodes.start, segments[segments.len() - 1].nodes.end);
        damage.note(upload.take(&closed, one, options.evict, lacks_room))?;
    }
    if upload.remember(&closed)? && damage.0.is_none() {
        closed.relist();
        damage.note(merging.archived(&mut closed, &mut upload, options.select))?;
        if options.evict && upload.archive.format > 1 {
            let all = closed.select(Select::Closed)?;
            let evicted = all.iter().take_while(|one| one.is_evicted()).last();
            damage.note(evict_epochs(&closed.folder, evicted.map_or(0, |last| last.nodes.end)))?;
        }
    }
    if let (true, Select::OlderThan(age)) = (options.evict, options.select) {
        AgedJob::Evicting.note(&closed.folder, age)?;
    }
    // Closing the last segment has sealed the log, so the times of its newest nodes can be had only now.
    before_anchors();
    let Upload { archive, listing, uploaded, evicted, archived, has_outdated, .. } = upload;
    archive.keep_anchors(&listing, &closed.folder, archived, || merging.may_delete(&archive))?;
    damage.0.map_or(Ok(()), Err)?;
    let not_archived = log.reader()?.size().0.saturating_sub(archived);
    let done = Archived {
        url,
        uploaded,
        evicted,
        archived,
        not_archived,
        merged: merging.merged,
        sent_bytes: archive.sent_bytes(),
    };
    let has_erasure = closed.folder.has_erasure_notes()? || has_outdated;
    Ok(Uploaded { done, unfinished_erasure: has_erasure.then_some(closed) })
}

/// The first failed check of a job. A damaged segment or a lost object does not stop the others from being archived.
#[derive(Default)]
struct FirstDamage(Option<Error>);

impl FirstDamage {
    /// Keeps a failed check for the end, and returns any other error.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<()> {
        match outcome {
            Err(error) if error.fault() == Fault::Check => _ = self.0.get_or_insert(error),
            outcome => _ = outcome?,
        }
        Ok(())
    }
}

/// The totals of an upload, and any unfinished erasure that the caller must complete.
pub(crate) struct Uploaded {
    pub done: Archived,
    /// The log's closed segments, still locked, if an erasure has yet to be finished in them or in the archive.
    pub unfinished_erasure: Option<ClosedSegments>,
}

//! Uploading cold segments to an archive, and evicting them from the local disk.

use std::{ops::Range, sync::Arc};

use serde::Serialize;

use super::{
    claim::{OwnArchive, Purpose},
    objects::{Archive, Listing, Object, companions, epochs_of},
    url::normalise,
};
use crate::{
    error::{ArchiveError, Fault, Result},
    log::{
        ArchiveState, Location, Progress, Role, Select, TierUsage,
        compact::{ClosedSegments, report_to},
        folder::Folder,
    },
    segment::{
        Segment, Tier,
        cold::{Checked, Cold},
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
}

/// Compacts segments and uploads them. No object is ever overwritten, and each is read back and checked against the
/// signed tree. An upload can be interrupted at any point and run again. The log's anchors go last, after
/// `before_anchors` has run.
///
/// It fails if the folder is a copy, if another folder has claimed the archive, or if a segment is damaged.
pub(crate) fn upload(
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
        folder.epochs()?.get(number)?;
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

    let mut closed = log.lock_segments(options.select)?;
    note_destination(&closed.folder, &url)?;
    leave_forwarding_note(&closed.folder, &url)?;
    let compacted = closed.compact(options.select, &mut report_to(options.progress));
    // A damaged segment or a lost object does not stop the other segments from being archived.
    let mut damage = match compacted {
        Err(error) if error.fault() != Fault::Check => return Err(error),
        compacted => compacted.err(),
    };
    // Waiting for the lock and compacting may have taken long.
    let listing = archive.confirm()?;
    archive.keep_settings(&listing, closed.folder.current_config()?)?;
    let mut upload = Upload::new(&closed, archive, listing)?;
    let segments = upload.select(options.select)?;
    for nodes in &segments {
        (options.progress)(nodes.start, segments[segments.len() - 1].end);
        match upload.take(nodes, options.evict) {
            Err(error) if error.fault() == Fault::Check => _ = damage.get_or_insert(error),
            taken => taken?,
        }
    }
    upload.remember()?;
    // Closing the last segment has sealed the log, so the times of its newest nodes can be had only now.
    before_anchors();
    upload.archive.keep_anchors(&upload.listing, &closed.folder, upload.done.archived)?;
    let not_archived = log.reader()?.size().0.saturating_sub(upload.done.archived);
    let done = Archived { not_archived, ..upload.done };
    damage.map_or(Ok(()), Err)?;
    let has_erasure = closed.folder.has_erasure_notes()? || upload.has_outdated;
    Ok(Uploaded { done, unfinished_erasure: has_erasure.then_some(closed) })
}

/// The totals of an upload, and any unfinished erasure that the caller must complete.
pub(crate) struct Uploaded {
    pub done: Archived,
    /// The log's closed segments, still locked, if an erasure has yet to be finished in them or in the archive.
    pub unfinished_erasure: Option<ClosedSegments>,
}

/// Changes the URL that the log reads from and archives to, and creates an empty archive there if there is none.
///
/// No segment is copied or checked, so evicted nodes whose objects are not at `url` cannot be read. It fails if `url`
/// is invalid, unreachable, inside the log's folder or another log's archive, or if the folder is a copy and no archive
/// exists at `url`.
pub fn set_url(log: &Location, url: &str) -> Result<()> {
    let url = normalise(url)?;
    let closed = log.lock_segments(Select::Closed)?;
    let archive = archive_at(log, &url)?;
    if !archive.is_of(&closed.folder.config.fixed_settings())? {
        if closed.folder.role()? == Role::Copy {
            return Err(ArchiveError::NotArchive(url).into());
        }
        OwnArchive::open_or_begin(&closed.folder, archive, Purpose::ArchiveToNamed)?
            .0
            .ensure_first_epoch()?;
    }
    closed.folder.change_config(|config| {
        for old in config.archive.iter() {
            _ = config.other_archives.remove(&old.url);
        }
        let (nodes, inherited) = config.archive.take().map_or((0, false), |old| (old.nodes, old.inherited));
        config.archive = Some(ArchiveState { url, nodes: nodes.min(evicted_to(&closed)), inherited });
    })
}

/// Makes the log forget an earlier archive, so that erasures stop looking for copies of payloads there.
///
/// It fails if `url` is not one of [`other_urls`], or if its segments were deleted in a bucket that keeps their versions.
pub fn forget(log: &Location, url: &str) -> Result<()> {
    let url = normalise(url)?;
    let closed = log.lock_segments(Select::Closed)?;
    if !other_urls(log)?.contains(&url) {
        return Err(ArchiveError::NotEarlier(url).into());
    }
    // An archive that is gone for good cannot be asked.
    let is_segment = |name: &str| matches!(Object::named(name), Some(Object::Segment { .. }));
    if let Ok(Ok(hidden)) = log.env.remote(&url).map(|remote| remote.list_hidden(&is_segment))
        && let Some(name) = hidden.first()
    {
        let commands = log.env.remote(&url)?.store.how_to_remove(name);
        return Err(ArchiveError::KeepsVersions { url, objects: hidden.len() as u64, commands }.into());
    }
    closed.folder.change_config(|config| _ = config.other_archives.remove(&url))
}

/// Returns the URLs that the log has uploaded to, other than its current archive.
///
/// It fails if the log's settings cannot be read.
pub fn other_urls(log: &Location) -> Result<Vec<String>> {
    Ok(log.folder()?.current_config()?.others().cloned().collect())
}

fn archive_at(log: &Location, url: &str) -> Result<Archive> {
    if url.starts_with('/') && log.contains(url.as_ref()) {
        return Err(ArchiveError::InsideLog.into());
    }
    Ok(Archive(log.env.remote(url)?))
}

/// Records `url` in the log's settings. This happens before any payload is sent there, since an upload can be
/// interrupted and an erasure must find what it left.
fn note_destination(folder: &Folder, url: &str) -> Result<()> {
    if folder.current_config()?.archive.is_some_and(|own| own.url == url && own.nodes > 0) {
        return Ok(());
    }
    folder.change_config(|config| match &config.archive {
        None => config.archive = Some(ArchiveState { url: url.into(), nodes: 0, inherited: false }),
        Some(own) if own.url == url => {}
        Some(own) => config.other_archives.extend([own.url.clone(), url.into()]),
    })
}

/// Records the new archive's URL in the old archive, so that a folder restored from the old one learns of it. Failures
/// are ignored, since the old archive may be gone and that must not prevent the move.
fn leave_forwarding_note(folder: &Arc<Folder>, url: &str) -> Result<()> {
    let config = folder.current_config()?;
    if config.archive.as_ref().is_some_and(|own| own.url != url)
        && let Ok(remote) = (folder.archive)()
        && let Ok((old, listing)) = OwnArchive::open(folder, Archive(remote), Purpose::ArchiveAgain)
    {
        let _ = old.keep_settings(&listing, config);
    }
    Ok(())
}

/// Returns the index at which the last evicted segment ends, or 0 if none is evicted.
fn evicted_to(closed: &ClosedSegments) -> u64 {
    let mut pairs = closed.segments().listed().array_windows();
    pairs.rfind(|[listed, _]| listed.has(Tier::Evicted)).map_or(0, |[_, next]| next.first)
}

pub(crate) struct Upload<'a> {
    closed: &'a ClosedSegments,
    pub archive: OwnArchive,
    pub listing: Listing,
    /// Whether any segment seen so far also has an older generation in the archive.
    has_outdated: bool,
    /// The archive's state as `log.json` records it.
    remembered: Option<ArchiveState>,
    /// Whether `remembered` is known to be durable. A killed process may have written it without syncing it.
    is_synced: bool,
    /// The end of the last evicted segment. The log keeps its old archive until the new one reaches this far.
    evicted_to: u64,
    done: Archived,
}

impl<'a> Upload<'a> {
    pub fn new(closed: &'a ClosedSegments, archive: OwnArchive, listing: Listing) -> Result<Self> {
        let remembered = closed.folder.current_config()?.archive;
        let url = archive.0.url.clone();
        let archived = remembered.as_ref().filter(|old| old.url == url).map_or(0, |old| old.nodes);
        let evicted_to = evicted_to(closed);
        let done = Archived { url, archived, ..Archived::default() };
        Ok(Self {
            closed,
            listing,
            archive,
            has_outdated: false,
            remembered,
            is_synced: false,
            evicted_to,
            done,
        })
    }

    /// Returns the node ranges of the selected segments, and of any evicted ones that a new archive still needs.
    fn select(&self, select: Select) -> Result<Vec<Range<u64>>> {
        let selected = self.closed.select(select)?;
        let mut all = self.closed.select(Select::Closed)?;
        all.retain(|nodes| self.done.archived < self.evicted_to && nodes.end <= self.evicted_to);
        Ok(if all.len() > selected.len() { all } else { selected })
    }

    fn take(&mut self, nodes: &Range<u64>, evict: bool) -> Result<()> {
        // A segment that is still hot failed to be compacted, which was reported.
        let Segment::Cold(cold) = self.closed.segments().open(nodes.start)? else { return Ok(()) };
        let cold = if self.closed.is_stale(&cold)? { self.closed.rewrite(nodes.clone())? } else { cold };
        self.put(&cold, evict)
    }

    /// Ensures that the archive has this generation of a segment. A segment that was evicted stays evicted. It fails if
    /// the archive has a newer generation, or if the upload or its check fails.
    pub fn put(&mut self, cold: &Arc<Cold>, evict: bool) -> Result<()> {
        let epochs = self.closed.epochs();
        let nodes = &cold.nodes();
        if let Some(newer) =
            Archive::newest(&self.listing, nodes.start).filter(|&newest| newest > Object::of(cold))
        {
            let cause = "it is of an erasure that this log does not know; catch up by a deep repair from a newer copy";
            return Err(self.archive.damage(newer, cause));
        }
        self.has_outdated |=
            Archive::generations(&self.listing, nodes.start).any(|other| other != Object::of(cold));
        let has_stub = self
            .closed
            .segments()
            .listed()
            .binary_search_by_key(&nodes.start, |listed| listed.first)
            .is_ok_and(|n| self.closed.segments().listed()[n].has(Tier::Evicted));
        let [before, after] = companions(epochs, nodes)?;
        let sizes = [
            (before.0, before.1.len() as u64),
            (Object::of(cold), cold.cold_bytes()),
            (after.0, after.1.len() as u64),
        ];
        let looks_whole = sizes.iter().all(|(object, size)| self.listing.get(object) == Some(size));
        let evicts = (evict || has_stub) && !cold.is_evicted();
        if nodes.end <= self.done.archived && looks_whole && !evicts {
            return Ok(());
        }

        // A name can be used only once, so nothing goes up unchecked.
        epochs_of(epochs, nodes)?.try_for_each(|number| epochs.check_signed(number))?;
        // In this order, a restore can tell an upload that was stopped from an object that was lost.
        self.archive.ensure(before.0, &before.1)?;
        let uploaded =
            (!self.listing.contains_key(&Object::of(cold))).then(|| self.send(cold, nodes)).transpose()?;
        let checked = self.archive.read_back(self.closed.reader()?, cold, uploaded)?;
        self.archive.ensure(after.0, &after.1)?;

        if nodes.start <= self.done.archived {
            self.done.archived = self.done.archived.max(nodes.end);
        }
        if self.remember()? && evicts && nodes.end <= self.done.archived {
            self.evict(&checked)?;
        }
        Ok(())
    }

    fn send(&mut self, cold: &Arc<Cold>, nodes: &Range<u64>) -> Result<Checked> {
        let reader = self.closed.reader()?;
        let folder = &self.closed.folder;
        let checked = match cold.is_evicted() {
            true => Archive((folder.archive)()?).read_back(reader, cold, None)?,
            false => reader.check_cold(cold, nodes)?,
        };
        self.archive.create(Object::of(cold), checked.cold.file().read_all()?.into())?;
        self.done.uploaded.add(nodes.end - nodes.start, cold.cold_bytes(), cold.hot_bytes());
        Ok(checked)
    }

    /// Records in `log.json` how many nodes this archive holds, once it has every evicted segment. Returns whether it
    /// is now the archive that the log reads from.
    fn remember(&mut self) -> Result<bool> {
        let state =
            Some(ArchiveState { url: self.done.url.clone(), nodes: self.done.archived, inherited: false });
        if self.done.archived >= self.evicted_to && !(self.is_synced && self.remembered == state) {
            self.closed.folder.change_config(|config| config.archive.clone_from(&state))?;
            (self.remembered, self.is_synced) = (state.clone(), true);
        }
        Ok(self.remembered == state)
    }

    fn evict(&mut self, archived: &Checked) -> Result<()> {
        let folder = &self.closed.folder;
        let cold = &archived.cold;
        let files = &folder.files;
        let first = cold.identity().first;
        files.replace_with(
            &folder.segment_path(Tier::Evicted, first),
            |file| archived.write_stub(file),
            |file, ()| {
                file.release_cache();
                archived.check_stub(&*Cold::open(
                    file.clone(),
                    None,
                    &folder.secrecy,
                    Some(folder.archive.clone()),
                    Arc::default(),
                )?)
            },
        )?;
        files.remove(&folder.segment_path(Tier::Cold, first))?;
        self.done.evicted.add(cold.nodes().end - first, cold.cold_bytes(), cold.hot_bytes());
        Ok(())
    }
}

//! Sending cold segments to an archive, and then freeing the disk of them.

use std::{ops::Range, sync::Arc};

use serde::Serialize;

use super::{
    objects::{Archive, Listing, Object, companions, epochs_of},
    url::normalise,
};
use crate::{
    log::{
        ArchiveState, Error, Fault, Log, Progress, Result, Select, TierUsage,
        compact::{ClosedSegments, report_to},
    },
    segment::{
        Segment, Tier,
        cold::{Checked, Cold},
    },
};

/// What to archive, and where.
#[derive(Clone, Copy)]
pub struct ArchiveOptions<'a> {
    /// A folder or `s3://BUCKET/PREFIX`. By default the one that the log remembers.
    ///
    /// With a new one, segments that were evicted to the old one are copied over, and then the log moves on to it.
    pub url: Option<&'a str>,
    /// Which segments. By default all, the active one included.
    pub select: Select,
    /// Whether to delete each local cold file once its copy has been read back.
    pub evict: bool,
    /// Told how far compacting has come, and then uploading.
    pub progress: Progress<'a>,
}

impl Default for ArchiveOptions<'_> {
    fn default() -> Self {
        Self { url: None, select: Select::All, evict: false, progress: &|_, _| {} }
    }
}

/// What archiving has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Archived {
    /// Where the archive is.
    pub url: String,
    /// The segments that were sent.
    pub uploaded: TierUsage,
    /// The segments that left the disk.
    pub evicted: TierUsage,
    /// How many nodes the archive now holds.
    pub archived: u64,
    /// How many it does not.
    pub not_archived: u64,
}

impl Log {
    /// Compacts segments and uploads them. No object is ever overwritten, and each is read back and checked
    /// against the signed tree. It can be stopped at any point and run again.
    pub fn archive(&self, options: &ArchiveOptions<'_>) -> Result<Archived> {
        let folder = self.folder()?;
        let remembered = || folder.config.archive.clone().map(|archive| archive.url).ok_or(Error::NoArchive);
        let archive = Archive(self.env.remote(&options.url.map_or_else(remembered, normalise)?)?);
        // A store that is unreachable, or another log's, is found out before anything changes.
        let epochs = folder.epochs()?;
        epochs.check_signed(0, &folder.config)?;
        for (object, contents) in companions(&folder.config, &epochs, &(0..0))? {
            archive.ensure(object, &contents)?;
        }

        let mut closed = self.lock_segments(options.select)?;
        let compacted = closed.compact(options.select, &mut report_to(options.progress));
        // The segments before a damaged one are still worth archiving.
        let mut damage = match compacted {
            Err(error) if error.fault() != Fault::Check => return Err(error),
            compacted => compacted.err(),
        };
        let mut upload = Upload::new(&closed, archive, options.evict)?;
        let segments = upload.select(options.select)?;
        for nodes in &segments {
            (options.progress)(nodes.start, segments[segments.len() - 1].end);
            let Segment::Cold(cold) = closed.segments().open(nodes.start)? else { break };
            match upload.take(&cold, nodes) {
                // Nor does the loss of an old object keep new ones out.
                Err(error) if error.fault() == Fault::Check && nodes.end <= upload.done.archived => {
                    damage.get_or_insert(error);
                }
                taken => taken?,
            }
        }
        upload.remember()?;
        let not_archived = self.reader()?.size().0 - upload.done.archived;
        damage.map_or(Ok(Archived { not_archived, ..upload.done }), Err)
    }
}

struct Upload<'a> {
    closed: &'a ClosedSegments,
    archive: Archive,
    listing: Listing,
    evict: bool,
    /// What `log.json` says.
    remembered: Option<ArchiveState>,
    /// Where the last evicted segment ends. The log keeps its old archive until the new one reaches that far.
    evicted_to: u64,
    done: Archived,
}

impl<'a> Upload<'a> {
    fn new(closed: &'a ClosedSegments, archive: Archive, evict: bool) -> Result<Self> {
        let (remembered, url) = (closed.folder.current_config()?.archive, archive.0.url.clone());
        let archived = remembered.as_ref().filter(|old| old.url == url).map_or(0, |old| old.nodes);
        let mut pairs = closed.segments().listed().array_windows();
        let evicted_to =
            pairs.rfind(|[listed, _]| listed.has(Tier::Evicted)).map_or(0, |[_, next]| next.first);
        let done = Archived { url, archived, ..Archived::default() };
        Ok(Self { closed, listing: archive.list()?, archive, evict, remembered, evicted_to, done })
    }

    /// The selected segments, and any more that a new archive needs.
    fn select(&self, select: Select) -> Result<Vec<Range<u64>>> {
        let (selected, mut all) = (self.closed.select(select)?, self.closed.select(Select::Closed)?);
        all.retain(|nodes| self.done.archived < self.evicted_to && nodes.end <= self.evicted_to);
        Ok(if all.len() > selected.len() { all } else { selected })
    }

    fn take(&mut self, cold: &Arc<Cold>, nodes: &Range<u64>) -> Result<()> {
        let (config, epochs) = (&self.closed.folder.config, self.closed.epochs());
        let [before, after] = companions(config, epochs, nodes)?;
        let sizes = [
            (before.0, before.1.len() as u64),
            (Object::of(cold), cold.cold_bytes()),
            (after.0, after.1.len() as u64),
        ];
        let looks_whole = sizes.iter().all(|(object, size)| self.listing.get(object) == Some(size));
        let evicts = self.evict && !cold.is_evicted();
        if nodes.end <= self.done.archived && looks_whole && !evicts {
            return Ok(());
        }

        // A name can be used only once, so nothing goes up unchecked.
        epochs_of(epochs, nodes)?.try_for_each(|number| epochs.check_signed(number, config))?;
        // In this order, a restore can tell an upload that was stopped from an object that was lost.
        self.archive.ensure(before.0, &before.1)?;
        let uploaded =
            (!self.listing.contains_key(&Object::of(cold))).then(|| self.send(cold, nodes)).transpose()?;
        let checked = self.archive.read_back(self.closed.reader()?, cold, uploaded)?;
        self.archive.ensure(after.0, &after.1)?;

        self.done.archived = self.done.archived.max(nodes.end);
        if self.remember()? && evicts {
            self.evict(&checked)?;
        }
        Ok(())
    }

    fn send(&mut self, cold: &Arc<Cold>, nodes: &Range<u64>) -> Result<Checked> {
        let (reader, folder) = (self.closed.reader()?, &self.closed.folder);
        let checked = match cold.is_evicted() {
            true => Archive((folder.archive)()?).read_back(reader, cold, None)?,
            false => reader.check_cold(cold, nodes)?,
        };
        self.archive.0.create(&Object::of(cold).to_string(), checked.cold.file().map()?)?;
        self.done.uploaded.add(nodes.end - nodes.start, cold.cold_bytes(), cold.hot_bytes());
        Ok(checked)
    }

    /// Records how far the archive reaches, and says whether it is the one that the log reads from.
    fn remember(&mut self) -> Result<bool> {
        let state = Some(ArchiveState { url: self.done.url.clone(), nodes: self.done.archived });
        if self.done.archived >= self.evicted_to && self.remembered != state {
            self.closed.folder.change_config(|config| config.archive.clone_from(&state))?;
            self.remembered.clone_from(&state);
        }
        Ok(self.remembered == state)
    }

    fn evict(&mut self, archived: &Checked) -> Result<()> {
        let (folder, cold) = (&self.closed.folder, &archived.cold);
        let (files, first) = (&folder.files, cold.identity().first);
        files.replace_with(
            &folder.segment_path(Tier::Evicted, first),
            |file| archived.write_stub(file),
            |file, ()| {
                file.release_cache();
                archived.check_stub(&*Cold::open(
                    file.clone(),
                    None,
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

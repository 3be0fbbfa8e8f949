//! Copying a log while it is being written, compacted and archived.
//!
//! No lock is needed. Up to any durable point the files only grow, and a closed segment is whole in each tier.

use crate::{
    anchors::{self, AnchorStore},
    error::top::unless_damaged,
    merkle::size::TreeSize,
    witness,
};
use std::path::Path;

use super::staging::StagingFolder;
use crate::{
    audit::{self, Audit, AuditOptions},
    disk::File,
    error::{FolderError, Result},
    log::{
        ArchiveState, FolderReader, Location, Progress, epoch::extent::DurableMark, folder::Folder,
        identity::CopyMark, layout::MARK, read::view::View,
    },
    segment::{Listed, SegmentFile, Tier},
};

/// Backs up a log: copies every durable commit into the new or empty folder `to`, and audits the copy. The new folder
/// is marked as a copy, so it signs nothing unless it is promoted. The backup of a replica is a replica.
///
/// Indexes are rebuilt, and the signing key is not copied. Evicted payloads stay in the archive, to which the copy
/// refers too.
///
/// It fails if `to` holds anything but an unfinished copy of this log, if the log is damaged, or if the log is a
/// replica in the middle of a pull.
pub fn create(log: &Location, to: &Path, progress: Progress<'_>) -> Result<Audit> {
    let folder = log.folder()?;
    let mut temporary =
        StagingFolder::begin(Folder::new(to, &log.env, folder.config.clone()).into(), |_| false)?;
    audit::forget_audits(&log.beside(to), &temporary.folder);
    let reader = FolderReader::open(folder.clone())?;
    reader.damage().map_or(Ok(()), Err)?;
    while !reader.with_view(|view| copy_view(view, &temporary.folder, progress))? {
        let stale = reader.with_view(|view| Ok(view.extent.end))?;
        reader.refresh()?;
        if reader.with_view(|view| Ok(view.extent.end))? == stale && folder.config.replica.is_some() {
            return Err(FolderError::MidPull.into());
        }
    }
    // A merge, or an attempt that was given up, may have left files that later ones replace.
    let copied = temporary.folder.segments();
    temporary.folder.remove_replaced(&copied)?;
    copy_anchors(&reader, &temporary.folder)?;
    // A segment may have been evicted meanwhile, to an archive that the log did not have before.
    let mut config = folder.current_config()?;
    let closed = reader.with_view(|view| Ok(view.extent.end.segment))?;
    config.archive = config.archive.map(|archive| ArchiveState {
        nodes: archive.nodes.min(closed),
        inherited: true,
        ..archive
    });
    config.copy = config.replica.is_none().then_some(CopyMark::Backup);
    temporary.folder = log.unlocked(Folder::new(to, &log.env, config))?;
    let options = AuditOptions { progress: Some(progress), ..AuditOptions::default() };
    // If the original is at fault, that is the file to name.
    temporary.finish(&options).map_err(|error| audit::run(log, &options).err().unwrap_or(error))
}

/// Copies the cosignatures and timestamps of the nodes that `reader` has, the latest cosignatures included.
fn copy_anchors(reader: &FolderReader, to: &Folder) -> Result<()> {
    const AT_ONCE: usize = 1024;
    let kept = anchors::list(reader, TreeSize(0))?.filter_map(|anchor| unless_damaged(anchor).transpose());
    let mut all = kept.chain(witness::latest_anchors(reader)?.into_iter().map(Ok)).peekable();
    while all.peek().is_some() {
        let mut some: Vec<_> = all.by_ref().take(AT_ONCE).collect::<Result<_>>()?;
        some.retain(|anchor| anchor.checkpoint.size() <= reader.size());
        AnchorStore::add(to, some)?;
    }
    Ok(())
}

/// Copies the files that the view sees. Returns `false`, and must be called again, if the view's active segment has since
/// been compacted, perhaps with later nodes in it.
fn copy_view(view: &View, to: &Folder, progress: Progress<'_>) -> Result<bool> {
    let segments = view.segments();
    let end = view.extent.end;
    let epochs = view.epochs().count();
    let SegmentFile { tier: Tier::Hot, file: active, .. } = segments.file(end.segment)? else {
        return Ok(false);
    };
    let copy_start = |file: &File, length: u64, path: &Path| {
        let fill = |copy: &File| copy.copy_from(file, length);
        // The audit should read what the disk holds.
        to.files.replace_with(path, fill, |copy, ()| {
            copy.release_cache();
            Ok(())
        })
    };
    let mut copied_to = 0;
    for first in segments.listed()?.iter().map(Listed::first).filter(|&first| first < end.segment) {
        // A merge may have joined this segment to the one before since they were listed.
        if first < copied_to {
            continue;
        }
        progress(first, end.size);
        let SegmentFile { name, tier, file } = segments.file(first)?;
        copied_to = name.known_nodes().end;
        if copied_to > end.segment {
            return Ok(false);
        }
        copy_start(&file, file.size()?, &to.segment_path(tier, name))?;
    }
    copy_start(&active, end.offset, &to.segment_path(Tier::Hot, end.segment))?;
    for (name, file, length) in view.epochs().files()? {
        copy_start(file, length, &to.path(name))?;
    }
    to.files
        .replace(&to.path(MARK), &DurableMark { boot_id: to.env.disk.boot_id(), end, epochs }.encode(to))?;
    Ok(true)
}

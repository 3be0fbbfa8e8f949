//! Bringing the files to a state that can be appended to. Every decision after a crash is made here.
//!
//! `docs/guarantees.md` lists the decisions in a table.

use std::{io, path::PathBuf};

use super::{
    epoch::extent::Extent,
    folder::Folder,
    layout::{SEGMENTS, SET_ASIDE},
};
use crate::{
    disk::{File, error::DiskError, interface::Access},
    error::Result,
    segment::{Hot, Position, Rest, Tier, encode_closing},
};

const COPY_BYTES: u64 = 8 << 20;

/// The incomplete bytes of a commit that a crash interrupted, which recovery saved to a file and cut off the segment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SetAside {
    /// The file in which the torn bytes were saved.
    pub file: PathBuf,
    /// The number of bytes that were saved.
    pub bytes: u64,
}

/// Recovers from a crash: syncs every whole commit and epoch in `extent`, and truncates what follows. An incomplete
/// commit is first saved to a file, and listed in `set_aside`. Returns the position of the next commit.
pub(crate) fn recover(folder: &Folder, extent: &Extent, set_aside: &mut Vec<SetAside>) -> Result<Position> {
    let files = &folder.files;
    let end = extent.end;
    // The process that created these files may have died before it synced their folders.
    if extent.mark.is_none() {
        files.sync_dir(&folder.dir)?;
    }
    if extent.mark.is_none_or(|mark| mark.end.segment != end.segment) {
        files.sync_dir(&folder.path(SEGMENTS))?;
    }

    let marked_epochs = extent.mark.map_or(0, |mark| mark.epochs);
    let epochs = extent.epochs.count();
    if marked_epochs < epochs || extent.epochs.is_torn {
        extent.epochs.write(folder, epochs - 1, &extent.epochs.last.record)?;
    }

    let segment = files.open(&folder.segment_path(Tier::Hot, end.segment), Access::Write)?;
    if extent.rest == Some(Rest::Torn) {
        // The running system's mark shows that these bytes were never acknowledged, and they may be what filled the disk.
        let is_unacknowledged = extent.mark.is_some_and(|mark| mark.boot_id == folder.env.disk.boot_id());
        match save_torn_tail(folder, &segment, end) {
            Err(error) if error.is_full_disk() && is_unacknowledged => {}
            saved => set_aside.push(saved?),
        }
        segment.truncate(end.offset)?;
    }
    if extent.durable < end || extent.rest == Some(Rest::Torn) {
        // A failed sync leaves clean pages that are not on the disk, so syncing alone would not do.
        write_again(&segment, extent.durable.offset, end.offset)?;
        // Such pages can also be dropped at any moment, and then what was written again is not what was seen.
        if extent.segments.open_active(end.segment)?.survey(extent.durable)?.end != end {
            let cause = io::Error::other(
                "commits that were never acknowledged went away meanwhile; open the log again",
            );
            return Err(DiskError::at("recover", &segment.path)(cause).into());
        }
    }
    if extent.rest == Some(Rest::Closing) { start_next_segment(folder, &segment, end) } else { Ok(end) }
}

fn write_again(file: &File, start: u64, end: u64) -> Result<()> {
    for offset in (start..end).step_by(COPY_BYTES as usize) {
        file.write(offset, &file.read(offset, COPY_BYTES.min(end - offset) as usize)?)?;
    }
    Ok(file.sync()?)
}

fn save_torn_tail(folder: &Folder, segment: &File, end: Position) -> Result<SetAside> {
    let tail = segment.read(end.offset, (segment.size()? - end.offset) as usize)?;
    // Two crashes can tear the same place, so the contents are part of the name.
    let name = format!("{:012}-{}-{:08x}.torn", end.segment, end.offset, crc32fast::hash(&tail));
    let file = folder.path(SET_ASIDE).join(name);
    folder.files.create_dirs(&folder.path(SET_ASIDE))?;
    folder.files.replace(&file, &tail)?;
    Ok(SetAside { file, bytes: tail.len() as u64 })
}

/// Closes `segment` at `end` and creates the next segment. Doing this twice is harmless.
pub(crate) fn start_next_segment(folder: &Folder, segment: &File, end: Position) -> Result<Position> {
    let closing = encode_closing(folder.config.id, end);
    segment.write(end.offset, &closing)?;
    segment.truncate(end.offset + closing.len() as u64)?;
    segment.sync()?;
    // Reusing these pages for the next segment is much faster than letting the page cache grow.
    segment.release_cache();
    folder
        .files
        .replace(&folder.segment_path(Tier::Hot, end.size), &Hot::header(folder.config.id, end.size))?;
    Ok(Position::start_of(end.size))
}

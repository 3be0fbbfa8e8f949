//! Dropping old epoch records from the log's folder, once the archive has them.

use std::ops::Range;

use super::{
    archived::ArchivedEpochs,
    file::{Epochs, RECORDS_AT_ONCE},
    record::RECORD_BYTES,
    slots::Slots,
    stamps::{PAGE_BYTES, PageBuilder},
};
use crate::{
    disk::{File, interface::Access},
    error::{Error, Result},
    log::{
        folder::Folder,
        layout::{EPOCH_TIMES, EPOCHS},
        lock::WriteLock,
    },
    parallel::pieces,
};

/// The most records that are copied for each one that is dropped. Evicting fewer waits for a later run.
const MAX_COPIED_FOR_EACH: u64 = 8;

/// Drops the records of the epochs that sealed the first `size` nodes, after reading them back from the archive. A few
/// always stay. The caller must hold the lock on the segments' tiers.
///
/// It fails if the archive lacks a record, or if a file cannot be read or written.
pub(crate) fn evict_epochs(folder: &Folder, size: u64) -> Result<()> {
    let epochs = folder.epochs()?;
    let old = epochs.slots;
    // An epoch's signature covers the record before it, so the last epoch and the first to stay each need theirs.
    let limit = epochs.number_within(size)?.min(epochs.last.number.saturating_sub(1));
    if limit.saturating_sub(old.base) * MAX_COPIED_FOR_EACH < epochs.count() - limit {
        return Ok(());
    }
    let mut times = PageBuilder::new(folder.config.id);
    epochs.each_local_stamp(old.base..limit + 1, |stamp| times.add(stamp))?;
    if times.stamps == 0 {
        return Ok(());
    }
    let base = old.base + times.stamps;
    check_archived(folder, &epochs, old.base.max(1)..base)?;
    let mut kept = epochs.key_changes()?;
    kept.retain(|first| first.number < base);
    let slots =
        Slots { base, kept: kept.len() as u64, pages: old.pages + times.pages.len() as u64 / PAGE_BYTES };

    folder.declare_format_2()?;
    let files = &folder.files;
    let times_file = files.open(&folder.path(EPOCH_TIMES), Access::Create)?;
    times_file.write(old.pages * PAGE_BYTES, &times.pages)?;
    times_file.sync()?;
    files.sync_dir(&folder.dir)?;

    let copy = |new: &File, bytes: Range<u64>| {
        for piece in pieces(bytes, RECORDS_AT_ONCE * RECORD_BYTES) {
            let records = epochs.file.read(piece.start, (piece.end - piece.start) as usize)?;
            new.write(piece.start - old.offset(base) + slots.offset(base), &records)?;
        }
        Ok::<_, Error>(())
    };
    let fill = |new: &File| {
        let mut start = slots.encode(folder.config.id);
        start.extend(kept.iter().flat_map(|first| &first.record));
        new.write(0, &start)?;
        // Writers wait only while the newest records are copied.
        let settled = old.offset(epochs.last.number);
        copy(new, old.offset(base)..settled)?;
        new.write_back()?;
        let lock = WriteLock::open(files, &folder.dir)?.take()?;
        copy(new, settled..epochs.file.size()?).map(|()| lock)
    };
    files.replace_with(&folder.path(EPOCHS), fill, |_, lock| Ok(lock)).map(drop)
}

/// Checks that the archive has exactly the log's records of these epochs.
fn check_archived(folder: &Folder, epochs: &Epochs, mut numbers: Range<u64>) -> Result<()> {
    let archived = ArchivedEpochs::new(folder.archive.clone());
    while !numbers.is_empty() {
        let theirs = epochs.fetch(&archived, numbers.clone())?;
        let end = numbers.start + theirs.len() as u64 / RECORD_BYTES;
        if theirs != epochs.records(numbers.start..end)? {
            return Err(epochs.archived_damage(numbers.start));
        }
        numbers.start = end;
    }
    Ok(())
}

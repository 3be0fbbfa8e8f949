//! Joining index files in tiers, so that their number grows with the logarithm of the log.

use std::sync::Arc;

use super::{
    directory::{IndexDirectory, Keep},
    entry::{TERM_BITS, Table},
    file::{Footer, IndexFile, MAX_NODES},
    pages::Cursor,
    part::IndexPart,
};
use crate::error::Result;

/// The merge factor: an index file is merged with the files after it once they together hold this many times its own
/// nodes. Each merge thus puts a node in a file that many times larger, so a node is rewritten a logarithmic number of
/// times.
const FAN_IN: u64 = 8;

/// Returns the index files to merge next, or `None` if no merge is due.
pub(crate) fn due_for_merge(files: &[Arc<IndexFile>]) -> Option<&[Arc<IndexFile>]> {
    let end = files.last()?.nodes().end;
    let is_due = |file: &Arc<IndexFile>| {
        let nodes = file.nodes();
        (FAN_IN * (nodes.end - nodes.start)..=MAX_NODES).contains(&(end - nodes.start))
    };
    Some(&files[files.iter().position(is_due)?..])
}

/// Writes one file in place of several consecutive ones, streaming from each.
pub(crate) fn merge(directory: &IndexDirectory, files: &[Arc<IndexFile>]) -> Result<IndexFile> {
    let first = &files[0].footer;
    let last = &files[files.len() - 1].footer;
    let footer = Footer {
        frames: files.iter().map(|file| file.footer.frames).sum(),
        entries: Table::ALL.map(|table| files.iter().map(|file| file.footer.entries[table as usize]).sum()),
        start: first.start,
        root_before: first.root_before,
        ..*last
    };
    let shift = |file: &IndexFile| file.footer.start - footer.start;
    directory.add(&footer, Keep::InLog, |pages| {
        let ids = files.iter().map(|file| file.pages.cursor(&file.ids));
        for mut hashes in ids.chain(files.iter().map(|file| file.pages.cursor(&file.kept))) {
            pages.put(&mut hashes)?;
            hashes.finish()?;
        }
        for file in files {
            let mut frames = file.noted_frames();
            let moved =
                |noted| u64::from_le_bytes(noted).wrapping_add(shift(file) << TERM_BITS).to_le_bytes();
            pages.put(frames.by_ref().map(moved))?;
            frames.finish()?;
        }
        for table in Table::ALL {
            let mut inputs: Vec<_> = files.iter().map(|file| (file.table(table), shift(file))).collect();
            let count = footer.entries[table as usize];
            pages.put_table(table, count, interleave(&mut inputs).take(count as usize))?;
            inputs.into_iter().try_for_each(|(entries, _)| entries.finish())?;
        }
        Ok(())
    })
}

/// Merges sorted tables into one sorted sequence, adding each table's shift to its entries' positions.
fn interleave(inputs: &mut [(Cursor<'_, 8>, u64)]) -> impl Iterator<Item = u64> {
    let take = |(entries, shift): &mut (Cursor<'_, 8>, u64)| {
        entries.next().map_or(u64::MAX, |entry| u64::from_le_bytes(entry).saturating_add(*shift))
    };
    // With so few inputs, a scan without branches beats a heap.
    let mut fronts: Vec<u64> = inputs.iter_mut().map(take).collect();
    std::iter::from_fn(move || {
        let (input, &least) = fronts.iter().enumerate().min_by_key(|&(_, &front)| front)?;
        fronts[input] = take(&mut inputs[input]);
        Some(least)
    })
}

//! Listing snapshots, and finding one by name.

use super::records::{read_record, record_indexes, record_key, records_run};
use crate::{
    error::{Error, LookupError, Result},
    log::{FolderReader, index::entry::Name},
    segment::Source,
    verify::Snapshot,
};

/// Returns every snapshot, oldest first.
///
/// It fails if the log's index cannot be read. A snapshot whose record cannot be read is an `Err` item.
pub fn list(reader: &FolderReader) -> Result<impl Iterator<Item = Result<Snapshot>>> {
    Ok(reader
        .with_view(record_indexes)?
        .into_iter()
        .map(|index| reader.with_view(|view| read_record(view, index))))
}

/// Returns the newest snapshot among the first `size` nodes, if there is one.
///
/// It fails if that snapshot's record cannot be read.
pub fn last(reader: &FolderReader, size: u64) -> Result<Option<Snapshot>> {
    reader.with_view(|view| {
        let run = view.run_before(Name::run(Source::LOCAL, records_run(&reader.folder).as_bytes()), size)?;
        run.map(|run| read_record(view, run.head)).transpose()
    })
}

/// Finds a snapshot by its name, `@INDEX`, id, or id prefix of at least four characters.
///
/// It fails if no snapshot matches, or if `name` is ambiguous.
pub fn find(reader: &FolderReader, name: &str) -> Result<Snapshot> {
    let unknown = || Error::from(LookupError::NoSnapshot(name.into()));
    // A mistyped @8 must not find whichever id starts with 8.
    let by_node =
        || if name.len() < 4 && !name.starts_with('@') { Err(unknown()) } else { reader.resolve(name) };
    let index = match reader.find_key(&record_key(&reader.folder, name))?.map_or_else(by_node, Ok) {
        Err(Error::Lookup(LookupError::NoNode(_))) => return Err(unknown()),
        found => found?,
    };
    last(reader, index.0 + 1)?.filter(|found| found.index == index).ok_or_else(unknown)
}

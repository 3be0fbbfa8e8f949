//! Taking a snapshot.

use super::{
    compute::{Nodes, State, with_store},
    find::last,
    records::{read_record, record_indexes, record_key, records_run},
};
use crate::{
    disk::interface::Access,
    error::{Result, SettingError},
    log::{FolderReader, FolderWriter, layout::LOCK_SNAPSHOT},
    node::{NodeId, Precondition, Step},
    verify::{Snapshot, snapshot},
};

const MAX_NAME_BYTES: usize = 256;

/// Takes a snapshot: appends a record with the root hash of the state of every run, tag and page. The cost grows with
/// what has changed since the last snapshot. If nothing was appended since then, and `name` is `None` or that
/// snapshot's name, the last snapshot is returned instead.
///
/// It fails if `name` is invalid, is taken or matches a masking rule, or if the log cannot be read or appended to.
pub fn take(writer: &FolderWriter, name: Option<&str>) -> Result<Snapshot> {
    let folder = &writer.folder;
    let _lock = folder.files.open(&folder.path(LOCK_SNAPSHOT), Access::Create)?.lock()?;
    writer.with_reader(|reader| {
        let size = reader.size();
        let last = last(reader, reader.size().0)?;
        let is_wanted = |last: &Snapshot| name.is_none_or(|name| last.name.as_deref() == Some(name));
        if let Some(last) = last.filter(|last| last.size.0 + 1 == size.0 && is_wanted(last)) {
            return Ok(last);
        }
        name.map_or(Ok(()), |name| check_name(reader, name))?;
        let state = reader.with_view(|view| {
            let known = record_indexes(view)?;
            with_store(view, |store| {
                let mut state = State::nearest(store, view, &known)?;
                state.advance(Nodes::of(view), size.0)?;
                state.store.keep_root(known.len(), &state.tree).map(|()| state.tree.hash)
            })
        })?;
        let mut step = Step::new(snapshot::KIND).run(records_run(folder)).name(format!("{size} {state}"));
        step.header.key = name.map(|name| record_key(folder, name).into());
        let index = writer.append(step.no_parents().on(Precondition::Own))?.index;
        reader.refresh()?;
        reader.with_view(|view| read_record(view, index.0))
    })
}

fn check_name(reader: &FolderReader, name: &str) -> Result<()> {
    reader.folder.masks()?.check_name("snapshot", name)?;
    let fault = if name.is_empty()
        || name.starts_with('@')
        || name.parse::<NodeId>().is_ok()
        || name.len() > MAX_NAME_BYTES
    {
        SettingError::SnapshotName(MAX_NAME_BYTES)
    } else if reader.find_key(&record_key(&reader.folder, name))?.is_some() {
        SettingError::SnapshotExists(name.into())
    } else {
        return Ok(());
    };
    Err(fault.into())
}

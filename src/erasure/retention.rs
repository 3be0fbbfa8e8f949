//! The retention period: a minimum age before which payloads are not erased.

use crate::{
    disk::interface::Access,
    error::{ErasureError, Result},
    log::{
        Age, AgeOrOff, FolderReader, FolderWriter,
        epoch::ages::Ages,
        layout::LOCK_COMPACT,
        policy::{RETENTION, retention_in},
    },
    node::Time,
};

/// Returns the log's retention period, or `None` if it has none. It fails if the log is damaged or unreadable.
pub fn retention(reader: &FolderReader) -> Result<Option<Age>> {
    match reader.head(&reader.folder.retention_run())? {
        Some(record) => Ok(retention_in(&reader.link(record)?.header)),
        None => Ok(None),
    }
}

/// Sets the retention period, or ends it with `None`, by appending a record. The period applies to all nodes, earlier
/// ones too, and an audit reports each time that it was shortened.
///
/// It fails if the record cannot be appended.
pub fn set_retention(writer: &FolderWriter, age: Option<Age>, by: Option<&str>) -> Result<()> {
    let folder = &writer.folder;
    // An erasure has this lock from looking at the period until it is recorded.
    let _lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
    if writer.with_reader(retention)? != age {
        writer.append(
            folder.bare_record(RETENTION, folder.retention_run(), by).name(format!("{:#}", AgeOrOff(age))),
        )?;
    }
    writer.update_standby()
}

/// Returns which nodes had been sealed for at least `age` by `now`.
pub(super) fn ages(reader: &FolderReader, age: Age, now: Time) -> Result<Ages> {
    reader.with_view(|view| {
        let mut ages = Ages::new(age, now);
        view.epochs().each_stamp(|stamp| ages.add(stamp))?;
        Ok(ages)
    })
}

/// Fails if the nodes are old enough only because the clock seems to have jumped.
pub(super) fn refuse_after_jump(ages: &Ages) -> Result<()> {
    ages.jump().map_or(Ok(()), |(last, next)| Err(ErasureError::ClockJumped { last, next }.into()))
}

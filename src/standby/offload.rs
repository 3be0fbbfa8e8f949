//! Moving closed segments from the standby store to the archive.

use crate::{
    archive::{
        ArchiveOptions,
        claim::{OwnArchive, Purpose},
        job,
        objects::Archive,
        upload::Upload,
    },
    error::Result,
    log::{
        FolderWriter, Location, Select,
        compact::ClosedSegments,
        epoch::extent::Extent,
        role::Primary,
        standby::{head::Turn, store::StandbyStore},
    },
};

/// Archives the closed segments that the archive lacks, brings the standby store's head up to date, and deletes the objects
/// that the head no longer needs. It does nothing if the log has no standby store.
///
/// `swept` is the head for which objects were last deleted, which spares an idle log the listing.
pub(crate) fn offload(log: &Location, writer: &FolderWriter, swept: &mut Option<Turn>) -> Result<()> {
    let config = writer.folder.current_config()?;
    if config.standby.is_none() {
        return Ok(());
    }
    let extent = Extent::despite_damage(&writer.folder)?;
    let has_backlog = config.archive.as_ref().is_none_or(|archive| archive.nodes < extent.end.segment);
    if has_backlog {
        job::run(log, &ArchiveOptions { select: Select::Closed, ..ArchiveOptions::default() }, &|| {})?;
    }
    // Unsealed nodes wait for the sealing interval, and the settings then go with them.
    if has_backlog || extent.end.size == extent.epochs.last.end.size {
        writer.seal()?;
    }
    collect_garbage(writer, swept, false)
}

/// Leaves nothing of the closed segments in the standby store, so that what was erased from them is gone from there too.
pub(crate) fn purge(closed: &mut ClosedSegments) -> Result<()> {
    let folder = closed.folder.clone();
    closed.refresh()?;
    let (archive, listing) = OwnArchive::open(&folder, Archive((folder.archive)()?), Purpose::Erase)?;
    let mut upload = Upload::new(closed, archive, listing)?;
    upload.follow_archive(closed)?;
    upload.take_the_rest(closed)?;
    let writer = FolderWriter::open(&Primary::of(folder)?)?;
    writer.close()?;
    collect_garbage(&writer, &mut None, true)
}

fn collect_garbage(writer: &FolderWriter, swept: &mut Option<Turn>, with_hidden: bool) -> Result<()> {
    // The lock is released before the deletions, so that they hold up no seal.
    let settled =
        writer.with_standby(|session| Ok((session.store.0.clone(), session.settle()?.signed.head)))?;
    if let Some((remote, head)) = settled
        && *swept != Some(head.turn)
    {
        StandbyStore(remote).collect_garbage(&head, with_hidden)?;
        *swept = Some(head.turn);
    }
    Ok(())
}

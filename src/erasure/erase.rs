//! Recording an erasure, and carrying it out.

use super::{
    finish::{Erased, finish_closed, is_not_own, open_archive},
    select::{Selection, choose},
};
use crate::{
    error::{ErasureError, Result},
    log::{
        FolderReader, Location, Select,
        compact::{ClosedSegments, erasures::HasText},
        write::records::ErasureReason,
    },
    node::erasure::ErasureSet,
};

/// Records and seals the erasure of what `select` chooses, and carries it out. No hold can come in between.
/// `has_text` judges what was set aside, if it is a text that is to go.
pub(crate) fn erase_chosen(
    log: &Location,
    why: ErasureReason<'_>,
    has_text: Option<HasText<'_>>,
    select: impl FnOnce(&FolderReader) -> Result<ErasureSet>,
) -> Result<Erased> {
    let closed = log.lock_segments(Select::Closed)?;
    let writer = log.writer()?;
    let doomed = select(&writer.reader()?)?;
    check_archive_is_own(&closed)?;
    let set_aside = has_text.map_or(Ok(0), |has_text| closed.remove_set_aside(has_text))?;
    let mut records = Vec::new();
    if let Some((newest, _)) = doomed.0.last() {
        // So whoever has the record, a replica too, has those nodes in closed segments.
        writer.close_segment_of(newest.end - 1)?;
        closed.folder.begin_erasing(0)?;
        let reason = &closed.folder.masks()?.text(why.reason);
        let steps = closed.folder.erasure_records(&doomed, ErasureReason { reason, ..why })?;
        records.extend(writer.commit(steps)?.iter().map(|receipt| receipt.index));
    }
    writer.close()?;
    let done = finish_closed(closed)?;
    Ok(Erased { nodes: doomed.nodes(), records, set_aside: set_aside + done.set_aside, ..done })
}

/// Refuses an erasure in a folder that the archive shows not to be its writer. An archive that is out of reach holds up
/// no erasure, since it is asked again before anything in it is deleted.
fn check_archive_is_own(closed: &ClosedSegments) -> Result<()> {
    if closed.folder.current_config()?.archive.is_none() {
        return Ok(());
    }
    match open_archive(closed) {
        Err(error) if is_not_own(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Appends and seals a record of who erases which payloads and why, and then removes them and their salts from the
/// segments, the archive and whatever was set aside. Ids, roots and proofs stay as they are.
///
/// [`ErasureError::Unfinished`] means that it is recorded, and that some copy is left. Only the primary erases.
pub fn erase(log: &Location, what: &Selection, reason: &str, by: Option<&str>) -> Result<Erased> {
    let needles = what.needles()?;
    if reason.trim().is_empty() {
        return Err(ErasureError::NoReason.into());
    }
    if needles
        .iter()
        .any(|needle| [reason, by.unwrap_or_default()].iter().any(|text| needle.is_in(&(*text).into())))
    {
        return Err(ErasureError::ReasonRepeatsText.into());
    }
    let verb = if what.older_than.is_some() { "prune" } else { "erase" };
    let has_text = |bytes: &[u8]| needles.iter().any(|needle| needle.may_be_in(bytes));
    erase_chosen(
        log,
        ErasureReason { verb, reason, by },
        (!needles.is_empty()).then_some(&has_text),
        |reader| Ok(choose(reader, what, &needles)?.0),
    )
}

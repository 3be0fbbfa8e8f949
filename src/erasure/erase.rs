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

/// Records and seals the erasure of the payloads that `select` chooses, and carries it out. No hold can be placed in
/// between. When a text is being erased, `has_text` decides which files in `set-aside` to delete.
pub(crate) fn erase_chosen(
    log: &Location,
    why: ErasureReason<'_>,
    has_text: Option<HasText<'_>>,
    select: impl FnOnce(&FolderReader) -> Result<ErasureSet>,
) -> Result<Erased> {
    let closed = log.lock_segments(Select::Closed)?;
    let writer = log.writer()?;
    let to_erase = select(&writer.reader()?)?;
    check_archive_is_own(&closed)?;
    let set_aside = has_text.map_or(Ok(0), |has_text| closed.remove_set_aside(has_text))?;
    let mut records = Vec::new();
    if let Some((newest, _)) = to_erase.0.last() {
        // Close the segment first, so that any folder with the record, even a replica, has these nodes closed.
        writer.close_segment_of(newest.end - 1)?;
        closed.folder.begin_erasing(0)?;
        let reason = &closed.folder.masks()?.text(why.reason);
        let steps = closed.folder.erasure_records(&to_erase, ErasureReason { reason, ..why })?;
        records.extend(writer.commit(steps)?.iter().map(|receipt| receipt.index));
    }
    writer.close()?;
    let done = finish_closed(closed)?;
    Ok(Erased { nodes: to_erase.nodes(), records, set_aside: set_aside + done.set_aside, ..done })
}

/// Refuses an erasure if the archive shows that this folder is not its writer. An unreachable archive does not block an
/// erasure, since the claim is checked again before anything in the archive is deleted.
fn check_archive_is_own(closed: &ClosedSegments) -> Result<()> {
    if closed.folder.current_config()?.archive.is_none() {
        return Ok(());
    }
    match open_archive(closed) {
        Err(error) if is_not_own(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Erases the selected payloads. It appends and seals a record of who erases which payloads and why, and then removes
/// the payloads and their salts from the segments, the archive and the `set-aside` folder. Ids, roots and proofs do not
/// change.
///
/// It fails if the folder is not the primary, if the selection is invalid or touches a held run, if `reason` is blank,
/// or if `reason` or `by` contains a text to erase. [`ErasureError::Unfinished`] means that the erasure is recorded,
/// but that some copy of a payload is left.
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

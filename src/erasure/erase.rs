//! Recording an erasure, and carrying it out.

use super::{
    debts::Debts,
    finish::{Erased, Scope, finish_closed},
    outdated::{is_not_own, open_archive},
    preview::not_searched,
    select::{Chosen, choose},
    selection::Selection,
};
use crate::{
    error::{ErasureError, Error, Result, StandbyError, warn},
    log::{
        FolderWriter, Location, Select,
        compact::{ClosedSegments, cutoffs::AgedJob, hot::compact_after_erasure, summaries::summaries_due},
        room::with_room,
        write::records::ErasureReason,
    },
    node::Index,
};

/// Erases the selected payloads. It appends and seals a record of who erases which payloads and why, and then removes
/// the payloads and their salts from the segments, the archive and the `set-aside` folder. Ids, roots and proofs do not
/// change.
///
/// It fails if the folder is not the primary, if [`preview`](super::preview()) would, if `reason` is blank, or if
/// `reason` or `by` contains a text to erase. [`ErasureError::Unfinished`] means that the erasure is recorded, but that
/// some copy of a payload is left. For pruning, a copy that a bucket has locked is no failure, and is listed in
/// [`Erased::locked`].
pub fn erase(log: &Location, what: &Selection, reason: &str, by: Option<&str>) -> Result<Erased> {
    let mut recorded = Erased::default();
    let done = with_room(log, |log| record_and_finish(log, what, (reason, by), &mut recorded));
    let done = done.map_err(|error| match error.is_full_disk() && !recorded.records.is_empty() {
        true => ErasureError::Unfinished(format!("- what there was no room to rewrite: {error}")).into(),
        false => error,
    })?;
    if let Err(error) = compact_after_erasure(&log.folder()?) {
        warn("some closed segments were left as they are", &error);
    }
    Ok(Erased {
        nodes: recorded.nodes,
        records: recorded.records,
        set_aside: recorded.set_aside + done.set_aside,
        ..done
    })
}

/// Makes one attempt at an erasure, and adds what it records to `recorded`.
fn record_and_finish(
    log: &Location,
    what: &Selection,
    (reason, by): (&str, Option<&str>),
    recorded: &mut Erased,
) -> Result<Erased> {
    let texts = what.matcher()?;
    let has_text = |bytes: &[u8]| texts.as_ref().is_some_and(|texts| texts.is_in_text(bytes));
    if reason.trim().is_empty() {
        return Err(ErasureError::NoReason.into());
    }
    if has_text(reason.as_bytes()) || by.is_some_and(|by| has_text(by.as_bytes())) {
        return Err(ErasureError::ReasonRepeatsText.into());
    }

    // While this lock is held, no hold can be placed and the retention period cannot change.
    let closed = log.lock_segments(Select::Closed)?;
    let writer = log.writer()?;
    let chosen = choose(closed.reader()?, what, texts.as_ref())?;
    check_archive_is_own(&closed)?;
    recorded.set_aside += if texts.is_some() { closed.remove_set_aside(&has_text)? } else { 0 };
    let folder = closed.folder.clone();
    if let Some(age) = what.older_than {
        AgedJob::Pruning.note(&folder, age)?;
    }
    let has_backlog =
        !folder.erasing()?.is_empty() || folder.unerased()?.is_some() || Debts::read(&folder)?.any_is_due();
    let verb = if what.older_than.is_some() { "prune" } else { "erase" };
    let reason = &folder.masks()?.text(reason);
    let why = ErasureReason { verb, reason, despite_retention: chosen.is_within_retention, by };
    recorded.records.extend(record(&closed, &writer, &chosen, why)?);
    recorded.nodes += chosen.to_erase.nodes();
    writer.close()?;

    let scope = if has_backlog { Scope::AllDue } else { Scope::Only(&chosen.to_erase) };
    let done = finish_closed(closed, scope)?;
    if what.older_than.is_none() {
        done.check_none_locked(|copy| chosen.to_erase.touches(&copy.nodes))?;
    }
    Ok(Erased { cutoff: chosen.cutoff, not_searched: not_searched(what), ..done })
}

/// Appends the erasure's records, with any summaries that are due, and returns the records' indexes.
fn record(
    closed: &ClosedSegments,
    writer: &FolderWriter,
    chosen: &Chosen,
    why: ErasureReason<'_>,
) -> Result<Vec<Index>> {
    let folder = &closed.folder;
    let Some((newest, _)) = chosen.to_erase.0.last() else { return Ok(Vec::new()) };
    // Close the segment first, so that any folder with the record, even a replica, has these nodes closed.
    writer.close_segment_of(newest.end - 1).map_err(|error| match error {
        Error::Standby(cause) => StandbyError::NotErased(cause.to_string()).into(),
        error => error,
    })?;
    folder.begin_erasing(0)?;
    let mut steps = folder.erasure_records(&chosen.to_erase, why)?;
    let records = steps.len();
    if why.despite_retention {
        // Each erasure makes the log grow, so no other has this size in its keys.
        let size = closed.reader()?.size();
        for (place, step) in steps.iter_mut().enumerate() {
            step.header.key = Some(format!("{}{size}.{place}", folder.despite_retention_prefix()).into());
        }
    }
    steps.extend(summaries_due(closed.reader()?, &chosen.to_erase, records as u64)?);
    Ok(writer.commit(steps)?[..records].iter().map(|receipt| receipt.index).collect())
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

//! Legal holds: placing, releasing and listing them, and refusing to erase what they cover.

use std::collections::HashMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::held::{Subagents, add_held, runs_that_cover};
use crate::{
    disk::interface::Access,
    error::{ErasureError, LookupError, Result},
    log::{
        FolderReader, FolderWriter, Link, Receipt,
        index::entry::Subject,
        layout::LOCK_COMPACT,
        policy::{HOLD, RELEASE},
    },
    node::{Index, Time, erasure::ErasureSet},
    segment::Source,
};

/// A legal hold on a run. The payloads of the [nodes that it covers](super::held_nodes) may be neither erased nor
/// pruned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// The name of the held run.
    pub run: String,
    /// The index of the node that records the hold. That node's `meta` has the reason.
    pub record: Index,
    /// The name of whoever placed the hold, if one was given.
    pub by: Option<String>,
    /// The time at which the hold was placed.
    pub time: Option<Time>,
}

#[derive(Serialize)]
struct Meta<'a> {
    reason: &'a str,
}

impl From<Link> for Hold {
    fn from(Link { index, header, .. }: Link) -> Self {
        let run = header.name.unwrap_or_default().into();
        Self { run, record: index, by: header.agent.map(Into::into), time: header.time }
    }
}

/// Places a legal hold on a run. It covers the run's nodes, including later ones, with all their causes and all that
/// ran within them.
///
/// It fails if the run does not exist or is already held, if `reason` is blank, or if the record cannot be appended.
pub fn hold(writer: &FolderWriter, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
    change_hold(writer, HOLD, run, reason, by)
}

/// Releases the legal hold on a run.
///
/// It fails if the run does not exist or is not held, or if the record cannot be appended.
pub fn release(writer: &FolderWriter, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
    change_hold(writer, RELEASE, run, reason, by)
}

fn change_hold(
    writer: &FolderWriter,
    kind: &'static str,
    run: &str,
    reason: &str,
    by: Option<&str>,
) -> Result<Receipt> {
    let folder = &writer.folder;
    // An erasure has this lock from looking at the holds until it is recorded.
    let _lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
    let (exists, hold) =
        writer.with_reader(|reader| Ok((reader.head(run)?.is_some(), hold_on(reader, run)?)))?;
    let fault = match (kind, hold) {
        _ if !exists => return Err(LookupError::NoRun(run.into()).into()),
        // One release would end both.
        (HOLD, Some(hold)) => ErasureError::AlreadyHeld { run: run.into(), record: hold.record },
        (HOLD, None) if reason.trim().is_empty() => ErasureError::HoldNeedsReason,
        (RELEASE, None) => ErasureError::NotHeld(run.into()),
        _ => {
            let meta = Meta { reason: &folder.masks()?.text(reason) };
            let receipt =
                writer.append(folder.record(kind, folder.hold_run(), by, &meta)?.name(run.to_owned()))?;
            return writer.update_standby().map(|()| receipt);
        }
    };
    // This may be a second attempt, after one that did not reach the standby store.
    writer.update_standby()?;
    Err(fault.into())
}

/// Returns the legal holds in force, oldest first.
///
/// It fails if their records cannot be read.
pub fn holds(reader: &FolderReader) -> Result<Vec<Hold>> {
    let run = reader.folder.hold_run();
    let mut holds = HashMap::new();
    for record in reader.with_view(|view| view.links_at(view.members_of(Source::LOCAL, &run)?))? {
        let is_release = record.header.kind == RELEASE;
        let hold = Hold::from(record);
        if is_release {
            holds.remove(&hold.run)
        } else {
            holds.insert(hold.run.clone(), hold)
        };
    }
    let mut holds: Vec<_> = holds.into_values().collect();
    holds.sort_by_key(|hold| hold.record);
    Ok(holds)
}

/// Returns the legal hold that is in force on a run, if one is. It fails if the hold's records cannot be read.
pub fn hold_on(reader: &FolderReader, run: &str) -> Result<Option<Hold>> {
    let hold_run = reader.folder.hold_run();
    reader.with_view(|view| {
        for index in view.about(Subject::RecordName(run.as_bytes()))?.iter().rev() {
            let is_of_run =
                |record: &Link| record.run() == hold_run && record.header.name.as_deref() == Some(run);
            if let Some(record) = view.links_at([index])?.into_iter().find(is_of_run) {
                return Ok((record.header.kind != RELEASE).then(|| record.into()));
            }
        }
        Ok(None)
    })
}

/// Returns every node that any hold covers.
pub(super) fn all_held(reader: &FolderReader) -> Result<HashSet<Index>> {
    let mut held = HashSet::default();
    let mut subagents = Subagents::default();
    for hold in holds(reader)? {
        add_held(reader, &hold.run, &mut subagents, &mut held)?;
    }
    Ok(held)
}

/// Fails if an erasure would take anything from a node that a hold covers, or from the record of a hold.
pub(super) fn refuse_if_held(reader: &FolderReader, to_erase: &ErasureSet) -> Result<()> {
    if reader.head(&reader.folder.hold_run())?.is_none() {
        return Ok(());
    }
    let candidates = match runs_that_cover(reader, to_erase)? {
        Some(runs) => {
            runs.iter().filter_map(|run| hold_on(reader, run).transpose()).collect::<Result<_>>()?
        }
        None => holds(reader)?,
    };
    let mut held = HashSet::default();
    let mut subagents = Subagents::default();
    for Hold { run, record, .. } in candidates {
        let covered = add_held(reader, &run, &mut subagents, &mut held)?.into_iter().chain([record]);
        if let Some(node) = covered.filter(|node| to_erase.fields_of(node.0) != 0).min() {
            return Err(ErasureError::Held { run, record, node }.into());
        }
    }
    Ok(())
}

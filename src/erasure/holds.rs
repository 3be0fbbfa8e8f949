//! Legal holds: placing, releasing and listing them, and refusing to erase what they cover.

use serde::{Deserialize, Serialize};

use crate::{
    disk::interface::Access,
    error::{ErasureError, LookupError, Result},
    log::{FolderReader, FolderWriter, Receipt, folder::Folder, layout::LOCK_COMPACT},
    node::{Index, Time, erasure::ErasureSet},
    segment::Source,
};

pub(crate) const HOLD: &str = "stepseal.hold";
pub(crate) const RELEASE: &str = "stepseal.release";
const RUN_SUFFIX: &str = "/hold";

/// A legal hold on a run, whose payloads may then be neither erased nor pruned.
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

/// Returns the name of the internal run that has the log's hold and release records.
pub(crate) fn hold_run(folder: &Folder) -> String {
    format!("{}{RUN_SUFFIX}", folder.own_run)
}

/// Places a legal hold on a run, so that its payloads, including those of later nodes, cannot be erased or pruned.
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
    let (exists, holds) = writer.with_reader(|reader| Ok((reader.head(run)?.is_some(), holds(reader)?)))?;
    let fault = match (kind, holds.iter().find(|hold| hold.run == run)) {
        _ if !exists => return Err(LookupError::NoRun(run.into()).into()),
        // One release would end both.
        (HOLD, Some(hold)) => ErasureError::AlreadyHeld { run: run.into(), record: hold.record },
        (HOLD, None) if reason.trim().is_empty() => ErasureError::HoldNeedsReason,
        (RELEASE, None) => ErasureError::NotHeld(run.into()),
        _ => {
            let meta = Meta { reason: &folder.masks()?.text(reason) };
            return writer.append(folder.record(kind, hold_run(folder), by, &meta)?.name(run.to_owned()));
        }
    };
    Err(fault.into())
}

/// Returns the legal holds in force, oldest first.
///
/// It fails if their records cannot be read.
pub fn holds(reader: &FolderReader) -> Result<Vec<Hold>> {
    let records = reader.with_view(|view| view.members_of(Source::LOCAL, &hold_run(&reader.folder)))?;
    let mut holds = std::collections::HashMap::new();
    for link in reader.links_at(&records.into_iter().map(Index).collect::<Vec<_>>())? {
        let run = link.header.name.as_deref().unwrap_or_default().to_owned();
        let header = link.header;
        match &*header.kind {
            RELEASE => holds.remove(&run),
            _ => holds.insert(
                run.clone(),
                Hold { run, record: link.index, by: header.agent.map(Into::into), time: header.time },
            ),
        };
    }
    let mut holds: Vec<_> = holds.into_values().collect();
    holds.sort_by_key(|hold| hold.record);
    Ok(holds)
}

/// A hold that is in force, with the nodes of its run.
pub(super) struct HeldRun {
    hold: Hold,
    pub nodes: Vec<Index>,
}

pub(super) fn held_runs(reader: &FolderReader) -> Result<Vec<HeldRun>> {
    holds(reader)?.into_iter().map(|hold| Ok(HeldRun { nodes: reader.run(&hold.run)?, hold })).collect()
}

/// Fails if an erasure would take anything from a held run, or from the record of its hold.
pub(super) fn refuse_if_held(held: &[HeldRun], to_erase: &ErasureSet) -> Result<()> {
    let is_selected = |index: &Index| {
        let next = to_erase.0.get(to_erase.0.partition_point(|(nodes, _)| nodes.end <= index.0));
        next.is_some_and(|(nodes, _)| nodes.contains(&index.0))
    };
    match held.iter().find(|run| run.nodes.iter().any(is_selected) || is_selected(&run.hold.record)) {
        Some(HeldRun { hold, .. }) => {
            Err(ErasureError::Held { run: hold.run.clone(), record: hold.record }.into())
        }
        None => Ok(()),
    }
}

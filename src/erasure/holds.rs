//! Legal holds.

use serde::{Deserialize, Serialize};

use crate::{
    disk::interface::Access,
    error::{ErasureError, LookupError, Result},
    log::{FolderReader, FolderWriter, Receipt, folder::Folder, layout::LOCK_COMPACT},
    node::{Index, Time},
    segment::Source,
};

pub(crate) const HOLD: &str = "stepseal.hold";
pub(crate) const RELEASE: &str = "stepseal.release";
const RUN_SUFFIX: &str = "/hold";

/// A run whose payloads may be neither erased nor pruned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The run.
    pub run: String,
    /// The node that records it, whose `meta` has the reason.
    pub record: Index,
    /// Who placed it.
    pub by: Option<String>,
    /// When.
    pub time: Option<Time>,
}

#[derive(Serialize)]
struct Meta<'a> {
    reason: &'a str,
}

/// What the records of holds have in place of a run.
pub(crate) fn hold_run(folder: &Folder) -> String {
    format!("{}{RUN_SUFFIX}", folder.own_run)
}

/// Puts a run under a hold, its later nodes included.
pub fn hold(writer: &FolderWriter, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
    change_hold(writer, HOLD, run, reason, by)
}

/// Ends that.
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

/// The holds in force, oldest first.
pub fn holds(reader: &FolderReader) -> Result<Vec<Hold>> {
    let records = reader.with_view(|view| view.members_of(Source::LOCAL, &hold_run(&reader.folder)))?;
    let mut holds = std::collections::HashMap::new();
    for link in reader.links_at(&records.into_iter().map(Index).collect::<Vec<_>>())? {
        let (run, header) = (link.header.name.as_deref().unwrap_or_default().to_owned(), link.header);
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

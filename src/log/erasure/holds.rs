//! Legal holds.

use serde::{Deserialize, Serialize};

use crate::{
    disk::Access,
    log::{
        Error, Reader, Receipt, Result, Writer,
        folder::{Folder, LOCK_COMPACT},
    },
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

impl Folder {
    /// What the records of holds have in place of a run.
    pub fn hold_run(&self) -> String {
        format!("{}{RUN_SUFFIX}", self.own_run)
    }
}

impl Writer {
    /// Puts a run under a hold, its later nodes included.
    pub fn hold(&self, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
        self.change_hold(HOLD, run, reason, by)
    }

    /// Ends that.
    pub fn release(&self, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
        self.change_hold(RELEASE, run, reason, by)
    }

    fn change_hold(&self, kind: &'static str, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
        let folder = &self.folder;
        // An erasure has this lock from looking at the holds until it is recorded.
        let _lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.lock()?;
        let (exists, holds) =
            self.with_reader(|reader| Ok((reader.head(run)?.is_some(), reader.holds()?)))?;
        let fault = match (kind, holds.iter().find(|hold| hold.run == run)) {
            _ if !exists => return Err(Error::NoRun(run.into())),
            // One release would end both.
            (HOLD, Some(hold)) => format!("{run:?} is under a hold already, by node @{}", hold.record),
            (HOLD, None) if reason.trim().is_empty() => "a hold needs a reason".into(),
            (RELEASE, None) => format!("{run:?} is under no hold"),
            _ => {
                let meta = Meta { reason: &folder.masks()?.text(reason) };
                return self.append(folder.record(kind, folder.hold_run(), by, &meta)?.name(run.to_owned()));
            }
        };
        Err(Error::BadRequest(fault))
    }
}

impl Reader {
    /// The holds in force, oldest first.
    pub fn holds(&self) -> Result<Vec<Hold>> {
        let records = self.with_view(|view| view.members_of(Source::LOCAL, &self.folder.hold_run()))?;
        let mut holds = std::collections::HashMap::new();
        for link in self.links_at(&records.into_iter().map(Index).collect::<Vec<_>>())? {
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
}

//! The requests for snapshots and state proofs.

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    error::{Error, ProofError, Result, RoleError},
    log::{FolderWriter, Role},
    merkle::size::TreeSize,
    node::Field,
    snapshot::{self, Coverage},
    tokens::Rights,
    verify::{Snapshot, Sort, Subject},
};

/// A request to take a snapshot, which appends the root hash of the state of every run, tag and page.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TakeSnapshot {
    /// The name to give the snapshot.
    pub name: Option<String>,
}

impl Call for TakeSnapshot {
    const PATH: &str = "/v1/snapshot";
    const CHANGES: bool = true;
    type Item = Snapshot;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Snapshot>) -> Result<()> {
        emit.one(snapshot::take(at.writer()?, self.name.as_deref())?)
    }
}

/// A request for every snapshot, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListSnapshots {}

impl Call for ListSnapshots {
    const PATH: &str = "/v1/snapshots";
    const IS_LIST: bool = true;
    type Item = Snapshot;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Snapshot>) -> Result<()> {
        emit.all(snapshot::list(at.reader)?)
    }
}

/// A request for the snapshot that a state proof or a bundle would be based on, and for what that snapshot leaves out.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetCoverage {
    /// Whether `name` refers to a run, a tag or a page.
    pub sort: Sort,
    /// The name of the run or tag, or the path of the page, to find a snapshot for.
    pub name: String,
    /// The snapshot to use. The default is the latest sealed one, but a new snapshot is taken if the log has
    /// grown since then and the log can be written.
    pub at: Option<String>,
}

impl Call for GetCoverage {
    const PATH: &str = "/v1/coverage";
    type Item = Coverage;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Coverage>) -> Result<()> {
        emit.one(at.cover(&snapshot::subject(at.reader, self.sort, &self.name)?, self.at.as_deref())?)
    }
}

impl Local<'_> {
    pub(super) fn cover(&self, subject: &Subject, named: Option<&str>) -> Result<Coverage> {
        let reader = self.reader;
        if let Some(name) = named {
            return snapshot::coverage(reader, subject, snapshot::find(reader, name)?);
        }
        let sealed = snapshot::last(reader, reader.latest_epoch().checkpoint.size().0)?;
        let sealed = sealed.map(|snapshot| snapshot::coverage(reader, subject, snapshot)).transpose()?;
        // A verifier cannot tell that later nodes are of other runs, so only a snapshot of every node will do.
        if let Some(covering) =
            sealed.clone().filter(|coverage| coverage.snapshot.size.0 + 1 == reader.size().0)
        {
            return Ok(covering);
        }
        let taken = match self.primary_writer() {
            Ok(writer) => snapshot::take(&writer, None).and_then(|taken| writer.seal().map(|_| taken))?,
            Err(Error::Role(RoleError::Copy { .. }) | Error::Role(RoleError::Replica(_))) => {
                return sealed.ok_or_else(|| Error::from(ProofError::NoSnapshotInCopy));
            }
            Err(why) => {
                return sealed.ok_or_else(|| Error::from(ProofError::CannotTakeSnapshot(why.to_string())));
            }
        };
        reader.refresh()?;
        snapshot::coverage(reader, subject, taken)
    }

    /// Returns a writer of the log, for evidence that needs a new record. It fails unless this folder is the primary.
    pub(super) fn primary_writer(&self) -> Result<PrimaryWriter<'_>> {
        // A server keeps its writer even after its folder has stopped being the primary.
        let is_primary = self.reader.role()? == Role::Primary;
        self.reader.folder.check_no_other_primary()?;
        match self.writer.filter(|_| is_primary) {
            Some(writer) => Ok(Box::new(writer)),
            None => Ok(Box::new(Box::new(self.log.writer()?))),
        }
    }
}

/// The open log's writer, or one that was opened for a single request.
pub(super) type PrimaryWriter<'a> = Box<dyn std::ops::Deref<Target = FolderWriter> + 'a>;

/// A request for a proof of the state of a run, tag or page at a snapshot, or of its absence.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProveState {
    /// Whether the proof is about a run, a tag or a page.
    pub sort: Sort,
    /// The name of the run or tag, or the path of the page, whose state to prove.
    pub name: String,
    /// The snapshot at which to prove the state. The default is the latest sealed one, or a new one if the log has
    /// grown since and the log can be written.
    pub at: Option<String>,
    /// The payloads to show of the tagged node or the page's version.
    #[serde(default)]
    pub reveal: Vec<Field>,
}

impl Call for ProveState {
    const PATH: &str = "/v1/state";
    type Item = String;

    fn needs(&self) -> Rights {
        if self.reveal.is_empty() { Rights::HEADERS } else { Rights::PAYLOADS }
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        let subject = snapshot::subject(at.reader, self.sort, &self.name)?;
        let snapshot = at.cover(&subject, self.at.as_deref())?.snapshot;
        // A payload that is to be revealed may have been erased since, which only a later checkpoint can show.
        let last_erasure =
            at.reader.head(&at.reader.folder.erasure_run())?.filter(|_| !self.reveal.is_empty());
        let target = at.target(
            None,
            TreeSize(last_erasure.map_or(snapshot.index, |last| last.max(snapshot.index)).0 + 1),
        )?;
        emit.one(snapshot::prove(at.reader, &subject, &snapshot, &self.reveal, &target)?.to_string())
    }
}

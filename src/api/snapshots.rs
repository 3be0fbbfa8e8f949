//! The requests for snapshots, state proofs and bundles.

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    error::{Error, LookupError, NetworkError, ProofError, Result, RoleError},
    history::{self, Filter, Query, Reveal},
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
    /// The snapshot to use. The default is the latest sealed one, but a new snapshot is taken if the subject has
    /// changed since then and the log can be written.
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
    fn cover(&self, subject: &Subject, named: Option<&str>) -> Result<Coverage> {
        let reader = self.reader;
        if let Some(name) = named {
            return snapshot::coverage(reader, subject, snapshot::find(reader, name)?);
        }
        let sealed = snapshot::last(reader, reader.latest_epoch().checkpoint.size().0)?;
        let sealed = sealed.map(|snapshot| snapshot::coverage(reader, subject, snapshot)).transpose()?;
        if let Some(covering) = sealed.clone().filter(|coverage| coverage.left_out == 0) {
            return Ok(covering);
        }
        let take = |writer: &FolderWriter| {
            snapshot::take(writer, None).and_then(|snapshot| writer.seal().map(|_| snapshot))
        };
        // A server keeps its writer even after its folder has stopped being the primary.
        let is_primary = reader.role()? == Role::Primary;
        let attempt =
            reader.folder.check_no_other_primary().and_then(|()| match self.writer.filter(|_| is_primary) {
                Some(writer) => Ok(take(writer)),
                None => self.log.writer().map(|writer| take(&writer)),
            });
        let taken = match attempt {
            Ok(taken) => taken?,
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
}

/// A request for a proof of the state of a run, tag or page at a snapshot, or of its absence.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProveState {
    /// Whether the proof is about a run, a tag or a page.
    pub sort: Sort,
    /// The name of the run or tag, or the path of the page, whose state to prove.
    pub name: String,
    /// The snapshot at which to prove the state. The default is the latest sealed one, or a new one if the subject has
    /// changed since and the log can be written.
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

/// A request for a bundle of a run, of a node's causes, or of the path to a node from one of its causes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GetBundle {
    pub run: Option<String>,
    /// The snapshot at which to bundle `run`. The default is the latest sealed one, or a new one if the run has changed
    /// since and the log can be written.
    pub at: Option<String>,
    /// The node whose causes to bundle, in place of a run.
    pub causes: Option<String>,
    pub path_from: Option<String>,
    /// The payloads to reveal, of the nodes that pass `filter`.
    pub reveal: Vec<Field>,
    #[serde(flatten)]
    pub filter: Filter,
}

impl GetBundle {
    fn reveal(&self) -> Result<Reveal> {
        let only = Query { filter: self.filter.clone(), ..Query::default() };
        if self.reveal.is_empty() && only.is_selective() {
            return Err(ProofError::NothingToReveal.into());
        }
        Ok(Reveal { fields: self.reveal.clone(), only })
    }
}

impl Call for GetBundle {
    const PATH: &str = "/v1/bundle";
    type Item = Vec<u8>;

    fn needs(&self) -> Rights {
        if self.reveal.is_empty() { Rights::HEADERS } else { Rights::PAYLOADS }
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        let reader = at.reader;
        let reveal = &self.reveal()?;
        let bundle = match (&self.run, &self.at, &self.causes, &self.path_from) {
            (Some(run), named, None, None) => {
                reader.head(run)?.ok_or_else(|| LookupError::NoRun(run.clone()))?;
                let run = snapshot::subject(reader, Sort::Run, run)?;
                let snapshot = at.cover(&run, named.as_deref())?.snapshot;
                history::bundle_run(
                    reader,
                    &run,
                    &snapshot,
                    reveal,
                    &at.target(None, TreeSize(snapshot.index.0 + 1))?,
                )
            }
            (None, None, Some(node), ancestor) => {
                let node = reader.resolve(node)?;
                let target = &at.target(None, TreeSize(node.0 + 1))?;
                match ancestor {
                    Some(ancestor) => {
                        history::bundle_descent(reader, reader.resolve(ancestor)?, node, reveal, target)
                    }
                    None => history::bundle_causes(reader, node, reveal, target),
                }
            }
            _ => Err(NetworkError::InvalidParameters(
                "give `run` and perhaps `at`, or `causes` and perhaps `path_from`".into(),
            )
            .into()),
        };
        emit.one(bundle?.to_bytes())
    }
}

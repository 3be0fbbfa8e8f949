//! Taking and finding snapshots.

use crate::{
    api::{
        call::Answers,
        snapshots::{GetCoverage, ListSnapshots, TakeSnapshot},
    },
    error::Result,
    service::backend::Backend,
    snapshot::Coverage,
    verify::{Snapshot, Sort},
};

/// A handle for taking and listing the snapshots of a [`Service`](crate::Service)'s log. A snapshot is referred to by
/// its name, its `@INDEX` or its id.
#[derive(Clone, Copy)]
pub struct Snapshots<'a>(pub(in crate::service) &'a Backend);

impl Snapshots<'_> {
    /// Takes a snapshot, which appends the root hash of the state of every run, tag and page. It fails if the name is
    /// taken.
    pub fn take(&self, name: Option<&str>) -> Result<Snapshot> {
        self.0.one(&TakeSnapshot { name: name.map(Into::into) })
    }

    /// Returns every snapshot, oldest first. It fails if one's record is damaged.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        self.0.all(&ListSnapshots {})
    }

    /// Returns the snapshot that a proof about a run, tag or page would use, and how many of that subject's nodes are
    /// newer than the snapshot.
    ///
    /// Without `at`, it uses the latest snapshot, but first takes a new one if the log has grown since and the log can
    /// be written. It fails if there is no snapshot and none can be taken.
    pub fn covering(&self, sort: Sort, name: &str, at: Option<&str>) -> Result<Coverage> {
        self.0.one(&GetCoverage { sort, name: name.into(), at: at.map(Into::into) })
    }
}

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

/// The snapshots of a [`Service`](crate::Service)'s log. One is named by its name, its `@INDEX` or its id.
#[derive(Clone, Copy)]
pub struct Snapshots<'a>(pub(in crate::service) &'a Backend);

impl Snapshots<'_> {
    /// Appends the root of the state of every run, tag and page. It fails if the name is taken.
    pub fn take(&self, name: Option<&str>) -> Result<Snapshot> {
        self.0.one(&TakeSnapshot { name: name.map(Into::into) })
    }

    /// Returns every snapshot, oldest first. It fails if one's record is damaged.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        self.0.all(&ListSnapshots {})
    }

    /// Returns the snapshot on which evidence about a run, tag or page would rest, and how much that leaves out.
    ///
    /// Without `at`, that is the latest. A new one is taken first if the subject has changed and the log can be
    /// written. It fails if there is none and none can be taken.
    pub fn covering(&self, sort: Sort, name: &str, at: Option<&str>) -> Result<Coverage> {
        self.0.one(&GetCoverage { sort, name: name.into(), at: at.map(Into::into) })
    }
}

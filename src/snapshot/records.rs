//! Finding and reading the records of a log's snapshots.

use crate::{
    error::{ConsistencyError, Error, Result},
    log::{folder::Folder, read::view::View},
    node::{Header, Index, NodeId},
    segment::{Depth, Head, Source},
    verify::{Snapshot, snapshot},
};

pub(super) fn records_run(folder: &Folder) -> String {
    format!("{}{}", folder.own_run, snapshot::RUN_SUFFIX)
}

pub(super) fn record_key(folder: &Folder, name: &str) -> String {
    format!("{}/{name}", records_run(folder))
}

pub(super) fn record_indexes(view: &View) -> Result<Vec<u64>> {
    view.members_of(Source::LOCAL, &records_run(&view.folder))
}

pub(super) fn read_record(view: &View, index: u64) -> Result<Snapshot> {
    snapshot_in(&view.frame(index, Depth::Heads)?.head(index)?, view.id(index)?)
}

pub(super) fn snapshot_in(head: &Head<'_>, id: NodeId) -> Result<Snapshot> {
    let read = Snapshot::read(Index(head.index), id, &Header::decode(head.header)?);
    read.map(|(snapshot, _)| snapshot)
        .ok_or(Error::Consistency(ConsistencyError::FalseSnapshot(Index(head.index))))
}

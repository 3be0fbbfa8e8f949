//! What a primary knows of its standby store, without asking the store.

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    log::{
        FolderReader, Role,
        standby::{
            head::Contents,
            notes::{Notes, StandbyFailure},
        },
        write::sealing::overrun_limit,
    },
    merkle::size::TreeSize,
};

/// The state of a primary's standby store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StandbyStatus {
    /// The store's URL or absolute path.
    pub url: String,
    /// The number of the promotion under which this folder writes to the store.
    pub term: u64,
    /// The number of nodes that the store has confirmed.
    pub nodes: TreeSize,
    /// Whether the store and the archive together hold all those nodes, so that an empty folder can take over.
    pub complete: bool,
    /// How many more bytes may be appended before appends need the store.
    pub spare_bytes: u64,
    /// The reason why the store cannot be used, if the last attempt failed.
    pub failure: Option<StandbyFailure>,
}

/// Returns the state of the log's standby store, or `None` unless the folder is a primary that has one. It makes no request,
/// and fails if the folder cannot be read.
pub fn status(reader: &FolderReader) -> Result<Option<StandbyStatus>> {
    let folder = &reader.folder;
    let config = folder.current_config()?;
    let Some(url) = config.standby.clone() else { return Ok(None) };
    if folder.standing(&config)?.role() != Role::Primary {
        return Ok(None);
    }
    let head = Notes(folder).intent(&url)?.map(|intent| intent.signed.head);
    let end = reader.with_view(|view| Ok(view.extent.end))?;
    Ok(Some(StandbyStatus {
        url,
        term: head.as_ref().map_or(config.term_number(), |head| head.turn.term),
        nodes: reader.latest_epoch().checkpoint.size(),
        complete: head.is_some_and(|head| head.contents().is_some_and(Contents::is_complete)),
        spare_bytes: overrun_limit(config.segment_size).saturating_sub(end.offset),
        failure: Notes(folder).failure()?,
    }))
}

//! The operations that a folder of pages needs from a log.

use crate::{
    error::Result,
    node::{NodeId, NodeRef},
    pages::{
        page::Page,
        write::{PageChange, PageWritten},
    },
};

/// The agent and the causes to record when pages are written through a [`Service`](crate::Service).
#[derive(Clone, Debug, Default)]
pub struct PageAuthor {
    /// The steps that cause the write. They become parents of the new versions.
    pub parents: Vec<NodeRef>,
    /// The agent that writes the pages.
    pub agent: Option<String>,
}

/// The log's side of a [`PageFolder`](crate::pages::PageFolder): the pages that the folder syncs with.
/// [`Service::pages`](crate::Service::pages) returns a store for a local log or a server.
pub trait PageStore {
    /// Returns the pages with their text, as they are now or were at a snapshot. It fails if there is no such snapshot.
    fn with_text(&self, at: Option<&str>) -> Result<Vec<Page>>;

    /// Passes each version of a page, with its text, to `look`, oldest first, until `look` returns false. It fails if
    /// there never was such a page.
    fn each_version(&self, path: &str, look: &mut dyn FnMut(Result<Page>) -> bool) -> Result<()>;

    /// Returns whether the log is known to have no node with this id.
    fn lacks_node(&self, id: NodeId) -> bool;

    /// Makes all the changes in one commit, or none of them. It fails if a change cannot be merged with what was
    /// written since its base.
    fn commit(&self, changes: &[PageChange], author: &PageAuthor) -> Result<Vec<PageWritten>>;
}

//! What a folder of pages needs of a log.

use crate::{
    error::Result,
    node::{NodeId, NodeRef},
    pages::{
        page::Page,
        write::{PageChange, PageWritten},
    },
};

/// Who or what writes pages through a [`Service`](crate::Service).
#[derive(Clone, Debug, Default)]
pub struct PageAuthor {
    /// The steps that cause the write. They become parents of the new versions.
    pub parents: Vec<NodeRef>,
    /// The agent that writes.
    pub agent: Option<String>,
}

/// The pages that a [`PageFolder`](crate::pages::PageFolder) is kept in step with.
/// [`Service::pages`](crate::Service::pages) gives one, for a folder or a server.
pub trait PageStore {
    /// Returns the pages with their text, as they are now or were at a snapshot. It fails if there is no such snapshot.
    fn with_text(&self, at: Option<&str>) -> Result<Vec<Page>>;

    /// Shows `look` each version of a page with its text, oldest first, until that returns false. It fails if there
    /// never was such a page.
    fn each_version(&self, path: &str, look: &mut dyn FnMut(Result<Page>) -> bool) -> Result<()>;

    /// Returns whether the log is known to have no node with this id.
    fn lacks_node(&self, id: NodeId) -> bool;

    /// Makes all the changes or none. It fails if one cannot be merged with what was written since its base.
    fn commit(&self, changes: &[PageChange], author: &PageAuthor) -> Result<Vec<PageWritten>>;
}

//! Reading and writing pages.

use crate::{
    api::{
        call::{Answers, Emit},
        lists::Show,
        pages::{DiffPage, GetPage, ListPages, PageHistory, PagesRestored, RestorePages, WritePages},
    },
    error::{Fault, Result},
    node::NodeId,
    pages::{Page, PageAuthor, PageChange, PageStore, PageTier, PageWritten},
    service::backend::Backend,
};

/// A handle for reading and writing the pages of a [`Service`](crate::Service)'s log. Where a method takes `at`, that
/// names a snapshot or a version.
#[derive(Clone, Copy)]
pub struct Pages<'a>(pub(in crate::service) &'a Backend);

impl Pages<'_> {
    /// Returns a page with its text. It fails if there is no such page, or if its text is erased.
    pub fn get(&self, path: &str, at: Option<&str>) -> Result<Page> {
        self.0.one(&GetPage { path: path.into(), at: at.map(Into::into) })
    }

    /// Returns the pages, sorted by path and without their text. It fails if `at` names no snapshot.
    pub fn list(&self, tier: Option<PageTier>, at: Option<&str>) -> Result<Vec<Page>> {
        self.0.all(&ListPages { tier, at: at.map(Into::into), text: false })
    }

    /// Returns every version of a page, oldest first, without their text. It fails if there never was such a page.
    pub fn history(&self, path: &str) -> Result<Vec<Page>> {
        self.0.all(&PageHistory { path: path.into(), text: false })
    }

    /// Returns a unified diff of a page between two versions or snapshots. By default `to` is the current version, and
    /// `from` is the version that was current before `to`. It fails if either matches no version.
    pub fn diff(&self, path: &str, from: Option<&str>, to: Option<&str>) -> Result<String> {
        self.0.one(&DiffPage { path: path.into(), from: from.map(Into::into), to: to.map(Into::into) })
    }

    /// Writes and removes pages in one commit, all or none. It fails if a change conflicts with what was written since
    /// its base version.
    pub fn write(&self, changes: &[PageChange], author: &PageAuthor) -> Result<Vec<PageWritten>> {
        self.0.all(&WritePages {
            changes: changes.into(),
            parents: names(author),
            agent: author.agent.clone(),
        })
    }

    /// Restores a page from the snapshot or version `from`, as a new version. With no `path`, it restores every page
    /// from a snapshot, and removes the pages added since. It fails if the named page did not exist at `from`.
    pub fn restore(&self, path: Option<&str>, from: &str, author: &PageAuthor) -> Result<PagesRestored> {
        self.0.one(&RestorePages {
            path: path.map(Into::into),
            all: path.is_none(),
            from: from.into(),
            parents: names(author),
            agent: author.agent.clone(),
        })
    }
}

impl PageStore for Pages<'_> {
    fn with_text(&self, at: Option<&str>) -> Result<Vec<Page>> {
        self.0.all(&ListPages { tier: None, at: at.map(Into::into), text: true })
    }

    fn each_version(&self, path: &str, look: &mut dyn FnMut(Result<Page>) -> bool) -> Result<()> {
        self.0.answer(&PageHistory { path: path.into(), text: true }, Emit::Each(look))
    }

    fn lacks_node(&self, id: NodeId) -> bool {
        self.0.one(&Show { node: id.to_string() }).is_err_and(|error| error.fault() == Fault::Input)
    }

    fn commit(&self, changes: &[PageChange], author: &PageAuthor) -> Result<Vec<PageWritten>> {
        self.write(changes, author)
    }
}

fn names(author: &PageAuthor) -> Vec<String> {
    author.parents.iter().cloned().map(String::from).collect()
}

//! The requests that read and write pages.

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::Record,
};
use crate::{
    error::{LookupError, NetworkError, Result},
    node::NodeId,
    pages::{self, Author, Page, PageChange, PageTier, PageWritten},
    snapshot,
    tokens::Rights,
    verify::Snapshot,
};

fn needs_if(reads_text: bool) -> Rights {
    if reads_text { Rights::PAYLOADS } else { Rights::HEADERS }
}

impl Local<'_> {
    fn emit_pages(
        &self,
        pages: impl IntoIterator<Item = Page>,
        with_text: bool,
        emit: Emit<'_, Page>,
    ) -> Result<()> {
        emit.all(
            pages
                .into_iter()
                .map(|page| if with_text { pages::with_text(self.reader, page) } else { Ok(page) }),
        )
    }

    fn ids_of(&self, nodes: &[String]) -> Result<Vec<NodeId>> {
        nodes.iter().map(|node| self.id_of(node)).collect()
    }
}

/// A request for one page with its text.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetPage {
    /// The path of the page to read.
    pub path: String,
    /// The snapshot or version to read. The default is the current version.
    pub at: Option<String>,
}

impl Call for GetPage {
    const PATH: &str = "/v1/page";
    type Item = Page;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Page>) -> Result<()> {
        emit.one(
            pages::get(at.reader, &self.path, self.at.as_deref())?
                .ok_or_else(|| LookupError::NoPage(self.path.clone()))?,
        )
    }
}

/// A request for the pages, sorted by path.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListPages {
    /// The tier to list. The default is every tier.
    pub tier: Option<PageTier>,
    /// The snapshot at which to list the pages. The default is the present.
    pub at: Option<String>,
    /// Whether to include each page's text.
    pub text: bool,
}

impl Call for ListPages {
    const PATH: &str = "/v1/pages";
    const IS_LIST: bool = true;
    type Item = Page;

    fn needs(&self) -> Rights {
        needs_if(self.text)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Page>) -> Result<()> {
        let snapshot = self.at.as_ref().map(|name| snapshot::find(at.reader, name)).transpose()?;
        let pages = pages::list(at.reader, snapshot.map_or(at.reader.size(), |snapshot| snapshot.size))?;
        at.emit_pages(
            pages.into_iter().filter(|page| self.tier.is_none_or(|tier| tier == page.tier)),
            self.text,
            emit,
        )
    }
}

/// A request for every version of a page, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PageHistory {
    /// The path of the page whose versions are wanted.
    pub path: String,
    /// Whether to include each version's text.
    #[serde(default)]
    pub text: bool,
}

impl Call for PageHistory {
    const PATH: &str = "/v1/page/history";
    const IS_LIST: bool = true;
    type Item = Page;

    fn needs(&self) -> Rights {
        needs_if(self.text)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Page>) -> Result<()> {
        at.emit_pages(pages::history(at.reader, &self.path)?, self.text, emit)
    }
}

/// A request for a unified diff of a page between two versions or snapshots.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DiffPage {
    /// The path of the page whose versions are compared.
    pub path: String,
    /// The old version or snapshot. The default is the version that was current before `to`.
    pub from: Option<String>,
    /// The new version or snapshot. The default is the current version.
    pub to: Option<String>,
}

impl Call for DiffPage {
    const PATH: &str = "/v1/page/diff";
    type Item = String;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        emit.one(pages::diff(at.reader, &self.path, self.from.as_deref(), self.to.as_deref())?)
    }
}

/// A request to write and remove pages in one commit.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WritePages {
    /// The change to make to each page.
    pub changes: Vec<PageChange>,
    /// The steps that cause the write. They become parents of the new versions.
    #[serde(default)]
    pub parents: Vec<String>,
    /// The agent that writes the pages.
    pub agent: Option<String>,
}

impl Call for WritePages {
    const PATH: &str = "/v1/pages/write";
    const CHANGES: bool = true;
    const IS_LIST: bool = true;
    type Item = PageWritten;

    /// Returns the rights to append and to read payloads. Writing pages needs the second because the answer reveals
    /// whether a page already had the text.
    fn needs(&self) -> Rights {
        Rights::APPEND.with(Rights::PAYLOADS)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, PageWritten>) -> Result<()> {
        let author = Author { causes: &at.ids_of(&self.parents)?, agent: self.agent.as_deref() };
        emit.all(pages::write(at.writer()?, &self.changes, author)?.into_iter().map(Ok))
    }
}

/// A request to restore the old text of pages, as new versions.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RestorePages {
    /// The path of the one page to restore. Exactly one of `path` and `all` must be given.
    pub path: Option<String>,
    /// Whether to restore every page, which removes the pages that were added since the snapshot.
    #[serde(default)]
    pub all: bool,
    /// The snapshot to restore from. For one page, a version is accepted too.
    pub from: String,
    /// The steps that cause the restore. They become parents of the new versions.
    #[serde(default)]
    pub parents: Vec<String>,
    /// The agent that restores the pages.
    pub agent: Option<String>,
}

/// The result of restoring one page or all pages.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PagesRestored {
    /// The outcome for the one page or, if all pages were restored, for each page that changed.
    pub pages: Vec<PageWritten>,
    /// The snapshot that was taken just before all pages were restored. Restoring from it undoes the change. It is
    /// `None` if only one page was restored.
    pub undo: Option<Snapshot>,
}

impl Call for RestorePages {
    const PATH: &str = "/v1/pages/restore";
    const CHANGES: bool = true;
    type Item = PagesRestored;

    fn needs(&self) -> Rights {
        Rights::APPEND.with(Rights::PAYLOADS)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, PagesRestored>) -> Result<()> {
        let writer = at.writer()?;
        let author = Author { causes: &at.ids_of(&self.parents)?, agent: self.agent.as_deref() };
        emit.one(match (&self.path, self.all) {
            (Some(path), false) => {
                PagesRestored { pages: vec![pages::restore(writer, path, &self.from, author)?], undo: None }
            }
            (None, true) => {
                let from = snapshot::find(at.reader, &self.from)?;
                let undo = Some(snapshot::take(writer, None)?);
                PagesRestored { pages: pages::restore_all(writer, &from, author)?, undo }
            }
            _ => return Err(NetworkError::InvalidParameters("name one page, or all".into()).into()),
        })
    }
}
impl Record for PagesRestored {}

//! Reading and writing pages.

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

/// One page with its text.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetPage {
    /// The page.
    pub path: String,
    /// A snapshot or a version.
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

/// The pages, by path.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListPages {
    /// Only those of this tier.
    pub tier: Option<PageTier>,
    /// As they were at this snapshot.
    pub at: Option<String>,
    /// Whether to give their text.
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

/// Every version of a page, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PageHistory {
    /// The page.
    pub path: String,
    /// Whether to give their text.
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

/// A unified diff of a page between two versions or snapshots.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DiffPage {
    /// The page.
    pub path: String,
    /// By default the version before `to`.
    pub from: Option<String>,
    /// By default the current one.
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

/// Writes and removes pages, all or none.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WritePages {
    /// What is to become of each.
    pub changes: Vec<PageChange>,
    /// The steps that write them.
    #[serde(default)]
    pub parents: Vec<String>,
    /// Who does.
    pub agent: Option<String>,
}

impl Call for WritePages {
    const PATH: &str = "/v1/pages/write";
    const CHANGES: bool = true;
    const IS_LIST: bool = true;
    type Item = PageWritten;

    /// The answer tells whether the text was there.
    fn needs(&self) -> Rights {
        Rights::APPEND.with(Rights::PAYLOADS)
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, PageWritten>) -> Result<()> {
        let author = Author { causes: &at.ids_of(&self.parents)?, agent: self.agent.as_deref() };
        emit.all(pages::write(at.writer()?, &self.changes, author)?.into_iter().map(Ok))
    }
}

/// Brings old text back as new versions.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RestorePages {
    /// The page, or else `all`.
    pub path: Option<String>,
    /// Whether to make every page what it was, which removes newer ones.
    #[serde(default)]
    pub all: bool,
    /// A snapshot or, for one page, a version.
    pub from: String,
    /// The steps that restore them.
    #[serde(default)]
    pub parents: Vec<String>,
    /// Who does.
    pub agent: Option<String>,
}

/// The answer to [`RestorePages`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PagesRestored {
    /// What came of it.
    pub pages: Vec<PageWritten>,
    /// For all pages, the snapshot that was taken first, from which this can be undone.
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
        let (writer, author) =
            (at.writer()?, Author { causes: &at.ids_of(&self.parents)?, agent: self.agent.as_deref() });
        emit.one(match (&self.path, self.all) {
            (Some(path), false) => {
                PagesRestored { pages: vec![pages::restore(writer, path, &self.from, author)?], undo: None }
            }
            (None, true) => {
                let (from, undo) =
                    (snapshot::find(at.reader, &self.from)?, Some(snapshot::take(writer, None)?));
                PagesRestored { pages: pages::restore_all(writer, &from, author)?, undo }
            }
            _ => return Err(NetworkError::InvalidParameters("name one page, or all".into()).into()),
        })
    }
}
impl Record for PagesRestored {}

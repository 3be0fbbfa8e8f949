//! Pages, an agent's long-term memory. Each is a path with a chain of versions, and each version is a node.

mod merge;
mod write;

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use similar::TextDiff;

pub use self::write::{Author, PageChange, PageOutcome, PageWritten};
use crate::{
    Error, Field, Index, NodeId, Reader, Result, TreeSize,
    log::Link,
    node::{Time, page},
};

/// After this a diff is rougher, and still right.
const PATIENCE: Duration = Duration::from_secs(5);

/// The `within` of a version that a merged one superseded in the same commit.
const AS_GIVEN: &str = "merge";

/// What sort of memory a page is. It is only a label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// The task in hand.
    Working,
    /// What happened.
    Episodic,
    /// Facts.
    #[default]
    Semantic,
    /// How to do things.
    Procedural,
}

impl Tier {
    /// Each one.
    pub const ALL: [Self; 4] = [Self::Working, Self::Episodic, Self::Semantic, Self::Procedural];

    /// As it is typed.
    pub fn name(self) -> &'static str {
        ["working", "episodic", "semantic", "procedural"][self as usize]
    }
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::BadRequest(format!("{name:?} is no tier"));
        Self::ALL.into_iter().find(|tier| tier.name() == name).ok_or_else(unknown)
    }
}

/// One version of a page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// The page's name.
    pub path: String,
    /// Which version it is, from 1.
    pub version: u64,
    /// Where its node is.
    pub index: Index,
    /// That node's id.
    pub id: NodeId,
    /// What sort of memory it is.
    pub tier: Tier,
    /// Who wrote it.
    pub agent: Option<String>,
    /// When.
    pub time: Option<Time>,
    /// Whether it says that the page is gone.
    pub removed: bool,
    /// Whether it is a text as it was given to a merge, and so was never the current one.
    pub transient: bool,
    /// What it says, once that is [read](Reader::with_text).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The record that erased that, if it was to be read and is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_by: Option<NodeId>,
}

impl Page {
    fn kept(self) -> Result<Self> {
        match self.erased_by {
            Some(record) => Err(Error::Erased { index: self.index, field: Field::Output, record }),
            None => Ok(self),
        }
    }

    fn of(Link { index, id, header, .. }: Link, version: usize) -> Self {
        Self {
            path: header.run.strip_prefix(page::RUN_PREFIX).unwrap_or_default().into(),
            version: version as u64,
            index,
            id,
            tier: header.name.and_then(|name| name.parse().ok()).unwrap_or_default(),
            agent: header.agent.map(Into::into),
            time: header.time,
            removed: header.kind == page::REMOVED,
            transient: header.within.is_some_and(|within| within == AS_GIVEN),
            text: None,
            erased_by: None,
        }
    }
}

/// The nodes of one page's versions, oldest first.
struct Versions<'a> {
    reader: &'a Reader,
    run: String,
    indexes: Vec<Index>,
}

impl Versions<'_> {
    /// Version 0 is how things were before the first.
    fn get(&self, version: usize) -> Result<Option<Page>> {
        version.checked_sub(1).map(|n| Ok(Page::of(self.reader.link(self.indexes[n])?, version))).transpose()
    }

    fn current(&self) -> Result<Option<Page>> {
        self.get(self.indexes.len())
    }

    /// The version that is meant by `v3` or `3`, by one of its nodes' names, or by a snapshot's.
    fn number(&self, name: &str) -> Result<usize> {
        let snapshot = self.reader.find_snapshot(name);
        let typed = name.strip_prefix('v').or(Some(name).filter(|name| name.len() < 4));
        let number =
            typed.and_then(|digits| digits.parse().ok()).filter(|&number| number <= self.indexes.len());
        let of_node = || self.indexes.binary_search(&self.reader.resolve(name).ok()?).ok().map(|n| n + 1);
        let at = |size: TreeSize| self.indexes.partition_point(|index| index.0 < size.0);
        match (snapshot, number.or_else(of_node)) {
            (Ok(snapshot), Some(number))
                if snapshot.name.as_deref() == Some(name) && at(snapshot.size) != number =>
            {
                Err(Error::BadRequest(format!(
                    "{name:?} is a snapshot and also a version; write @{} for the snapshot, or the version's id",
                    snapshot.index
                )))
            }
            (_, Some(number)) => Ok(number),
            (Ok(snapshot), None) => Ok(at(snapshot.size)),
            (Err(Error::BadRequest(_)), None) => Err(Error::BadRequest(format!(
                "{name:?} is no snapshot, and no version of {:?}; `stepseal page history` lists those",
                self.path()
            ))),
            (Err(error), None) => Err(error),
        }
    }

    fn path(&self) -> &str {
        &self.run[page::RUN_PREFIX.len()..]
    }

    /// Its text, unless the page was not there then.
    fn text(&self, version: usize) -> Result<Option<String>> {
        Ok(self
            .get(version)?
            .map(|page| self.reader.with_text(page)?.kept())
            .transpose()?
            .and_then(|page| page.text))
    }
}

impl Reader {
    fn versions(&self, path: &str) -> Result<Versions<'_>> {
        let run = page::run_of(path)?;
        let indexes = match self.run(&run) {
            Err(Error::NoRun(_)) => Vec::new(),
            found => found?,
        };
        Ok(Versions { reader: self, run, indexes })
    }

    fn existing_versions(&self, path: &str) -> Result<Versions<'_>> {
        Some(self.versions(path)?)
            .filter(|all| !all.indexes.is_empty())
            .ok_or_else(|| Error::NoPage(path.into()))
    }

    /// A page with its text: as it is now, or at a snapshot or a version. None if it was not there.
    pub fn page(&self, path: &str, at: Option<&str>) -> Result<Option<Page>> {
        let versions = self.versions(path)?;
        let found = versions.get(at.map_or(Ok(versions.indexes.len()), |at| versions.number(at))?)?;
        found.filter(|page| !page.removed).map(|page| self.with_text(page)?.kept()).transpose()
    }

    /// Every version of a page, oldest first, without their text.
    pub fn page_history(&self, path: &str) -> Result<Vec<Page>> {
        let versions = self.existing_versions(path)?;
        (1..=versions.indexes.len()).filter_map(|version| versions.get(version).transpose()).collect()
    }

    /// The pages that there were when the log had `size` nodes, by path, without their text.
    pub fn pages(&self, size: TreeSize) -> Result<Vec<Page>> {
        let mut heads = self.page_heads(size)?;
        heads.sort_unstable();
        let (indexes, versions): (Vec<_>, Vec<_>) = heads.into_iter().unzip();
        let local =
            self.links_at(&indexes)?.into_iter().zip(versions).filter(|(link, _)| link.source.is_none());
        let mut pages: Vec<_> =
            local.map(|(link, version)| Page::of(link, version)).filter(|page| !page.removed).collect();
        pages.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(pages)
    }

    /// Reads a version's text. One that was appended with another value gives that as JSON.
    pub fn with_text(&self, page: Page) -> Result<Page> {
        if page.removed {
            return Ok(page);
        }
        let node = self.node(page.index)?;
        let text = node.output().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
        let erased_by = node.payloads[Field::Output].erased_by();
        Ok(Page { text: erased_by.is_none().then(|| text.unwrap_or_default()), erased_by, ..page })
    }

    /// A unified diff between two versions or snapshots. By default the second is the current version, and the
    /// first is what was current before the second. It is empty if their text is the same.
    pub fn page_diff(&self, path: &str, from: Option<&str>, to: Option<&str>) -> Result<String> {
        let versions = self.existing_versions(path)?;
        let to = to.map_or(Ok(versions.indexes.len()), |to| versions.number(to))?;
        let passed =
            1 + usize::from(versions.get(to.saturating_sub(1))?.is_some_and(|before| before.transient));
        let from = from.map_or(Ok(to.saturating_sub(passed)), |from| versions.number(from))?;
        let (before, after) = (versions.text(from)?, versions.text(to)?);
        let [old, new] = [(from, &before), (to, &after)].map(|(version, text)| {
            if text.is_some() { format!("{}\tv{version}", versions.path()) } else { "/dev/null".into() }
        });
        let (is_same, texts) = (before == after, [before, after].map(Option::unwrap_or_default));
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&texts[0], &texts[1]);
        Ok(if is_same { String::new() } else { format!("--- {old}\n+++ {new}\n{}", diff.unified_diff()) })
    }
}

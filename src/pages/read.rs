//! Reading pages and their past versions.

use std::time::Duration;

use similar::TextDiff;

use super::page::Page;
use crate::{
    error::{Error, LookupError, PageError, Result},
    log::FolderReader,
    merkle::size::TreeSize,
    node::{Field, Index, page},
    snapshot,
};

/// After this a diff is rougher, and still right.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The nodes of one page's versions, oldest first.
pub(super) struct Versions<'a> {
    pub(super) reader: &'a FolderReader,
    pub(super) run: String,
    pub(super) indexes: Vec<Index>,
}

impl Versions<'_> {
    /// Version 0 is how things were before the first.
    pub(super) fn get(&self, version: usize) -> Result<Option<Page>> {
        version.checked_sub(1).map(|n| Ok(Page::of(self.reader.link(self.indexes[n])?, version))).transpose()
    }

    pub(super) fn current(&self) -> Result<Option<Page>> {
        self.get(self.indexes.len())
    }

    /// The version that is meant by `v3` or `3`, by one of its nodes' names, or by a snapshot's.
    pub(super) fn number(&self, name: &str) -> Result<usize> {
        let snapshot = snapshot::find(self.reader, name);
        let typed = name.strip_prefix('v').or(Some(name).filter(|name| name.len() < 4));
        let number =
            typed.and_then(|digits| digits.parse().ok()).filter(|&number| number <= self.indexes.len());
        let of_node = || self.indexes.binary_search(&self.reader.resolve(name).ok()?).ok().map(|n| n + 1);
        let at = |size: TreeSize| self.indexes.partition_point(|index| index.0 < size.0);
        match (snapshot, number.or_else(of_node)) {
            (Ok(snapshot), Some(number))
                if snapshot.name.as_deref() == Some(name) && at(snapshot.size) != number =>
            {
                Err(PageError::AmbiguousVersion { name: name.into(), snapshot: snapshot.index }.into())
            }
            (_, Some(number)) => Ok(number),
            (Ok(snapshot), None) => Ok(at(snapshot.size)),
            (Err(Error::Lookup(LookupError::NoSnapshot(_))), None) => {
                Err(LookupError::NoVersion { path: self.path().into(), name: name.into() }.into())
            }
            (Err(error), None) => Err(error),
        }
    }

    pub(super) fn path(&self) -> &str {
        &self.run[page::RUN_PREFIX.len()..]
    }

    /// Its text, unless the page was not there then.
    pub(super) fn text(&self, version: usize) -> Result<Option<String>> {
        Ok(self
            .get(version)?
            .map(|page| with_text(self.reader, page)?.kept())
            .transpose()?
            .and_then(|page| page.text))
    }
}

pub(super) fn versions_of<'a>(reader: &'a FolderReader, path: &str) -> Result<Versions<'a>> {
    let run = page::run_of(path)?;
    let indexes = match reader.run(&run) {
        Err(Error::Lookup(LookupError::NoRun(_))) => Vec::new(),
        found => found?,
    };
    Ok(Versions { reader, run, indexes })
}

fn existing_versions<'a>(reader: &'a FolderReader, path: &str) -> Result<Versions<'a>> {
    Some(versions_of(reader, path)?)
        .filter(|all| !all.indexes.is_empty())
        .ok_or_else(|| Error::Lookup(LookupError::NoPage(path.into())))
}

/// A page with its text: as it is now, or at a snapshot or a version. None if it was not there.
pub fn get(reader: &FolderReader, path: &str, at: Option<&str>) -> Result<Option<Page>> {
    let versions = versions_of(reader, path)?;
    let found = versions.get(at.map_or(Ok(versions.indexes.len()), |at| versions.number(at))?)?;
    found.filter(|page| !page.removed).map(|page| with_text(reader, page)?.kept()).transpose()
}

/// Every version of a page, oldest first, without their text.
pub fn history(reader: &FolderReader, path: &str) -> Result<Vec<Page>> {
    let versions = existing_versions(reader, path)?;
    (1..=versions.indexes.len()).filter_map(|version| versions.get(version).transpose()).collect()
}

/// The pages that there were when the log had `size` nodes, by path, without their text.
pub fn list(reader: &FolderReader, size: TreeSize) -> Result<Vec<Page>> {
    let mut heads = reader.page_heads(size)?;
    heads.sort_unstable();
    let (indexes, versions): (Vec<_>, Vec<_>) = heads.into_iter().unzip();
    let local =
        reader.links_at(&indexes)?.into_iter().zip(versions).filter(|(link, _)| link.source.is_none());
    let mut pages: Vec<_> =
        local.map(|(link, version)| Page::of(link, version)).filter(|page| !page.removed).collect();
    pages.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(pages)
}

/// Reads a version's text. One that was appended with another value gives that as JSON.
pub fn with_text(reader: &FolderReader, page: Page) -> Result<Page> {
    if page.removed {
        return Ok(page);
    }
    let node = reader.node(page.index)?;
    let text = node.output().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let erased_by = node.payloads[Field::Output].erased_by();
    Ok(Page { text: erased_by.is_none().then(|| text.unwrap_or_default()), erased_by, ..page })
}

/// A unified diff between two versions or snapshots. By default the second is the current version, and the
/// first is what was current before the second. It is empty if their text is the same.
pub fn diff(reader: &FolderReader, path: &str, from: Option<&str>, to: Option<&str>) -> Result<String> {
    let versions = existing_versions(reader, path)?;
    let to = to.map_or(Ok(versions.indexes.len()), |to| versions.number(to))?;
    let passed = 1 + usize::from(versions.get(to.saturating_sub(1))?.is_some_and(|before| before.transient));
    let from = from.map_or(Ok(to.saturating_sub(passed)), |from| versions.number(from))?;
    let (before, after) = (versions.text(from)?, versions.text(to)?);
    let [old, new] = [(from, &before), (to, &after)].map(|(version, text)| {
        if text.is_some() { format!("{}\tv{version}", versions.path()) } else { "/dev/null".into() }
    });
    let (is_same, texts) = (before == after, [before, after].map(Option::unwrap_or_default));
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(&texts[0], &texts[1]);
    Ok(if is_same { String::new() } else { format!("--- {old}\n+++ {new}\n{}", diff.unified_diff()) })
}

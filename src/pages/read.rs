//! Reading pages and their past versions.

use std::time::Duration;

use similar::TextDiff;

use super::page::Page;
use crate::{
    error::{ErasureError, Error, LookupError, PageError, Result},
    log::FolderReader,
    merkle::size::TreeSize,
    node::{Field, Index, Value, page},
    snapshot,
};

/// The time after which a diff settles for a result that is correct but may not be minimal.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The nodes of one page's versions, oldest first.
pub(super) struct Versions<'a> {
    pub(super) reader: &'a FolderReader,
    pub(super) run: String,
    pub(super) indexes: Vec<Index>,
}

impl Versions<'_> {
    /// Returns a version without its text. Version 0 is the state before the first version, and gives `None`.
    pub(super) fn get(&self, version: usize) -> Result<Option<Page>> {
        version.checked_sub(1).map(|n| Ok(Page::of(self.reader.link(self.indexes[n])?, version))).transpose()
    }

    pub(super) fn current(&self) -> Result<Option<Page>> {
        self.get(self.indexes.len())
    }

    /// Returns the version number that `name` means: `v3` or `3`, a reference to a version's node, or a snapshot.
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

    /// Returns the version that another is a change to: the base of a text that was given to be merged, and otherwise the
    /// version that was current. It fails if the merge's record of its base is erased.
    fn written_from(&self, version: usize) -> Result<usize> {
        let is_given = |version| Ok::<_, Error>(self.get(version)?.is_some_and(|page| page.transient));
        let Some(&merged) = self.indexes.get(version).filter(|_| is_given(version).unwrap_or(false)) else {
            let earlier = version.saturating_sub(1);
            return Ok(earlier - usize::from(is_given(earlier)?));
        };
        let merged = self.reader.node(merged)?;
        if let Some(record) = merged.payloads[Field::Meta].erased_by() {
            return Err(ErasureError::Erased { index: merged.index, field: Field::Meta, record }.into());
        }
        let base = merged.meta().and_then(|meta| meta.get("base"));
        base.as_ref().and_then(Value::as_str).map_or(Ok(0), |id| self.number(id))
    }

    pub(super) fn path(&self) -> &str {
        &self.run[page::RUN_PREFIX.len()..]
    }

    /// Returns a version's text, or `None` if the page did not exist at that version.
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

/// Returns a page with its text, as it is now or at the snapshot or version `at`. Returns `None` if the page did not
/// exist then.
///
/// It fails if the path is invalid, if `at` is unknown or ambiguous, or if the text is erased or cannot be read.
pub fn get(reader: &FolderReader, path: &str, at: Option<&str>) -> Result<Option<Page>> {
    let versions = versions_of(reader, path)?;
    let found = versions.get(at.map_or(Ok(versions.indexes.len()), |at| versions.number(at))?)?;
    found.filter(|page| !page.removed).map(|page| with_text(reader, page)?.kept()).transpose()
}

/// Returns every version of a page, oldest first, without the text. It fails if the path is invalid, if there never was
/// such a page, or if the log cannot be read.
pub fn history(reader: &FolderReader, path: &str) -> Result<Vec<Page>> {
    let versions = existing_versions(reader, path)?;
    (1..=versions.indexes.len()).filter_map(|version| versions.get(version).transpose()).collect()
}

/// Returns the pages that existed when the log had `size` nodes, sorted by path and without their text. It fails if the
/// log cannot be read.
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

/// Returns `page` with its text filled in, or with `erased_by` set if the text is erased. A version whose output is not
/// a string gives that output as JSON. It fails if the version's node cannot be read.
pub fn with_text(reader: &FolderReader, page: Page) -> Result<Page> {
    if page.removed {
        return Ok(page);
    }
    let node = reader.node(page.index)?;
    let text = node.output().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let erased_by = node.payloads[Field::Output].erased_by();
    Ok(Page { text: erased_by.is_none().then(|| text.unwrap_or_default()), erased_by, ..page })
}

/// Returns a unified diff of a page between two versions or snapshots, which is empty if the texts are the same. By
/// default `to` is the current version, and `from` is the version that was current before `to`, or the base
/// of a text that was given to be merged.
///
/// It fails if there never was such a page, if `from` or `to` is unknown or ambiguous, or if either text is erased or
/// cannot be read.
pub fn diff(reader: &FolderReader, path: &str, from: Option<&str>, to: Option<&str>) -> Result<String> {
    let versions = existing_versions(reader, path)?;
    let to = to.map_or(Ok(versions.indexes.len()), |to| versions.number(to))?;
    let from = from.map_or_else(|| versions.written_from(to), |from| versions.number(from))?;
    let before = versions.text(from)?;
    let after = versions.text(to)?;
    let [old, new] = [(from, &before), (to, &after)].map(|(version, text)| {
        if text.is_some() { format!("{}\tv{version}", versions.path()) } else { "/dev/null".into() }
    });
    let is_same = before == after;
    let texts = [before, after].map(Option::unwrap_or_default);
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(&texts[0], &texts[1]);
    Ok(if is_same { String::new() } else { format!("--- {old}\n+++ {new}\n{}", diff.unified_diff()) })
}

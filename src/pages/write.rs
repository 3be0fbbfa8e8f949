//! Writing pages. A write is planned from what it has read, and is retried if a page changes meanwhile.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{
    merge::merge_text,
    page::{AS_GIVEN, Page, PageTier},
    read::{Versions, get, list, versions_of, with_text},
};
use crate::{
    error::{ErasureError, Error, PageError, Refusal, Result},
    log::{FolderReader, FolderWriter},
    node::{NodeId, Precondition, Step, Value, page},
    verify::Snapshot,
};

/// A change to make to one page: a new text, or a removal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageChange {
    /// The path of the page to write or remove.
    pub path: String,
    /// The new text, or `None` to remove the page. Over HTTP, a removal needs an explicit null.
    #[serde(deserialize_with = "Option::deserialize")]
    pub text: Option<String>,
    /// The page's new tier. By default the page keeps its tier.
    pub tier: Option<PageTier>,
    /// The version that the text was edited from, or `v0` for a new page. Later versions are merged in, and the write
    /// is refused if they conflict. Without a base, the text simply replaces the current version.
    pub base: Option<String>,
}

/// The agent and the causes to record when pages are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Author<'a> {
    /// The steps that cause the write. They become parents of the new versions.
    pub causes: &'a [NodeId],
    /// The agent that writes the pages.
    pub agent: Option<&'a str>,
}

/// What a write did to a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PageOutcome {
    /// No version was added.
    Unchanged,
    /// The page was created, or was written again after its removal.
    Added,
    /// The page existed, and now has the given text.
    Changed,
    /// The given edit was merged with another that was made since its base.
    Merged,
    /// The page was removed.
    Removed,
    /// No version was added, because the change has a base, and that version or the current one is erased.
    Erased,
}

/// The result of applying one [`PageChange`]: what happened to the page, and its newest version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageWritten {
    /// The path of the page that the change was for.
    pub path: String,
    /// The effect that the write had on the page.
    pub outcome: PageOutcome,
    /// The number of the page's newest version after the write.
    pub version: u64,
    /// The id of the page's newest version, or `None` if the page has no versions.
    pub id: Option<NodeId>,
    /// The id of the version that has exactly the given text, and so is the base for further edits of that text.
    pub given: Option<NodeId>,
}

/// The planned write of one page: the steps to commit, and the result to report.
struct Plan {
    written: PageWritten,
    steps: Vec<Step<'static>>,
}

impl Plan {
    fn passed_over(self) -> Self {
        Self { written: PageWritten { outcome: PageOutcome::Erased, ..self.written }, ..self }
    }
}

/// Makes all the changes in one commit, or none of them, and returns the result of each.
///
/// It fails if a path is invalid or given twice, if a base is unknown, if a change conflicts with what was written
/// since its base, or if the log cannot be read or written.
pub fn write(writer: &FolderWriter, changes: &[PageChange], author: Author<'_>) -> Result<Vec<PageWritten>> {
    commit_plans(writer, |reader| {
        let mut plans = Vec::new();
        let mut conflicts = Vec::new();
        let mut runs = HashSet::default();
        for change in changes {
            let versions = versions_of(reader, &change.path)?;
            if !runs.insert(versions.run.clone()) {
                return Err(PageError::WrittenTwice(change.path.clone()).into());
            }
            match versions.plan(change, author)? {
                Some(plan) => plans.push(plan),
                None => conflicts.push(versions.path().to_owned()),
            }
        }
        if conflicts.is_empty() { Ok(plans) } else { Err(PageError::Conflict(conflicts).into()) }
    })
}

/// Restores a page's text and tier from the snapshot or version `from`, as a new version.
///
/// It fails if `from` is unknown or ambiguous, if the page did not exist then, if its text is erased, or if the log
/// cannot be read or written.
pub fn restore(writer: &FolderWriter, path: &str, from: &str, author: Author<'_>) -> Result<PageWritten> {
    let mut written = commit_plans(writer, |reader| {
        let absent = || Error::from(PageError::AbsentThen { path: path.into(), at: from.into() });
        Ok(vec![restoring(reader, path, Some(get(reader, path, Some(from))?.ok_or_else(absent)?), author)?])
    })?;
    Ok(written.remove(0))
}

/// Restores every page to its state at a snapshot, in one commit, and returns the pages that changed. Pages that were
/// added since the snapshot are removed.
///
/// It fails if a text to restore is erased, or if the log cannot be read or written.
pub fn restore_all(writer: &FolderWriter, from: &Snapshot, author: Author<'_>) -> Result<Vec<PageWritten>> {
    let mut written = commit_plans(writer, |reader| {
        let mut now: HashMap<_, _> =
            list(reader, reader.size())?.into_iter().map(|page| (page.path, page.id)).collect();
        let mut plans = Vec::new();
        for old in list(reader, from.size)?.into_iter().filter(|old| now.remove(&old.path) != Some(old.id)) {
            plans.push(restoring(reader, &old.path.clone(), Some(with_text(reader, old)?.kept()?), author)?);
        }
        now.keys().try_for_each(|path| restoring(reader, path, None, author).map(|plan| plans.push(plan)))?;
        plans.sort_by(|a, b| a.written.path.cmp(&b.written.path));
        Ok(plans)
    })?;
    written.retain(|one| one.outcome != PageOutcome::Unchanged);
    Ok(written)
}

/// Plans and commits a write, and retries while a page changes in between. Each retry means that another writer has
/// succeeded.
fn commit_plans(
    writer: &FolderWriter,
    plan: impl Fn(&FolderReader) -> Result<Vec<Plan>>,
) -> Result<Vec<PageWritten>> {
    loop {
        let plans = writer.with_reader(&plan)?;
        let counts: Vec<_> = plans.iter().map(|plan| plan.steps.len()).collect();
        let (written, steps): (Vec<_>, Vec<_>) =
            plans.into_iter().map(|plan| (plan.written, plan.steps)).unzip();
        let mut receipts = match writer.commit(steps.into_iter().flatten()) {
            Err(Error::Refused { refusal: Refusal::HeadMoved(_) | Refusal::RunExists(_), .. }) => {
                continue;
            }
            receipts => receipts?.into_iter(),
        };
        let complete = |(written, count): (PageWritten, usize)| {
            let ids: Vec<_> = receipts.by_ref().take(count).map(|receipt| receipt.id).collect();
            let id = ids.last().copied().or(written.id);
            let given = ids.first().copied().or(written.given);
            PageWritten { version: written.version + count as u64, id, given, ..written }
        };
        return Ok(written.into_iter().zip(counts).map(complete).collect());
    }
}

fn restoring(reader: &FolderReader, path: &str, old: Option<Page>, author: Author<'_>) -> Result<Plan> {
    let causes: Vec<_> = author.causes.iter().copied().chain(old.as_ref().map(|old| old.id)).collect();
    let (tier, text) = old.map(|old| (old.tier, old.text)).unzip();
    let change = PageChange { path: path.into(), text: text.flatten(), tier, base: None };
    Ok(versions_of(reader, path)?
        .plan(&change, Author { causes: &causes, ..author })?
        .expect("only a base makes a conflict"))
}

impl Versions<'_> {
    /// Plans the steps for one change. Returns `None` if the change conflicts with a later version.
    fn plan(&self, change: &PageChange, author: Author<'_>) -> Result<Option<Plan>> {
        // The text is compared and merged after masking, as it would be stored.
        let masks = self.reader.folder.masks()?;
        let masked = change.text.as_deref().map(|text| masks.text(text));
        let count = self.indexes.len();
        let head = self.current()?;
        let text = masked.as_deref();
        let base = change.base.as_ref().map_or(Ok(count), |base| self.number(base))?;
        let is_there = head.as_ref().is_some_and(|head| !head.removed);
        let tier = change.tier.or(head.as_ref().map(|head| head.tier)).unwrap_or_default();
        let keeps_tier = text.is_none() || head.as_ref().is_none_or(|head| head.tier == tier);
        let id_of = |version| Ok::<_, Error>(self.get(version)?.map(|page| page.id));
        let written = |outcome, given| PageWritten {
            path: self.path().into(),
            outcome,
            version: count as u64,
            id: head.as_ref().map(|head| head.id),
            given,
        };
        let unchanged = |given| {
            Ok(Some(Plan { written: written(PageOutcome::Unchanged, id_of(given)?), steps: Vec::new() }))
        };

        // Text that is damaged or out of reach can still be superseded.
        let current = match self.text(count) {
            // A copy of the erased text, such as a file that was synced, would bring it back.
            Err(Error::Erasure(ErasureError::Erased { .. })) if change.base.is_some() && text.is_some() => {
                return if base > 0 {
                    unchanged(base).map(|plan| plan.map(Plan::passed_over))
                } else {
                    Ok(None)
                };
            }
            Err(_) if base == count => None,
            Ok(current) if current.as_deref() == text && keeps_tier => return unchanged(count),
            current => current?,
        };
        let mut merged = None;
        if base < count && current.as_deref() != text {
            let old = match self.text(base) {
                Err(Error::Erasure(ErasureError::Erased { .. })) if text.is_some() => {
                    return unchanged(base).map(|plan| plan.map(Plan::passed_over));
                }
                Err(Error::Erasure(ErasureError::Erased { .. })) => return Ok(None),
                old => old?,
            };
            if old.as_deref() == text && keeps_tier {
                return unchanged(base);
            }
            if old != current {
                let both = text.zip(current.as_deref());
                merged = both
                    .and_then(|(ours, theirs)| merge_text(old.as_deref().unwrap_or_default(), ours, theirs));
                if merged.is_none() {
                    return Ok(None);
                }
            }
            // The same write may already have been committed and merged.
            for later in
                (base + 1..count).rev().filter(|_| merged.is_some() && merged == current && keeps_tier)
            {
                if self.text(later).is_ok_and(|later| later.as_deref() == text) {
                    return unchanged(later);
                }
            }
        }

        let version = |text: Option<&str>| {
            let mut step = Step::new(if text.is_some() { page::WRITTEN } else { page::REMOVED })
                .run(self.run.clone())
                .name(tier.name());
            step.header.agent = author.agent.map(|agent| agent.to_owned().into());
            step.with(crate::node::Field::Output, text.map(Value::from))
        };
        let parents = head.iter().map(|head| head.id).chain(author.causes.iter().copied());
        let mut steps = vec![version(change.text.as_deref()).parents(parents).on(if count == 0 {
            Precondition::StartsRun
        } else {
            Precondition::ExtendsHead
        })];
        let outcome = match merged.filter(|merged| Some(&**merged) != text) {
            Some(merged) => {
                steps[0].header.within = Some(AS_GIVEN.into());
                steps.push(
                    version(Some(&merged)).meta(Value::map([("base", Value::encode(&id_of(base)?)?)])?),
                );
                PageOutcome::Merged
            }
            None if text.is_none() => PageOutcome::Removed,
            None if is_there => PageOutcome::Changed,
            None => PageOutcome::Added,
        };
        Ok(Some(Plan { written: written(outcome, None), steps }))
    }
}

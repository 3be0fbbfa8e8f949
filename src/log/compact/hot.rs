//! Compacting hot segments, when a user asks and when they come of age.

use std::{ops::ControlFlow, sync::Arc};

use super::{
    closed::{Closed, ClosedSegments},
    merge::Home,
    select::Select,
    totals::{Compacted, Merged},
};
use crate::{
    disk::{absent_as_none, interface::Access},
    error::{Fault, Result},
    log::{
        age::Age,
        epoch::extent::Extent,
        folder::Folder,
        layout::{LOCK_COMPACT, UNCOMPACTED},
        progress::Progress,
        read::usage::TierUsage,
    },
    parallel::threads,
    segment::Tier,
};

/// The number of a log's newest files that are considered for merging after an erasure.
const NEWEST_FILES: usize = 64;
/// The most segments that are compacted side by side. One thread finds each one's repeats, and each takes a few times its
/// size in memory.
const SEGMENTS_AT_ONCE: usize = 2;

/// How much of the machine compaction takes.
#[derive(Clone, Copy)]
pub(crate) enum Pace<'a> {
    /// Someone waits for it. The callback gets the number of nodes done and the total after each segment.
    Full(Progress<'a>),
    /// It runs beside a writer, one segment at a time. The callback says after each whether to go on.
    Gentle(&'a dyn Fn() -> ControlFlow<()>),
}

/// Compacts the segments that are due under the log's settings, and resumes any erasure. It does nothing if another handle
/// is at work on the segments.
pub(crate) fn compact_due(folder: &Arc<Folder>, pace: Pace<'_>) -> Result<TierUsage> {
    let age = folder.current_config()?.compact_after;
    let has_work = age.map_or(Ok(false), |age| has_closed_hot(folder, age))? || !folder.erasing()?.is_empty();
    let Some(mut closed) = has_work.then(|| lock_if_free(folder)).transpose()?.flatten() else {
        return Ok(TierUsage::default());
    };
    match age {
        Some(age) => Ok(closed.compact(Select::OlderThan(age), pace)?.cold),
        None => closed.resume_erasing().map(|()| TierUsage::default()),
    }
}

/// Compacts the segments that are due, and merges the small ones that erasures leave by closing a segment each.
///
/// It merges nothing in a log with an archive, whose job does that, or in a log of format 1, which it would upgrade.
pub(crate) fn compact_after_erasure(folder: &Arc<Folder>) -> Result<()> {
    let config = folder.current_config()?;
    let Some(age) = config.compact_after else { return Ok(()) };
    let Some(mut closed) = lock_if_free(folder)? else { return Ok(()) };
    closed.compact(Select::OlderThan(age), Pace::Full(&|_, _| {}))?;
    if config.archive.is_some() || config.fixed_settings().format < 2 {
        return Ok(());
    }
    let all = closed.select(Select::Closed)?;
    let from = all.iter().rev().nth(NEWEST_FILES).map_or(0, |older| older.nodes.end);
    let groups = closed.merges_due(&all, |one| (one.nodes.start >= from).then_some(Home::Local))?;
    closed.merge_all(&groups, &mut Merged::default())
}

fn lock_if_free(folder: &Arc<Folder>) -> Result<Option<ClosedSegments>> {
    if folder.secrecy.is_locked() {
        return Ok(None);
    }
    let lock = folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.try_lock()?;
    lock.map(|lock| ClosedSegments::new(folder.clone(), lock)).transpose()
}

/// Returns whether a closed segment may be waiting to be compacted.
fn has_closed_hot(folder: &Folder, age: Age) -> Result<bool> {
    let exists = |path| Result::<_>::Ok(absent_as_none(folder.files.open(path, Access::Read))?.is_some());
    let marker = folder.path(UNCOMPACTED);
    if age > Age::ZERO || exists(&marker)? {
        return Ok(folder.segments().listed()?.iter().rev().skip(1).any(|closed| closed.has(Tier::Hot)));
    }
    // Segments are compacted oldest first, so the newest closed one speaks for all, and the folder need not be listed.
    let extent = Extent::despite_damage(folder)?;
    let closing = extent.epochs.local_within(extent.end.segment)?.filter(|_| extent.end.segment > 0);
    let Some(closing) = closing else { return Ok(false) };
    let path = folder.segment_path(Tier::Hot, closing.end.segment);
    exists(&path)
}

impl ClosedSegments {
    /// Compacts the selected hot segments. A damaged one stays as it is: the others are compacted, and then the damage is
    /// returned as the error.
    pub fn compact(&mut self, select: Select, pace: Pace<'_>) -> Result<Compacted> {
        let mut damage = match self.resume_erasing() {
            Err(error) if error.fault() != Fault::Check => return Err(error),
            resumed => resumed.err(),
        };
        self.folder.remove_replaced(self.segments())?;
        let mut due = self.select(select)?;
        due.retain(|one| one.listed.has(Tier::Hot));
        let count = |one: &Closed| one.nodes.end - one.nodes.start;
        let total = due.iter().map(count).sum();
        let mut cold = TierUsage::default();
        let at_once = if matches!(pace, Pace::Full(_)) { SEGMENTS_AT_ONCE.min(threads()) } else { 1 };
        'segments: for group in due.chunks(at_once) {
            let mut drafts =
                (group.len() > 1).then(|| self.draft_each(group)).flatten().into_iter().flatten();
            for one in group.chunks(1) {
                match drafts.next().map_or_else(|| self.rewrite(one), |draft| self.install(one, draft)) {
                    Ok(file) => cold.add(count(&one[0]), file.cold_bytes(), file.hot_bytes()),
                    Err(error) if error.fault() == Fault::Check => {
                        damage.get_or_insert(error);
                        continue;
                    }
                    Err(error) => return Err(error),
                }
                match pace {
                    Pace::Full(progress) => progress(cold.nodes, total),
                    Pace::Gentle(go_on) if go_on().is_break() => break 'segments,
                    Pace::Gentle(_) => {}
                }
            }
        }
        self.relist();
        let closed = self.select(Select::Closed)?;
        let left: u64 = closed.iter().filter(|one| one.listed.tier() == Tier::Hot).map(count).sum();
        if damage.is_some() {
            self.folder.files.open(&self.folder.path(UNCOMPACTED), Access::Create)?;
        } else if left == 0 {
            self.folder.files.remove(&self.folder.path(UNCOMPACTED))?;
        }
        let left_hot = left + (self.extent.end.size - self.extent.end.segment);
        damage.map_or(Ok(Compacted { cold, left_hot, merged: Merged::default() }), Err)
    }
}

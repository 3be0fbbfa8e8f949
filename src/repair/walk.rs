//! Going through the segments in order, and finding for each a version that leads to its signed roots.

use std::{iter, ops::Range, path::PathBuf, sync::Arc};

use super::{
    job::Repair,
    judge::{Expected, Judge, Sound},
    source::RepairSource,
};
use crate::{
    disk::{File, Files, absent_as_none, interface::Access},
    error::{Error, Fault, Result, top::unless_damaged},
    log::{epoch::record::EpochRecord, layout::SEGMENTS, validate::rehash::KnownIds},
    segment::{
        self, Hot, Listed, Position, Reach, Segment, SegmentName, Tier, Trust,
        cold::{Assembly, Cold, ToCarry, TreePlace},
    },
};

/// The changes that a repair will make to the log's files.
pub(super) struct Plan<'a> {
    pub epochs: &'a [EpochRecord],
    pub staged: Vec<Staged>,
    /// Files that belong to no segment of the log.
    pub strays: Vec<PathBuf>,
    /// The position up to which the repaired log is known to be durable, or `None` if the repair did not reach the last
    /// segment.
    pub end: Option<Position>,
    /// The error for the first segment of which no source has an intact version.
    pub unmended: Option<Error>,
}

/// A segment's new file, checked and synced under another name.
pub(super) struct Staged {
    files: Files,
    pub tier: Tier,
    pub is_of_format_2: bool,
    pub draft: PathBuf,
    pub path: PathBuf,
    pub replaces: Vec<PathBuf>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        // The draft is gone already if it was used, and a leftover is never read.
        let _ = self.files.remove(&self.draft);
    }
}

pub(super) struct Walk<'a> {
    pub repair: &'a Repair<'a>,
    pub judge: Judge<'a>,
}

impl<'a> Walk<'a> {
    pub fn plan(mut self) -> Result<Plan<'a>> {
        let epochs = self.judge.epochs;
        let mut plan = Plan { epochs, staged: Vec::new(), strays: Vec::new(), end: None, unmended: None };
        let mut firsts = Vec::new();
        while plan.end.is_none() {
            let first = self.judge.size();
            (self.repair.progress)(first, epochs.last().map_or(0, |last| last.end.size));
            let expected = self.judge.expect()?;
            firsts.push(first);
            let sound = match self.check_own(expected) {
                Err(damage) if damage.fault() == Fault::Check || self.repair.check_evicted.is_some() => {
                    match self.replace(expected)? {
                        Some((staged, sound)) => {
                            plan.staged.push(staged);
                            sound
                        }
                        None => {
                            plan.unmended.get_or_insert(damage);
                            let end =
                                self.merged_end()?.or(expected.is_closed.then_some(expected.signed.size));
                            let Some(sound) = end.and_then(|end| self.judge.pass_over(end)) else {
                                return Ok(plan);
                            };
                            sound
                        }
                    }
                }
                own => own?,
            };
            self.judge.accept(&sound)?;
            plan.end = (!sound.is_closed).then_some(expected.durable);
        }
        self.judge.check_none_lost()?;

        // A file beyond the end that is this log's could be the only trace of epochs that were lost.
        let segments = &self.judge.segments;
        let is_foreign = |first| {
            segments.open(first).and_then(|segment| match segment {
                Segment::Hot(hot) => Ok(hot.check_header()?),
                Segment::Cold(_) => Ok(()),
            })
        };
        let unknown =
            segments.listed()?.iter().filter(|listed| firsts.binary_search(&listed.first()).is_err());
        let strays = unknown.filter(|listed| {
            listed.first() < self.judge.size()
                || matches!(is_foreign(listed.first()), Err(segment::Error::Damaged(_)))
        });
        plan.strays = self.paths(strays);
        // A stopped repair can leave a copy's short active segment beside the merged file, and readers would open it.
        if plan.unmended.is_none() {
            plan.strays.extend(self.paths(segments.replaced()?));
        }
        plan.strays.retain(|path| plan.staged.iter().all(|staged| !staged.replaces.contains(path)));
        Ok(plan)
    }

    fn paths<'l>(&self, segments: impl IntoIterator<Item = &'l Listed>) -> Vec<PathBuf> {
        let dir = self.repair.folder.path(SEGMENTS);
        segments.into_iter().flat_map(|listed| listed.paths(&dir)).collect()
    }

    /// Returns the log's own files that start among `nodes`.
    fn listed_among(&self, nodes: Range<u64>) -> Result<&[Listed]> {
        let all = self.judge.segments.listed()?;
        let place = |index| all.partition_point(|listed| listed.first() < index);
        Ok(&all[place(nodes.start)..place(nodes.end)])
    }

    /// Returns where the log's own next file ends, if it is a merged one.
    fn merged_end(&self) -> Result<Option<u64>> {
        let first = self.judge.size();
        Ok(self.listed_among(first..first + 1)?.first().and_then(|own| own.name.end))
    }

    fn check_own(&self, expected: Expected) -> Result<Sound> {
        match self.judge.segments.open(self.judge.size())? {
            Segment::Hot(hot) => self.judge.check_hot(&hot, expected),
            Segment::Cold(cold) => self.judge.check_cold(&cold),
        }
    }

    /// Looks for an intact version of a damaged segment, built from the log's own frames and the repair's sources, and
    /// writes the first that verifies to a temporary file. Returns `None` if there is none.
    fn replace(&self, expected: Expected) -> Result<Option<(Staged, Sound)>> {
        let may_be_hot = self.merged_end()?.is_none() && !self.judge.is_before_epochs();
        for source in iter::once(None).chain(self.repair.sources.iter().map(|source| Some(&**source))) {
            let mut found = if may_be_hot { self.mend_hot(source, expected)? } else { None };
            if let Some(source) = source.filter(|_| found.is_none()) {
                found = unless_damaged(self.take_cold(source))?.flatten();
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn mend_hot(
        &self,
        source: Option<&dyn RepairSource>,
        expected: Expected,
    ) -> Result<Option<(Staged, Sound)>> {
        let folder = &self.repair.folder;
        let Expected { signed, durable, is_closed } = expected;
        let log = folder.config.id;
        let first = signed.segment;
        let reach = Reach { signed, durable: durable.offset, is_closed };
        let Some(theirs) = source.map_or(Ok(Some(Vec::new())), |source| source.hot(first))? else {
            return Ok(None);
        };
        let ours = absent_as_none(folder.files.open(&folder.segment_path(Tier::Hot, first), Access::Read))?;
        let ours = ours.map(|file| file.read_all()).transpose()?.unwrap_or_default();
        // Frames of ours that are forged look intact, and so may the copy's.
        for trust in [Trust::Ours, Trust::Theirs] {
            let Some(mended) = segment::mend(log, &ours, &theirs, reach, trust) else { continue };
            let fill = |file: &File| {
                file.write(0, &mended)?;
                self.judge.check_hot(&Hot::open(file.clone(), log, &folder.secrecy, first)?, expected)
            };
            if let found @ Some(_) = unless_damaged(self.stage(Tier::Hot, first.into(), fill))? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Stages a cold file from a source. Where the source's files end elsewhere than the log's own, the log keeps its ends.
    fn take_cold(&self, source: &dyn RepairSource) -> Result<Option<(Staged, Sound)>> {
        let first = self.judge.size();
        let secrecy = &self.repair.folder.secrecy;
        let own_end = self.merged_end()?;
        let theirs = source.cold(first, secrecy)?;
        if let Some(theirs) = theirs.as_ref().filter(|theirs| theirs.nodes().start == first) {
            let nodes = theirs.nodes();
            let is_alone = self.listed_among(first + 1..nodes.end)?.is_empty();
            let fits = own_end
                .map_or(is_alone || secrecy.is_locked() || theirs.name().end.is_none(), |end| {
                    end == nodes.end
                });
            let copy = |file: &File| Ok(file.copy_from(theirs.file(), theirs.file().size()?)?);
            if fits && let found @ Some(_) = unless_damaged(self.stage_cold(theirs.name(), copy))? {
                return Ok(found);
            }
        }
        let end = own_end.or(theirs.map(|theirs| theirs.identity().segment_of(first).end));
        match end.filter(|_| !secrecy.is_locked()) {
            Some(end) => self.assemble(source, first..end),
            None => Ok(None),
        }
    }

    /// Stages a cold file of `nodes` that is made from whichever of a source's files hold them.
    fn assemble(&self, source: &dyn RepairSource, nodes: Range<u64>) -> Result<Option<(Staged, Sound)>> {
        let folder = &self.repair.folder;
        let Some(last) = self.judge.epochs_of(&nodes).last().filter(|last| last.end.size == nodes.end) else {
            return Ok(None);
        };
        // The parts together are no larger than a segment, and there may be more of them than can be open at once.
        let mut parts = Vec::new();
        let mut files = Vec::new();
        let mut next = nodes.start;
        while next < nodes.end {
            let Some((end, segment)) = self.load_part(source, next)? else { return Ok(None) };
            parts.push(next..end.min(nodes.end));
            files.push((next, segment));
            next = end;
        }
        let open =
            |part: &Range<u64>| Ok(files[files.partition_point(|(first, _)| *first < part.start)].1.clone());
        let mut assembly = Assembly::of(parts, &open)?;
        // The source may be from before an erasure, or may have the nodes hot and so carry no records.
        if let Ok(Segment::Cold(own)) = self.judge.segments.open(nodes.start)
            && let Ok(carried) = ToCarry::of(&own)
        {
            assembly.to_carry.join(carried, &nodes);
        }
        let place = TreePlace {
            log: folder.config.id,
            frontier: self.judge.tree.frontier(),
            checkpoint: last.checkpoint(),
        };
        let ids = &self.judge.ids;
        let write = |file: &File| assembly.write(file, place, &folder.secrecy, |parent| ids.id(parent));
        self.stage_cold(assembly.name(), write).map(Some)
    }

    /// Reads into memory the source's file with the segment that starts at node `first`, and returns where it ends.
    fn load_part(&self, source: &dyn RepairSource, first: u64) -> Result<Option<(u64, Segment)>> {
        let folder = &self.repair.folder;
        if let Some(cold) = source.cold(first, &folder.secrecy)? {
            let copy = Cold::open_alone(File::in_memory(cold.file().read_all()?), None, &folder.secrecy)?;
            return Ok(Some((cold.nodes().end, Segment::Cold(copy))));
        }
        let epochs = self.judge.epochs;
        let so_far = &epochs[..epochs.partition_point(|epoch| epoch.end.segment <= first)];
        let last = so_far.last().filter(|last| last.end.segment == first && last.end.size > first);
        let Some((last, bytes)) = last.zip(source.hot(first)?) else { return Ok(None) };
        let reach = Reach { signed: last.end, durable: last.end.offset, is_closed: true };
        let Some(closed) = segment::mend(folder.config.id, &[], &bytes, reach, Trust::Theirs) else {
            return Ok(None);
        };
        let hot = Hot::open(File::in_memory(closed), folder.config.id, &folder.secrecy, first)?;
        Ok(Some((last.end.size, Segment::Hot(hot))))
    }

    fn stage_cold(
        &self,
        name: SegmentName,
        write: impl FnOnce(&File) -> Result<()>,
    ) -> Result<(Staged, Sound)> {
        let mut opened = None::<Arc<Cold>>;
        let (mut staged, sound) = self.stage(Tier::Cold, name, |file| {
            write(file)?;
            self.judge.check_cold(opened.insert(self.repair.folder.open_cold(file.clone(), name.first)?))
        })?;
        staged.is_of_format_2 = opened.is_some_and(|cold| cold.identity().is_extended());
        Ok((staged, sound))
    }

    /// Makes a draft of a segment's file, which `fill` writes and checks.
    fn stage(
        &self,
        tier: Tier,
        name: SegmentName,
        fill: impl FnOnce(&File) -> Result<Sound>,
    ) -> Result<(Staged, Sound)> {
        let files = self.repair.folder.files.clone();
        let path = self.repair.folder.segment_path(tier, name);
        files.create_dirs(path.parent().unwrap_or(&path))?;
        let draft = files.new_draft(&path)?;
        let mut staged = Staged {
            files,
            tier,
            is_of_format_2: false,
            draft: draft.path.to_path_buf(),
            path,
            replaces: Vec::new(),
        };
        let sound = fill(&draft)?;
        draft.sync()?;
        staged.replaces = self.paths(self.listed_among(name.first..sound.end().max(name.first + 1))?);
        Ok((staged, sound))
    }
}

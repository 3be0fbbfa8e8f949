//! Going through the segments in order, and finding for each a version that leads to its signed roots.
//!
//! The walk builds its own Merkle tree, so it needs no index.

use std::{iter, path::PathBuf, sync::Arc};

use super::{epochs::MergedEpochs, job::Repair};
use crate::{
    disk::{File, Files, absent_as_none, interface::Access},
    error::{Error, Fault, Result},
    log::{
        FolderReader, Role,
        epoch::{extent::DurableMark, record::EpochRecord},
        validate::{
            rehash::KnownIds,
            segment::{HotCheck, check_cold_fits},
        },
    },
    merkle::{Tree, hash::Hash, size::TreeSize},
    node::NodeId,
    segment::{
        self, Affected, Damage, Depth, Hot, Position, Reach, Segment, Segments, Tier, Trust, cold::Cold,
    },
    verify::{InclusionProof, VerifierKey},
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
    pub temporary: File,
    pub path: PathBuf,
    pub replaces: Vec<PathBuf>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        // The draft is gone already if it was used, and a leftover is never read.
        let _ = self.files.remove(&self.temporary.path);
    }
}

/// What a repair expects of one segment: its epochs, how far it is signed and synced, and whether it is closed.
#[derive(Clone, Copy)]
struct Expected<'a> {
    epochs: &'a [EpochRecord],
    /// The position at which the segment's last epoch ends, or the segment's start if it has no epoch.
    signed: Position,
    durable: Position,
    /// Whether the segment is known to end at `signed`.
    is_closed: bool,
}

/// The ids of a segment that was found to match its signed roots, and the Merkle tree extended by them.
struct Sound {
    ids: Vec<NodeId>,
    tree: Tree,
    is_closed: bool,
}

pub(super) struct Walk<'a> {
    repair: &'a Repair<'a>,
    segments: Segments,
    mark: Option<DurableMark>,
    before: Option<&'a FolderReader>,
    epochs: &'a [EpochRecord],
    /// The keys whose signatures are accepted on erasure records.
    erasers: Vec<VerifierKey>,
    /// The sizes and roots that the log has had. Losing one would lose nodes that the log acknowledged.
    held: Vec<(TreeSize, Hash)>,
    /// A temporary file with the ids of all the nodes checked so far. `tree` is the Merkle tree over them.
    ids: File,
    tree: Tree,
}

impl<'a> Walk<'a> {
    pub fn new(
        repair: &'a Repair<'a>,
        mark: Option<DurableMark>,
        before: Option<&'a FolderReader>,
        merged: &MergedEpochs,
        epochs: &'a [EpochRecord],
    ) -> Result<Self> {
        let sealed = merged.own.last().map(EpochRecord::tree);
        let unsealed = before.zip(sealed).and_then(|(reader, sealed)| {
            let latest = reader.with_view(|view| {
                view.check_extends(sealed).map(|()| (TreeSize(view.size()), view.latest_root()))
            });
            latest.ok()
        });
        let differs = |epoch: &EpochRecord| {
            before.is_some_and(|reader| {
                reader.root(TreeSize(epoch.end.size)).is_ok_and(|root| root != epoch.root)
            })
        };
        if unsealed.is_some() && epochs.iter().filter(|epoch| epoch.end.size > merged.own_size()).any(differs)
        {
            return Err(repair.diverged());
        }
        let segments = repair.folder.segments()?;
        let ids = repair.folder.files.scratch()?;
        let held = sealed.into_iter().chain(unsealed).collect();
        let keys = epochs.chunk_by(|one, next| one.key == next.key).map(|same| same[0].key.clone());
        let followed = repair.folder.config.replica.iter().flat_map(|replica| &replica.keys);
        let erasers = keys.chain(repair.keys.iter().chain(followed).cloned()).collect();
        Ok(Self { repair, segments, mark, before, epochs, erasers, held, ids, tree: Tree::default() })
    }

    pub fn plan(mut self) -> Result<Plan<'a>> {
        let mut plan =
            Plan { epochs: self.epochs, staged: Vec::new(), strays: Vec::new(), end: None, unmended: None };
        let mut left = self.epochs;
        let mut firsts = Vec::new();
        while plan.end.is_none() {
            let first = self.tree.size().0;
            (self.repair.progress)(first, self.epochs.last().map_or(0, |last| last.end.size));
            let own = left
                .split_off(..left.partition_point(|epoch| epoch.end.segment <= first))
                .unwrap_or_default();
            let expected = self.expect(first, own, !left.is_empty());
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
                            let Some(sound) = self.pass_over(expected) else { return Ok(plan) };
                            sound
                        }
                    }
                }
                own => own?,
            };
            self.keep(&sound)?;
            plan.end = (!sound.is_closed).then_some(expected.durable);
        }
        if self.held.iter().any(|(size, _)| *size > self.tree.size()) {
            return Err(self.repair.diverged());
        }

        // A file beyond the end that is this log's could be the only trace of epochs that were lost.
        let is_foreign = |first| {
            self.segments.open(first).and_then(|segment| match segment {
                Segment::Hot(hot) => Ok(hot.check_header()?),
                Segment::Cold(_) => Ok(()),
            })
        };
        let unknown = self
            .segments
            .listed()
            .iter()
            .map(|listed| listed.first)
            .filter(|first| firsts.binary_search(first).is_err());
        let strays = unknown.filter(|&first| {
            first < self.tree.size().0 || matches!(is_foreign(first), Err(segment::Error::Damaged(_)))
        });
        plan.strays = strays.flat_map(|first| self.files_of(first)).collect();
        Ok(plan)
    }

    fn expect(&self, first: u64, epochs: &'a [EpochRecord], has_successor: bool) -> Expected<'a> {
        let signed = epochs.last().map_or(Position::start_of(first), |last| last.end);
        let marked = self.mark.map(|mark| mark.end);
        let next_began =
            marked.is_some_and(|end| end.segment == signed.size) || !self.files_of(signed.size).is_empty();
        let durable = marked.filter(|end| end.segment == first && end.size > signed.size).unwrap_or(signed);
        Expected { epochs, signed, durable, is_closed: first < signed.size && (has_successor || next_began) }
    }

    fn files_of(&self, first: u64) -> Vec<PathBuf> {
        let listed = self.segments.listed().binary_search_by_key(&first, |listed| listed.first).ok();
        let tiers =
            Tier::ALL.into_iter().filter(|&tier| listed.is_some_and(|n| self.segments.listed()[n].has(tier)));
        tiers.map(|tier| self.repair.folder.segment_path(tier, first)).collect()
    }

    fn check_own(&self, expected: Expected<'_>) -> Result<Sound> {
        match self.segments.open(expected.signed.segment)? {
            Segment::Hot(hot) => self.check_hot(&hot, expected),
            Segment::Cold(cold) => self.check_cold(&cold, expected),
        }
    }

    /// Looks for an intact version of a damaged segment, built from the log's own frames and the repair's sources, and
    /// writes the first that verifies to a temporary file. Returns `None` if there is none.
    fn replace(&self, expected: Expected<'_>) -> Result<Option<(Staged, Sound)>> {
        let folder = &self.repair.folder;
        let Expected { signed, durable, is_closed, .. } = expected;
        let log = folder.config.id;
        let first = signed.segment;
        let reach = Reach { signed, durable: durable.offset, is_closed };
        let ours = absent_as_none(folder.files.open(&folder.segment_path(Tier::Hot, first), Access::Read))?;
        let ours = ours.map(|file| file.read_all()).transpose()?.unwrap_or_default();
        for source in iter::once(None).chain(self.repair.sources.iter().map(Some)) {
            let theirs = source.map_or(Ok(Some(Vec::new())), |source| source.hot(first))?;
            // Frames of ours that are forged look intact, and so may the copy's.
            for (theirs, trust) in
                theirs.iter().flat_map(|theirs| [(theirs, Trust::Ours), (theirs, Trust::Theirs)])
            {
                let Some(mended) = segment::mend(log, &ours, theirs, reach, trust) else { continue };
                let check = |file: &File| {
                    self.check_hot(&Hot::open(file.clone(), log, &folder.secrecy, first)?, expected)
                };
                if let found @ Some(_) =
                    self.stage(Tier::Hot, first, |file| Ok(file.write(0, &mended).map(|()| true)?), check)?
                {
                    return Ok(found);
                }
            }
            let Some(source) = source else { continue };
            let check = |file: &File| self.check_cold(&folder.open_cold(file.clone(), first)?, expected);
            if let found @ Some(_) = self.stage(Tier::Cold, first, |file| source.cold(first, file), check)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn stage(
        &self,
        tier: Tier,
        first: u64,
        fill: impl FnOnce(&File) -> Result<bool>,
        check: impl FnOnce(&File) -> Result<Sound>,
    ) -> Result<Option<(Staged, Sound)>> {
        let files = self.repair.folder.files.clone();
        let path = self.repair.folder.segment_path(tier, first);
        files.create_dirs(path.parent().unwrap_or(&path))?;
        let temporary = files.new_draft(&path)?;
        let staged = Staged { files, tier, temporary, path, replaces: self.files_of(first) };
        let checked = fill(&staged.temporary).and_then(|is_there| {
            is_there
                .then(|| staged.temporary.sync().map_err(Error::from).and_then(|()| check(&staged.temporary)))
                .transpose()
        });
        match checked {
            Err(Error::Damaged(_)) => Ok(None),
            checked => Ok(checked?.map(|sound| (staged, sound))),
        }
    }

    /// Returns the ids of a segment that stays damaged, if the index has them right, so that later segments can be
    /// mended.
    fn pass_over(&self, expected: Expected<'_>) -> Option<Sound> {
        let nodes = expected.signed.segment..expected.signed.size;
        let ids = self.before?.with_view(|view| {
            nodes.clone().take_while(|&index| index < view.size()).map(|index| view.id(index)).collect()
        });
        self.check_roots(ids.ok()?, expected, true).ok().filter(|_| expected.is_closed)
    }

    fn check_hot(&self, hot: &Hot, expected: Expected<'_>) -> Result<Sound> {
        let first = expected.signed.segment;
        hot.check_header()?;
        let survey = (!expected.is_closed).then(|| hot.survey(expected.durable)).transpose()?;
        survey.as_ref().and_then(|survey| survey.damage.clone()).map_or(Ok(()), Err)?;
        let mut frames = hot.frames(Position::start_of(first), survey.map(|survey| survey.end));
        let mut check = HotCheck::new(self, self.repair.folder.erasure_run());
        for frame in &mut frames {
            check.take(&frame?)?;
        }
        let ids = check.finish()?;
        expected.is_closed.then(|| frames.check_end_of_file()).transpose()?;
        self.check_roots(ids, expected, expected.is_closed)
    }

    fn check_cold(&self, cold: &Arc<Cold>, expected: Expected<'_>) -> Result<Sound> {
        let checkpoint = expected.epochs.last().map(EpochRecord::checkpoint);
        check_cold_fits(cold, checkpoint, &self.tree.frontier(), self)?;
        if expected.durable != expected.signed {
            return Err(cold.damage("it lacks nodes that were acknowledged").into());
        }
        if cold.check_erasers(&self.erasers).is_err() || !self.has_records_of(cold) {
            return Err(cold.damage("it carries an erasure record that is not the log's").into());
        }
        if !cold.is_evicted() {
            return self.check_roots(cold.check()?.ids, expected, true);
        }
        if let Some(check_object) = self.repair.check_evicted {
            check_object(cold)?;
        }
        let mut ids = Vec::new();
        for block in cold.blocks() {
            ids.extend(cold.load(block, Depth::Ids)?.ids().iter().copied().map(NodeId));
        }
        self.check_roots(ids, expected, true)
    }

    /// Returns whether each erasure record in a cold file is under one of the log's epochs, or beyond a copy's end.
    fn has_records_of(&self, cold: &Cold) -> bool {
        cold.identity().erasures.iter().all(|carried| {
            let Ok(proof) = carried.proof.parse::<InclusionProof>() else { return false };
            let tree = proof.checkpoint().tree();
            match self.epochs.get(self.epochs.partition_point(|epoch| epoch.tree().0 < tree.0)) {
                Some(epoch) => epoch.tree() == tree,
                None => self.repair.role != Role::Primary,
            }
        })
    }

    fn check_roots(&self, ids: Vec<NodeId>, expected: Expected<'_>, is_closed: bool) -> Result<Sound> {
        let first = expected.signed.segment;
        let mut tree = self.tree.clone();
        let mut signed = expected.epochs.iter().filter(|epoch| epoch.end.size > first).peekable();
        let mut has_diverged = false;
        for id in &ids {
            tree.push(Hash::leaf(&id.0), |_| {});
            signed.next_if(|epoch| epoch.end.size == tree.size().0 && epoch.root == tree.root());
            has_diverged |= self.held.iter().any(|&(size, root)| size == tree.size() && root != tree.root());
        }
        if signed.peek().is_some() || is_closed && tree.size().0 != expected.signed.size {
            let file = self.segments.path(first);
            let nodes = Affected::Among(first..expected.signed.size);
            return Err(Damage::new(&file, 0, nodes, "they are not those that were signed").into());
        }
        if has_diverged { Err(self.repair.diverged()) } else { Ok(Sound { ids, tree, is_closed }) }
    }

    fn keep(&mut self, sound: &Sound) -> Result<()> {
        self.ids.write(32 * self.tree.size().0, &sound.ids.iter().flat_map(|id| id.0).collect::<Vec<_>>())?;
        self.tree = sound.tree.clone();
        Ok(())
    }
}

impl KnownIds for Walk<'_> {
    fn count(&self) -> u64 {
        self.tree.size().0
    }

    fn id(&self, index: u64) -> Result<NodeId> {
        self.ids.read(32 * index, 32)?.try_into().map(NodeId).map_err(|_| Error::BadMemory)
    }
}

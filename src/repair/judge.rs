//! Checking one version of a segment against the log's epochs, and against the segments before it.
//!
//! A repair builds its own Merkle tree, so it needs no index.

use std::{ops::Range, sync::Arc};

use super::{epochs::MergedEpochs, job::Repair};
use crate::{
    error::Result,
    log::{
        FolderReader, Role,
        epoch::{extent::DurableMark, record::EpochRecord},
        validate::{
            rehash::ScratchIds,
            segment::{HotCheck, check_cold_fits, is_sealed_by},
        },
    },
    merkle::{Tree, hash::Hash, size::TreeSize},
    node::NodeId,
    segment::{Affected, Damage, Depth, Hot, Position, Segments, cold::Cold},
    verify::{InclusionProof, VerifierKey},
};

const NOT_SIGNED: &str = "they are not those that were signed";

/// What a repair expects of one segment: how far it is signed and synced, and whether it is closed.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    /// The position at which the segment's last epoch ends, or the segment's start if it has no epoch.
    pub signed: Position,
    pub durable: Position,
    /// Whether the segment is known to end at `signed`.
    pub is_closed: bool,
}

/// The ids of a file that was found to match its signed roots, and the Merkle tree extended by them.
pub(super) struct Sound {
    ids: Vec<NodeId>,
    tree: Tree,
    pub is_closed: bool,
}

impl Sound {
    /// Returns the index after the file's last node.
    pub fn end(&self) -> u64 {
        self.tree.size().0
    }
}

/// The nodes that a repair has accepted so far, and what it holds the next ones to.
pub(super) struct Judge<'a> {
    repair: &'a Repair<'a>,
    pub segments: Segments,
    mark: Option<DurableMark>,
    before: Option<&'a FolderReader>,
    /// The log's epochs, from the first whose record is not evicted.
    pub epochs: &'a [EpochRecord],
    /// The keys that the log's epochs have had.
    keys: Vec<VerifierKey>,
    /// The keys whose signatures are accepted on erasure records.
    erasers: Vec<VerifierKey>,
    /// The sizes and roots that the log has had. Losing one would lose nodes that the log acknowledged.
    held: Vec<(TreeSize, Hash)>,
    pub ids: ScratchIds,
    pub tree: Tree,
}

impl<'a> Judge<'a> {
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
        let held = sealed.into_iter().chain(unsealed).collect();
        let mut keys = merged.evicted.as_ref().map_or_else(Vec::new, |evicted| evicted.keys.clone());
        keys.extend(epochs.chunk_by(|one, next| one.key == next.key).map(|same| same[0].key.clone()));
        let followed = repair.folder.config.replica.iter().flat_map(|replica| &replica.keys);
        let erasers = keys.iter().chain(repair.keys).chain(followed).cloned().collect();
        let segments = repair.folder.segments();
        let ids = ScratchIds::new(&repair.folder.files)?;
        Ok(Self { repair, segments, mark, before, epochs, keys, erasers, held, ids, tree: Tree::default() })
    }

    /// Returns the number of nodes that are accepted.
    pub fn size(&self) -> u64 {
        self.tree.size().0
    }

    pub fn accept(&mut self, sound: &Sound) -> Result<()> {
        self.tree = sound.tree.clone();
        self.ids.extend(&sound.ids)
    }

    /// Fails if the accepted nodes lack some that the log had acknowledged.
    pub fn check_none_lost(&self) -> Result<()> {
        if self.held.iter().any(|(size, _)| *size > self.tree.size()) {
            Err(self.repair.diverged())
        } else {
            Ok(())
        }
    }

    /// Returns whether the next segment ends before the first epoch whose record the repair has.
    pub fn is_before_epochs(&self) -> bool {
        self.size() < self.epochs[0].end.segment
    }

    /// Returns the epochs that end among `nodes`.
    pub fn epochs_of(&self, nodes: &Range<u64>) -> &'a [EpochRecord] {
        let place = |size| self.epochs.partition_point(|epoch| epoch.end.size <= size);
        &self.epochs[place(nodes.start)..place(nodes.end)]
    }

    /// Returns what is expected of the next segment, as it was before any merge.
    pub fn expect(&self) -> Result<Expected> {
        let first = self.size();
        let (so_far, later) =
            self.epochs.split_at(self.epochs.partition_point(|epoch| epoch.end.segment <= first));
        let last = so_far.last().filter(|last| last.end.segment == first);
        let signed = last.map_or(Position::start_of(first), |last| last.end);
        let marked = self.mark.map(|mark| mark.end);
        let next_began = marked.is_some_and(|end| end.segment == signed.size)
            || self.segments.holder(signed.size)?.is_some_and(|next| next.first() == signed.size);
        let durable = marked.filter(|end| end.segment == first && end.size > signed.size).unwrap_or(signed);
        Ok(Expected { signed, durable, is_closed: first < signed.size && (!later.is_empty() || next_began) })
    }

    /// Returns the ids of a file that stays damaged and ends at node `end`, if the index has them right, so that later
    /// segments can be mended.
    pub fn pass_over(&self, end: u64) -> Option<Sound> {
        let nodes = self.size()..end;
        let ids = self.before?.with_view(|view| view.ids(nodes.start..nodes.end.min(view.size())));
        self.check_roots(ids.ok()?, end, true).ok().filter(|_| !nodes.is_empty())
    }

    pub fn check_hot(&self, hot: &Hot, expected: Expected) -> Result<Sound> {
        hot.check_header()?;
        let is_closed = expected.is_closed || self.is_before_epochs();
        let survey = (!is_closed).then(|| hot.survey(expected.durable)).transpose()?;
        survey.as_ref().and_then(|survey| survey.damage.clone()).map_or(Ok(()), Err)?;
        let mut frames = hot.frames(Position::start_of(self.size()), survey.map(|survey| survey.end));
        let mut check = HotCheck::new(&self.ids, self.repair.folder.erasure_run());
        for frame in &mut frames {
            check.take(&frame?)?;
        }
        let ids = check.finish()?;
        is_closed.then(|| frames.check_end_of_file()).transpose()?;
        self.check_roots(ids, expected.signed.size, is_closed)
    }

    pub fn check_cold(&self, cold: &Arc<Cold>) -> Result<Sound> {
        let nodes = cold.nodes();
        let epochs = self.epochs_of(&nodes);
        let own = &cold.identity().checkpoint;
        let checkpoint = match nodes.end < self.epochs[0].end.size {
            true => own.verify(&self.keys).is_ok().then(|| own.clone()),
            false => epochs.last().map(EpochRecord::checkpoint),
        };
        check_cold_fits(cold, checkpoint, &self.tree.frontier(), &self.ids)?;
        let next = self.epochs.get(self.epochs.partition_point(|epoch| epoch.end.size <= nodes.end));
        if !epochs.iter().all(|epoch| is_sealed_by(cold, epoch))
            || next.is_some_and(|next| next.end.segment < nodes.end)
        {
            return Err(cold.damage("it is of another history than the log's").into());
        }
        if self.mark.is_some_and(|mark| nodes.contains(&mark.end.segment) && mark.end.size > nodes.end) {
            return Err(cold.damage("it lacks nodes that were acknowledged").into());
        }
        if cold.check_erasers(&self.erasers).is_err() || !self.has_records_of(cold) {
            return Err(cold.damage("it carries an erasure record that is not the log's").into());
        }
        if !cold.is_evicted() {
            return self.check_roots(cold.check()?.ids, nodes.end, true);
        }
        if let Some(check_object) = self.repair.check_evicted {
            check_object(cold)?;
        }
        let mut ids = Vec::new();
        for block in cold.blocks() {
            ids.extend(cold.load(block, Depth::Ids)?.ids().iter().copied().map(NodeId));
        }
        let sound = self.check_roots(ids, nodes.end, true)?;
        if sound.tree.root() == own.root() { Ok(sound) } else { Err(cold.damage(NOT_SIGNED).into()) }
    }

    /// Returns whether each erasure record in a cold file is under one of the log's epochs, or beyond a copy's end.
    fn has_records_of(&self, cold: &Cold) -> bool {
        cold.identity().erasures.iter().all(|carried| {
            let Ok(proof) = carried.proof.parse::<InclusionProof>() else { return false };
            let tree = proof.checkpoint().tree();
            match self.epochs.get(self.epochs.partition_point(|epoch| epoch.tree().0 < tree.0)) {
                // The audit that follows tests a record whose epoch is evicted.
                Some(epoch) => epoch.tree() == tree || tree.0 < self.epochs[0].tree().0,
                None => self.repair.role != Role::Primary,
            }
        })
    }

    /// Checks the next `ids` against the epochs up to `signed_to`, at which a closed file must end.
    fn check_roots(&self, ids: Vec<NodeId>, signed_to: u64, is_closed: bool) -> Result<Sound> {
        let nodes = self.size()..signed_to;
        let mut tree = self.tree.clone();
        let mut signed = self.epochs_of(&nodes).iter().peekable();
        let mut has_diverged = false;
        for id in &ids {
            tree.push(Hash::leaf(&id.0), |_| {});
            signed.next_if(|epoch| epoch.end.size == tree.size().0 && epoch.root == tree.root());
            has_diverged |= self.held.iter().any(|&(size, root)| size == tree.size() && root != tree.root());
        }
        if signed.peek().is_some() || is_closed && tree.size().0 != signed_to {
            return Err(
                Damage::new(&self.segments.path(nodes.start), 0, Affected::Among(nodes), NOT_SIGNED).into()
            );
        }
        if has_diverged { Err(self.repair.diverged()) } else { Ok(Sound { ids, tree, is_closed }) }
    }
}

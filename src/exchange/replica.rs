//! Writing to a replica, which checks and stores the bytes that its source gives out.
//!
//! Epochs sign where their commits end, so a replica has exactly its source's bytes. It writes nodes, then epochs, and
//! then its durable mark. Readers see nothing beyond that mark, so a pull can stop anywhere.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use crate::{
    audit,
    disk::{File, Files, Lock, interface::Access},
    error::{ConsistencyError, Error, Result, RoleError},
    log::{
        Location, ReplicaState, Settings,
        config::{Config, FixedSettings},
        create,
        epoch::{extent::DurableMark, record::EpochRecord},
        folder::Folder,
        index::{due_for_merge, merge},
        layout::MARK,
        lock::WriteLock,
        read::{
            adoption::Adoptions,
            view::{IndexAccess, View},
        },
        recovery::start_next_segment,
        validate::segment::{HotCheck, check_cold_fits, is_sealed_by},
    },
    merkle::{Tree, hash::Hash, size::TreeSize},
    node::NodeId,
    segment::{
        Depth, Frame, Hot, Position, Segment, SegmentFile, SegmentName, Tier,
        cold::{Assembly, Cold, TreePlace},
    },
    snapshot::Nodes,
    verify::VerifierKey,
};

/// The point at which a pull resumes in a segment.
pub(crate) enum Resume {
    /// The hot segment's bytes are wanted from this offset on.
    From(u64),
    /// The segment's cold file, which an interrupted pull has already stored, so nothing need be fetched.
    Cold(Bytes),
}

/// A replica, locked for writing during one pull.
pub(crate) struct Replica {
    view: View,
    /// The trusted keys that were not in the replica's settings when it was opened.
    more_keys: Vec<VerifierKey>,
    _lock: Lock,
}

impl Replica {
    pub fn create(
        log: &Location,
        fixed: FixedSettings,
        first_epoch: &EpochRecord,
        state: ReplicaState,
    ) -> Result<()> {
        let _lock = create::claim(&Files(log.env.disk.clone()), log.dir())?;
        let config = Config { replica: Some(state), ..Config::new(fixed, Settings::default().compact_after) };
        let folder = Folder::new(log.dir(), &log.env, config);
        audit::forget_audits(log, &folder);
        create::fill(&folder, first_epoch)
    }

    pub fn open(folder: &Arc<Folder>) -> Result<Self> {
        let _lock = WriteLock::open(&folder.files, &folder.dir)?.take()?;
        // The folder may have been promoted while this waited for the lock.
        if folder.current_config()?.replica.is_none() {
            return Err(RoleError::NotReplica(folder.dir.clone()).into());
        }
        let mut replica = Self { view: View::open(folder, IndexAccess::Mend)?, more_keys: Vec::new(), _lock };
        replica.view.healing(View::catch_up)?;
        replica.view.extent.any_damage().map_or(Ok(()), Err)?;
        // A new replica has no mark, and the last pull may have been killed before its mark was durable.
        replica.mark(replica.view.extent.end, replica.view.epochs().count()).map(|()| replica)
    }

    pub fn last(&self) -> &EpochRecord {
        &self.view.epochs().last
    }

    /// Makes `segment` the active segment, and returns which of its bytes are needed. It fails if `segment` is neither
    /// the active segment nor the next.
    pub fn move_to(&mut self, segment: u64) -> Result<Resume> {
        let folder = self.view.folder.clone();
        let end = self.view.extent.end;
        let SegmentFile { tier, file, .. } = self.view.segments().file(end.segment)?;
        match tier {
            Tier::Hot if segment == end.segment => return Ok(Resume::From(end.offset)),
            _ if segment == end.segment => return Ok(Resume::Cold(file.read_all()?.into())),
            _ if segment != end.size => return Err(ConsistencyError::Rewritten(TreeSize(end.size)).into()),
            Tier::Hot => {
                _ = start_next_segment(&folder, &folder.files.open(&file.path, Access::Write)?, end)?
            }
            _ => self.start_after_cold(end.size)?,
        }
        self.mark(Position::start_of(end.size), self.view.epochs().count())?;
        self.move_to(end.size)
    }

    /// Verifies the source's next commits against `epochs`, and appends both to the replica. It fails if they do not
    /// match, with the error passed through `blame`.
    pub fn keep_hot(
        &mut self,
        commits: Bytes,
        epochs: &[EpochRecord],
        blame: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let folder = self.view.folder.clone();
        let start = self.view.extent.end;
        let path = folder.segment_path(Tier::Hot, start.segment);
        let end = epochs[epochs.len() - 1].end;
        let hot = Hot::just_written(
            path.clone().into(),
            folder.config.id,
            &folder.secrecy,
            start.offset,
            commits.clone(),
        );
        let (frames, ids) = self.check_hot(&hot, end).map_err(&blame)?;
        self.check_roots(start.size, &ids, epochs).map_err(blame)?;
        Nodes { view: &self.view, piece: &frames, piece_ids: &ids }.check_new_snapshots()?;
        self.note_erasures(&frames)?;

        let segment = folder.files.open(&path, Access::Write)?;
        segment.write(start.offset, &commits)?;
        segment.truncate(end.offset)?;
        segment.sync()?;
        folder.keep_reserve(end.offset);
        self.keep_epochs(epochs, end)
    }

    /// Checks a cold file and stores it in place of the active segment, and of any earlier ones that it was merged with.
    /// `epochs_to` returns the new epochs up to a size. It fails if the file does not match those epochs, with the error
    /// passed through `blame`.
    pub fn keep_cold(
        &mut self,
        bytes: Bytes,
        mut epochs_to: impl FnMut(u64) -> Result<Vec<EpochRecord>>,
        blame: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let folder = self.view.folder.clone();
        let first = self.view.extent.end.segment;
        let mut sent = File::in_memory(bytes.to_vec());
        sent.path = folder.segment_path(Tier::Cold, first).into();
        let cold = Cold::open_alone(sent, None, &folder.secrecy).map_err(|error| blame(error.into()))?;
        if !cold.nodes().contains(&first) || cold.identity().segment_of(first).start != first {
            return Err(blame(cold.damage("it belongs to another place or log").into()));
        }
        let archived = folder.config.archive.as_ref().map_or(0, |archive| archive.nodes);
        if cold.nodes().start >= archived.min(first) || folder.secrecy.is_locked() {
            let epochs = epochs_to(cold.nodes().end)?;
            return self.store_cold(cold.name(), &epochs, |file| Ok(file.write(0, &bytes)?), &blame);
        }
        // The replica's own archive has some of these nodes, and may not allow merging. So only the new segments are kept.
        let open = |_: &Range<u64>| Ok(Segment::Cold(cold.clone()));
        while self.view.extent.end.segment < cold.nodes().end {
            let nodes = cold.identity().segment_of(self.view.extent.end.segment);
            let epochs = epochs_to(nodes.end)?;
            let view = &self.view;
            let checkpoint = epochs.last().unwrap_or(self.last()).checkpoint();
            let place =
                TreePlace { log: folder.config.id, frontier: view.frontier(nodes.start)?, checkpoint };
            let piece = File::in_memory(Vec::new());
            let assembly = Assembly::of(vec![nodes.clone()], &open).map_err(|error| blame(error.into()))?;
            assembly.write(&piece, place, &folder.secrecy, |parent| view.id(parent)).map_err(&blame)?;
            self.store_cold(
                nodes.start.into(),
                &epochs,
                |file| Ok(file.copy_from(&piece, piece.size()?)?),
                &blame,
            )?;
        }
        Ok(())
    }

    /// Stores the cold file that `fill` writes, and then its new `epochs`, if it matches them.
    fn store_cold(
        &mut self,
        name: SegmentName,
        epochs: &[EpochRecord],
        fill: impl FnOnce(&File) -> Result<()>,
        blame: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let folder = self.view.folder.clone();
        let approve = |file: &File, ()| {
            let cold = folder.open_cold(file.clone(), name.first).map_err(&blame)?;
            self.check_cold(&cold, epochs).map_err(&blame)?;
            if cold.identity().is_extended() {
                folder.declare_locked_format_2()?;
            }
            folder.keep_reserve(cold.cold_bytes());
            Ok::<_, Error>(cold.nodes().end)
        };
        let size = folder.files.replace_with(&folder.segment_path(Tier::Cold, name), fill, approve)?;
        if name.first < self.view.extent.end.segment {
            folder.remove_replaced(&folder.segments())?;
        }
        self.start_after_cold(size)?;
        self.keep_epochs(epochs, Position::start_of(size))
    }

    fn start_after_cold(&self, size: u64) -> Result<()> {
        let folder = &self.view.folder;
        let first = self.view.extent.end.segment;
        folder.files.remove(&folder.segment_path(Tier::Hot, first))?;
        Ok(folder
            .files
            .replace(&folder.segment_path(Tier::Hot, size), &Hot::header(folder.config.id, size))?)
    }

    /// Validates the pulled frames of a hot segment up to `end`, and returns them with the ids that their nodes hash
    /// to.
    fn check_hot(&self, hot: &Hot, end: Position) -> Result<(Vec<Frame>, Vec<NodeId>)> {
        let view = &self.view;
        let mut check = HotCheck::new(view, view.folder.erasure_run());
        let mut adoptions = Adoptions::default();
        let mut frames = Vec::new();
        let mut reached = view.extent.end;
        for frame in hot.frames(reached, Some(end)) {
            let frame = frame?;
            check.take(&frame)?;
            adoptions.check(view, &frame)?;
            reached = frame.end;
            frames.push(frame);
        }
        let ids = check.finish()?;
        if reached == end && !adoptions.is_open() {
            Ok((frames, ids))
        } else {
            Err(ConsistencyError::Rewritten(TreeSize(end.size)).into())
        }
    }

    fn check_cold(&self, cold: &Arc<Cold>, epochs: &[EpochRecord]) -> Result<()> {
        let checked = cold.check()?;
        let first = cold.nodes().start;
        let active = self.view.extent.end.segment;
        let checkpoint = epochs.last().map(EpochRecord::checkpoint);
        check_cold_fits(cold, checkpoint, &self.view.frontier(first)?, &self.view)?;
        if !epochs.iter().all(|epoch| is_sealed_by(cold, epoch)) {
            return Err(cold.damage("it is of another history than its epochs").into());
        }
        let mut adoptions = Adoptions::default();
        cold.check_erasers(&self.view.erasers(&self.more_keys)?)?;
        let frames =
            cold.blocks().map(|block| cold.load(block, Depth::Heads)).collect::<Result<Vec<_>, _>>()?;
        frames.iter().try_for_each(|frame| adoptions.check(&self.view, frame))?;
        // The nodes that were here already must not change, and nor must what was erased of them.
        self.check_roots(first, &checked.ids, [self.last()].into_iter().chain(epochs))?;
        if first < active && !self.view.erasures_due(cold)?.is_empty() {
            self.view.folder.begin_erasing(cold.nodes().end)?;
        }
        Nodes { view: &self.view, piece: &frames, piece_ids: &checked.ids }.check_new_snapshots()?;
        self.note_erasures(&frames)
    }

    /// Marks an erasure as begun if the frames hold an erasure record, so that it will be carried out once they are
    /// stored.
    fn note_erasures(&self, frames: &[Frame]) -> Result<()> {
        let run = self.view.folder.erasure_run();
        let records =
            frames.iter().flat_map(Frame::heads).flatten().filter(|head| head.names.run == run.as_bytes());
        records.last().map_or(Ok(()), |last| self.view.folder.begin_erasing(last.index + 1))
    }

    /// Adds `keys` to the keys that the replica trusts. It fails if the settings cannot be written.
    pub fn trust(&mut self, keys: Vec<VerifierKey>) -> Result<()> {
        if !keys.is_empty() {
            self.view.folder.change_locked_config(|config| {
                config.replica.iter_mut().for_each(|state| state.keys.extend_from_slice(&keys))
            })?;
        }
        self.trust_for_now(keys);
        Ok(())
    }

    /// Trusts `keys`, besides those in the replica's settings, until this handle is dropped.
    pub fn trust_for_now(&mut self, keys: Vec<VerifierKey>) {
        self.more_keys = keys;
    }

    /// Checks each epoch's size and root against the Merkle tree of the replica's first `first` nodes followed by
    /// `ids`.
    fn check_roots<'a>(
        &self,
        first: u64,
        ids: &[NodeId],
        epochs: impl IntoIterator<Item = &'a EpochRecord>,
    ) -> Result<()> {
        let mut tree = Tree::resume(&self.view, TreeSize(first))?;
        let mut ids = ids.iter();
        for epoch in epochs {
            let missing = epoch.end.size.saturating_sub(tree.size().0) as usize;
            for id in ids.by_ref().take(missing) {
                tree.push(Hash::leaf(&id.0), drop);
            }
            if (tree.size(), tree.root()) != epoch.tree() {
                return Err(ConsistencyError::Rewritten(epoch.tree().0).into());
            }
        }
        Ok(())
    }

    fn keep_epochs(&mut self, epochs: &[EpochRecord], end: Position) -> Result<()> {
        let folder = &self.view.folder;
        let count = self.view.epochs().count();
        let records: Vec<_> = epochs.iter().flat_map(|epoch| &epoch.record).copied().collect();
        self.view.epochs().write(folder, count, &records)?;
        self.mark(end, count + epochs.len() as u64)?;

        self.view.flush()?;
        if let Some(due) = due_for_merge(&self.view.files) {
            let mut failure = merge(&self.view.folder.index, due).err();
            self.view.healing(|view| failure.take().map_or_else(|| view.refresh(), Err))?;
            self.view.folder.index.sweep(&self.view.files)?;
        }
        Ok(())
    }

    fn mark(&mut self, end: Position, epochs: u64) -> Result<()> {
        let folder = self.view.folder.clone();
        folder
            .files
            .replace(&folder.path(MARK), &DurableMark { boot_id: [0; 16], end, epochs }.encode(&folder))?;
        self.view.healing(View::refresh)
    }
}

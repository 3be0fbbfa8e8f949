//! Compacting closed segments, under the lock that allows rewriting them.

use std::{
    cell::OnceCell,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use serde::Serialize;

use crate::{
    disk::{Lock, interface::Access},
    error::{ErasureError, Error, Fault, Result, top::unless_damaged, warn},
    log::{
        age::Age,
        epoch::{ages::Ages, extent::Extent, record::Epochs},
        folder::Folder,
        layout::LOCK_COMPACT,
        progress::Progress,
        read::{reader::FolderReader, recheck::check_nodes, usage::TierUsage},
    },
    node::erasure::Erasures,
    segment::{
        Affected, Damage, Segment, Segments, Tier,
        cold::{self, Cold, Identity},
    },
    verify::{Checkpoint, carried::Carried},
};

/// A choice of segments to work on. It always selects whole segments, starting from the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    /// Every closed segment.
    Closed,
    /// The closed segments whose last epoch was sealed at least this long ago.
    OlderThan(Age),
    /// The closed segments that end with this epoch or an earlier one.
    ThroughEpoch(u64),
    /// Every segment. In the primary, the active segment is sealed and closed first, which needs the signing key. In a
    /// copy or a replica, the active segment is left out.
    All,
}

/// The result of compacting a log: the totals of the new cold files, and the number of nodes left in hot segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The totals of the new cold files.
    #[serde(flatten)]
    pub cold: TierUsage,
    /// The number of nodes that are still in hot segments.
    pub left_hot: u64,
}

/// A callback that gets the number of nodes done and the total after each segment. It returns `Break` to stop there.
pub(crate) type AfterEach<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

pub(crate) fn report_to(progress: Progress<'_>) -> impl FnMut(u64, u64) -> ControlFlow<()> {
    move |done, total| {
        progress(done, total);
        ControlFlow::Continue(())
    }
}

pub(crate) fn compact_due(folder: &Arc<Folder>, after_each: AfterEach<'_>) -> Result<TierUsage> {
    let age = folder.current_config()?.compact_after;
    let has_closed = || {
        Ok::<_, Error>(folder.segments()?.listed().iter().rev().skip(1).any(|closed| closed.has(Tier::Hot)))
    };
    let any_is_due =
        !folder.secrecy.is_locked() && (age.is_some() && has_closed()? || !folder.erasing()?.is_empty());
    let try_lock = || folder.files.open(&folder.path(LOCK_COMPACT), Access::Create)?.try_lock();
    let Some(lock) = any_is_due.then(try_lock).transpose()?.flatten() else {
        return Ok(TierUsage::default());
    };
    let mut closed = ClosedSegments::new(folder.clone(), lock)?;
    match age {
        Some(age) => Ok(closed.compact(Select::OlderThan(age), after_each)?.cold),
        None => closed.resume_erasing().map(|()| TierUsage::default()),
    }
}

/// The erasure records to store in a segment's cold file when it is next written.
pub(super) struct ToCarry {
    pub erasures: Vec<Carried>,
    /// The payloads that the records cover together.
    pub erased: Erasures,
    /// The number of erasure records that the new cold file leaves out because a summary restates them.
    pub dropped: u64,
}

/// A log's closed segments, with the lock that allows changing their tier. Only one handle holds that lock at a time.
pub(crate) struct ClosedSegments {
    pub folder: Arc<Folder>,
    extent: Extent,
    /// A reader of the log, which is opened only if there turns out to be work.
    reader: OnceCell<FolderReader>,
    _lock: Lock,
}

impl ClosedSegments {
    pub(crate) fn new(folder: Arc<Folder>, lock: Lock) -> Result<Self> {
        Ok(Self { extent: Extent::for_reading(&folder)?, folder, reader: OnceCell::new(), _lock: lock })
    }

    /// Reloads the log's segments, epochs and end from the disk, and drops the cached reader.
    pub fn refresh(&mut self) -> Result<()> {
        (self.extent, self.reader) = (Extent::for_reading(&self.folder)?, OnceCell::new());
        Ok(())
    }

    /// Opens the cold file or stub of the closed segment with these nodes. It fails if the segment is still hot.
    pub fn open_cold(&self, nodes: &Range<u64>) -> Result<Arc<Cold>> {
        match self.segments().open(nodes.start)? {
            Segment::Cold(cold) => Ok(cold),
            Segment::Hot(_) => Err(Damage::new(
                &self.segments().path(nodes.start),
                0,
                Affected::Among(nodes.clone()),
                "it is still hot",
            )
            .into()),
        }
    }

    pub fn epochs(&self) -> &Epochs {
        &self.extent.epochs
    }

    pub fn segments(&self) -> &Segments {
        &self.extent.segments
    }

    pub fn reader(&self) -> Result<&FolderReader> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        FolderReader::open(self.folder.clone()).map(|reader| self.reader.get_or_init(|| reader))
    }

    /// Returns the range of nodes in each selected closed segment.
    pub fn select(&self, select: Select) -> Result<Vec<Range<u64>>> {
        let all = self.segments().listed().array_windows().map(|[listed, next]| listed.first..next.first);
        let mut closed: Vec<_> = all.take_while(|nodes| nodes.end <= self.extent.end.segment).collect();
        match select {
            Select::Closed | Select::All => {}
            Select::ThroughEpoch(number) => {
                let size = self.epochs().get(number)?.end.size;
                closed.retain(|nodes| nodes.end <= size);
            }
            Select::OlderThan(Age::ZERO) => {}
            Select::OlderThan(age) => {
                let mut ages = Ages::new(age, (self.folder.env.clock)());
                // The last epoch dates a last segment whose own time is wrong.
                for size in closed.iter().map(|nodes| nodes.end).chain([self.epochs().last.end.size]) {
                    ages.add(self.epochs().newest_within(size)?.stamp());
                }
                if let Some(doubt) = ages.delayed_by {
                    warn("some segments were left for later", &ErasureError::DoubtfulTime(doubt).into());
                }
                closed.retain(|nodes| nodes.end <= ages.size);
            }
        }
        Ok(closed)
    }

    pub fn compact(&mut self, select: Select, after_each: AfterEach<'_>) -> Result<Compacted> {
        let mut damage = match self.resume_erasing() {
            Err(error) if error.fault() != Fault::Check => return Err(error),
            resumed => resumed.err(),
        };
        let selected = self.select(select)?.into_iter().zip(self.segments().listed());
        let due: Vec<_> =
            selected.filter(|(_, listed)| listed.has(Tier::Hot)).map(|(nodes, _)| nodes).collect();
        let total = due.iter().map(|nodes| nodes.end - nodes.start).sum();
        let mut cold = TierUsage::default();
        for nodes in due {
            match self.rewrite(nodes.clone()) {
                Ok(file) => cold.add(nodes.end - nodes.start, file.cold_bytes(), file.hot_bytes()),
                Err(error) if error.fault() == Fault::Check => {
                    damage.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            }
            if after_each(cold.nodes, total).is_break() {
                break;
            }
        }
        self.extent.segments = self.folder.segments()?;
        let hot = self.select(Select::Closed)?.into_iter().zip(self.segments().listed());
        let left =
            hot.filter(|(_, listed)| listed.tier() == Tier::Hot).map(|(nodes, _)| nodes.end - nodes.start);
        let left_hot = left.sum::<u64>() + (self.extent.end.size - self.extent.end.segment);
        damage.map_or(Ok(Compacted { cold, left_hot }), Err)
    }

    /// Writes a new cold file for a closed segment, without the payloads that erasure records cover, and removes the
    /// segment's hot file.
    pub fn rewrite(&self, nodes: Range<u64>) -> Result<Arc<Cold>> {
        self.folder.check_unlocked()?;
        let Folder { files, config, secrecy, .. } = &*self.folder;
        let first = nodes.start;
        let reader = self.reader()?;
        let is_hot =
            self.segments().listed().iter().any(|listed| listed.first == first && listed.has(Tier::Hot));
        let carried = || Ok(self.open_cold(&nodes)?.carried()?);
        let (source, (carried, superseded)) = match is_hot {
            true => (
                Segment::Hot(self.segments().open_original(first)?),
                unless_damaged(carried())?.unwrap_or_default(),
            ),
            false => (self.segments().open(first)?, carried()?),
        };
        let ToCarry { erasures, erased, dropped } = self.records_for(&nodes, carried)?;
        let superseded = superseded + dropped;
        let checkpoint = self.checkpoint_at(&nodes)?;
        let frontier = reader.with_view(|view| view.frontier(first))?;
        let identity = Identity {
            log: config.id,
            first,
            frontier,
            checkpoint,
            encryption: config.encryption,
            erasures,
            superseded,
        };
        let written = files.replace_with(
            &self.folder.segment_path(Tier::Cold, first),
            |file| {
                cold::write(file, &source, (identity, &erased), secrecy, |parent| {
                    reader.with_view(|view| view.id(parent))
                })
            },
            |file, ()| {
                // Drop the cached pages, so that the check reads what the disk holds.
                file.release_cache();
                Ok(self.folder.open_cold(file.clone(), first)?.check()?.cold)
            },
        );
        let cold = written.map_err(|error| match error {
            // If the original segment is damaged, the error should name its file and node.
            Error::Damaged(_) => {
                reader.with_view(|view| check_nodes(view, view.scan(nodes.clone())?)).err().unwrap_or(error)
            }
            error => error,
        })?;
        files.remove(&self.folder.segment_path(Tier::Hot, first))?;
        Ok(cold)
    }

    /// Returns the signed checkpoint with which a closed segment ends.
    fn checkpoint_at(&self, nodes: &Range<u64>) -> Result<Checkpoint> {
        let sealed = self.epochs().newest_within(nodes.end)?;
        if sealed.end.size != nodes.end {
            let file = self.segments().path(nodes.end);
            let cause = "no epoch ends where it starts";
            return Err(Damage::new(&file, 0, Affected::From(nodes.end), cause).into());
        }
        self.epochs().check_signed(sealed.number).map(|()| sealed.checkpoint())
    }
}

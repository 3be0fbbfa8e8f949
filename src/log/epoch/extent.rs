//! How far the log reaches: what a reader may see, and what a writer must recover.

use bytes::Buf;

use super::record::Epochs;
use crate::{
    disk::absent_as_none,
    error::{Error, Result},
    log::{folder::Folder, layout::MARK},
    segment::{
        self, Position, Rest, Segments, Survey,
        fields::{checked, take, with_checksum},
    },
};

/// What a writer publishes after each sync and before it acknowledges.
///
/// It is never synced itself, so after a power cut it may be too low, but never too high.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DurableMark {
    pub boot_id: [u8; 16],
    pub end: Position,
    pub epochs: u64,
}

impl DurableMark {
    pub const BYTES: usize = 52;

    pub fn encode(&self, folder: &Folder) -> Vec<u8> {
        let fields = [&self.boot_id[..], &self.end.encode(), &self.epochs.to_le_bytes()].concat();
        with_checksum(&[&folder.config.id.0], fields)
    }

    /// A mark that is missing or damaged says nothing.
    pub fn read(folder: &Folder) -> Result<Option<Self>> {
        let decode = |bytes: Vec<u8>| {
            let rest = &mut checked(&[&folder.config.id.0], &bytes, Self::BYTES)?;
            let mark =
                Self { boot_id: *take(rest)?, end: Position::decode(rest)?, epochs: rest.get_u64_le() };
            (mark.epochs <= mark.end.size + 1).then_some(mark)
        };
        Ok(absent_as_none(folder.files.read(&folder.path(MARK), Self::BYTES))?.and_then(decode))
    }
}

pub(crate) struct Extent {
    pub mark: Option<DurableMark>,
    pub epochs: Epochs,
    pub segments: Segments,
    /// Everything before this is known to have been synced, so a fault there is damage.
    pub durable: Position,
    /// The end of the last commit to read.
    pub end: Position,
    /// What follows that, if it was looked at.
    pub rest: Option<Rest>,
    /// What was found wrong with the last segment, if it was looked at.
    pub damage: Option<Error>,
}

impl Folder {
    /// The epochs that a reader may see.
    pub fn epochs(&self) -> Result<Epochs> {
        Ok(Extent::despite_damage(self)?.epochs)
    }
}

impl Extent {
    /// Only durable commits.
    ///
    /// A mark from this boot says which those are. With any other, no writer has been here since the
    /// machine started, so every whole commit came from the disk and counts.
    pub fn for_reading(folder: &Folder) -> Result<Self> {
        Self::despite_damage(folder)?.undamaged()
    }

    /// As [`Self::for_reading`], but damage at the log's end is only noted.
    pub fn despite_damage(folder: &Folder) -> Result<Self> {
        loop {
            let mark = DurableMark::read(folder)?;
            let extent = Self::marked(folder, mark);
            // What lies beyond a replica's mark is what a pull did not finish.
            if folder.config.replica.is_some()
                || mark.is_some_and(|mark| mark.boot_id == folder.env.disk.boot_id())
            {
                return extent.and_then(Self::without_unpublished_epoch);
            }
            let extent = extent.and_then(Self::surveyed);
            // A writer publishes a mark before it adds anything, so this notices one that began meanwhile.
            if DurableMark::read(folder)? == mark {
                return extent;
            }
        }
    }

    /// Every whole commit. The caller holds the write lock.
    pub fn for_writing(folder: &Folder) -> Result<Self> {
        Self::marked(folder, DurableMark::read(folder)?)?.surveyed()?.undamaged()
    }

    pub fn any_damage(&self) -> Option<Error> {
        self.epochs.lost.clone().or_else(|| self.damage.clone())
    }

    fn undamaged(self) -> Result<Self> {
        self.any_damage().map_or(Ok(self), Err)
    }

    fn marked(folder: &Folder, mark: Option<DurableMark>) -> Result<Self> {
        let epochs = Epochs::open(folder, mark.map_or(0, |mark| mark.epochs))?;
        let durable = epochs.last.end.max(mark.map_or(epochs.last.end, |mark| mark.end));
        Ok(Self {
            mark,
            epochs,
            segments: folder.segments()?,
            durable,
            end: durable,
            rest: None,
            damage: None,
        })
    }

    /// An epoch that the mark does not count may not be synced. If it is lost, the same tree is sealed again under
    /// another record, and a replica that had taken the first could not follow.
    fn without_unpublished_epoch(mut self) -> Result<Self> {
        let (last, is_whole) = (&self.epochs.last, !self.epochs.is_torn && self.epochs.lost.is_none());
        let is_next = |mark: DurableMark| mark.epochs == last.number && mark.end.size == last.end.size;
        if is_whole && last.number > 0 && self.mark.is_some_and(is_next) {
            self.epochs.last = self.epochs.get(last.number - 1)?;
        }
        Ok(self)
    }

    fn surveyed(self) -> Result<Self> {
        // A segment is made only after the one before it is synced.
        let newest = Position::start_of(self.segments.listed().last().map_or(0, |last| last.first));
        let durable = self.durable.max(newest);
        match self.segments.open_active(durable.segment).and_then(|active| active.survey(durable)) {
            Ok(Survey { end, rest, damage }) => {
                Ok(Self { durable, end, rest: Some(rest), damage: damage.map(Error::from), ..self })
            }
            Err(segment::Error::Damaged(damage)) => Ok(Self { damage: Some(Error::Damaged(damage)), ..self }),
            Err(error) => Err(error.into()),
        }
    }
}

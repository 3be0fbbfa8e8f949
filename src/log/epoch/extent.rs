//! How far the log reaches: what a reader may see, and what a writer must recover.

use bytes::Buf;

use super::file::Epochs;
use crate::{
    disk::absent_as_none,
    error::{Error, Result},
    log::{folder::Folder, layout::MARK},
    segment::{
        self, Listed, Position, Rest, Segments, Survey,
        fields::{checked, take, with_checksum},
    },
};

/// The log's durable end and its number of epochs, which a writer publishes after each sync and before it acknowledges.
///
/// The mark is never synced itself, so after a power cut it may be too low, but never too high.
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

    /// Reads the folder's `durable` file, which records how far the log is synced. Returns `None` if it is missing or
    /// damaged.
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
    /// The position up to which the log is known to have been synced, so that a fault before it is damage.
    pub durable: Position,
    /// The end of the last commit to read.
    pub end: Position,
    /// What follows `end` in the last segment, such as an incomplete commit. `None` if that part was not inspected.
    pub rest: Option<Rest>,
    /// The damage that was found while inspecting the end of the last segment, if any.
    pub damage: Option<Error>,
}

impl Folder {
    /// Returns the epochs that a reader may see.
    pub fn epochs(&self) -> Result<Epochs> {
        Ok(Extent::despite_damage(self)?.epochs)
    }
}

impl Extent {
    /// Returns the extent of the durable commits. It fails if the log's end is damaged.
    ///
    /// A mark from this boot says which commits are durable. Without such a mark, no writer has been here since the
    /// machine started, so every whole commit came from the disk and counts.
    pub fn for_reading(folder: &Folder) -> Result<Self> {
        Self::despite_damage(folder)?.undamaged()
    }

    /// Returns the extent of the durable commits, for a reader. Damage at the log's end is stored in the result, where
    /// [`Self::for_reading`] would fail on it.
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
            let extent = extent.and_then(|extent| extent.surveyed(folder));
            // A writer publishes a mark before it adds anything, so this notices one that began meanwhile.
            if DurableMark::read(folder)? == mark {
                return extent;
            }
        }
    }

    /// Returns the extent of all whole commits, synced or not. The caller must hold the write lock. It fails if the
    /// log's end is damaged.
    pub fn for_writing(folder: &Folder) -> Result<Self> {
        Self::marked(folder, DurableMark::read(folder)?)?.surveyed(folder)?.undamaged()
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
            segments: folder.segments(),
            durable,
            end: durable,
            rest: None,
            damage: None,
        })
    }

    /// Leaves out the last epoch if the mark does not count it yet, since its record may not be synced. If that record
    /// were lost, the same tree would be sealed again under another record, and a replica that had taken the first
    /// could not follow.
    fn without_unpublished_epoch(mut self) -> Result<Self> {
        let last = &self.epochs.last;
        let is_whole = !self.epochs.is_torn && self.epochs.lost.is_none();
        let is_next = |mark: DurableMark| mark.epochs == last.number && mark.end.size >= last.end.size;
        if is_whole && last.number > self.epochs.first_local() && self.mark.is_some_and(is_next) {
            self.epochs.last = self.epochs.get(last.number - 1)?;
        }
        Ok(self)
    }

    fn surveyed(self, folder: &Folder) -> Result<Self> {
        let survey =
            |from: Position| self.segments.open_active(from.segment).and_then(|active| active.survey(from));
        // A segment is made only after the one before it is closed. So one that the running system has left open is the
        // last, and the folder need not be listed.
        if self.mark.is_some_and(|mark| mark.boot_id == folder.env.disk.boot_id())
            && let Ok(Survey { end, rest: Rest::Empty, .. }) = survey(self.durable)
        {
            return Ok(Self { end, rest: Some(Rest::Empty), ..self });
        }
        let newest = Position::start_of(self.segments.listed()?.last().map_or(0, Listed::first));
        let durable = self.durable.max(newest);
        match survey(durable) {
            Ok(Survey { end, rest, damage }) => {
                Ok(Self { durable, end, rest: Some(rest), damage: damage.map(Error::from), ..self })
            }
            Err(segment::Error::Damaged(damage)) => Ok(Self { damage: Some(Error::Damaged(damage)), ..self }),
            Err(error) => Err(error.into()),
        }
    }
}

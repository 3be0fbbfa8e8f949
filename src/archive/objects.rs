//! What an archive holds, as `spec/cold.md` lays it out, and how each object is fetched and checked.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc};

use crate::{
    disk::File,
    log::{
        Error, Reader, Result,
        epochs::{Epochs, RECORD_BYTES, Sealed},
        folder::{Birth, Config, Folder, MOST_CONFIG_BYTES, from_json, to_json},
    },
    parallel::try_each,
    segment::{
        Affected, Remote,
        cold::{Checked, Cold},
    },
};

const DOWNLOAD_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Object {
    /// The log's id and fixed settings.
    Birth,
    /// The records of the epochs of the segment that ends at this size.
    Epochs(u64),
    Segment {
        first: u64,
        generation: u64,
    },
    /// The checkpoint of this size, as text.
    Checkpoint(u64),
}

/// The objects that are there, with their sizes.
pub(super) type Listing = BTreeMap<Object, u64>;

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Birth => f.write_str(Remote::NAMEPLATE),
            Self::Epochs(size) => write!(f, "{size:012}.epochs"),
            Self::Segment { first, generation } => f.write_str(&Cold::object_name(first, generation)),
            Self::Checkpoint(size) => write!(f, "{size:012}.checkpoint"),
        }
    }
}

impl Object {
    pub fn of(cold: &Cold) -> Self {
        Self::Segment { first: cold.identity().first, generation: cold.identity().generation() }
    }

    pub fn end_of_epochs(&self) -> Option<u64> {
        if let Self::Epochs(size) = *self { Some(size) } else { None }
    }

    fn named(name: &str) -> Option<Self> {
        let mut numbers = name.split('.').map(|part| part.parse().unwrap_or(0));
        let (first, generation) = (numbers.next()?, numbers.next()?);
        let guesses =
            [Self::Birth, Self::Epochs(first), Self::Segment { first, generation }, Self::Checkpoint(first)];
        guesses.into_iter().find(|object| object.to_string() == name)
    }
}

/// The small objects that go with a segment, and what they must hold. Those for no nodes begin an archive.
pub(super) fn companions(
    config: &Config,
    epochs: &Epochs,
    nodes: &Range<u64>,
) -> Result<[(Object, Vec<u8>); 2]> {
    let last = epochs.newest_within(nodes.end)?;
    let records = (Object::Epochs(nodes.end), epochs.records(epochs_of(epochs, nodes)?)?);
    Ok(match nodes.end {
        0 => [(Object::Birth, to_json(&config.birth())?), records],
        size => [records, (Object::Checkpoint(size), last.checkpoint().to_string().into())],
    })
}

/// The numbers of the epochs that end in a segment or, for no nodes, of epoch 0.
pub(super) fn epochs_of(epochs: &Epochs, nodes: &Range<u64>) -> Result<Range<u64>> {
    Ok(epochs.first_reaching(nodes.end.min(nodes.start + 1))?..epochs.first_reaching(nodes.end + 1)?)
}

/// A store, seen as an archive.
pub(super) struct Archive(pub Remote);

impl Archive {
    pub fn list(&self) -> Result<Listing> {
        let listed = self.0.list(&|name| Object::named(name).is_some())?;
        Ok(listed.into_iter().filter_map(|(name, size)| Some((Object::named(&name)?, size))).collect())
    }

    /// The newest generation of a segment, which is the one that counts.
    pub fn newest(listing: &Listing, first: u64) -> Option<Object> {
        Self::generations(listing, first).next_back()
    }

    /// All that are there, oldest first.
    pub fn generations(listing: &Listing, first: u64) -> impl DoubleEndedIterator<Item = Object> {
        let [oldest, newest] = [0, u64::MAX].map(|generation| Object::Segment { first, generation });
        listing.range(oldest..=newest).map(|(&object, _)| object)
    }

    /// The log that it is of, as far as it says itself.
    pub fn birth(&self) -> Result<Birth> {
        let json = self
            .read(Object::Birth, MOST_CONFIG_BYTES as u64)?
            .ok_or_else(|| Error::NotArchive(self.0.url.clone()))?;
        let birth = from_json(&self.0.path(Remote::NAMEPLATE), &json)?;
        if to_json(&birth)? == json {
            Ok(birth)
        } else {
            Err(self.damage(Object::Birth, "the object is not what the log wrote"))
        }
    }

    /// The epochs of the segment that ends at `size`, which follow `previous` and are each signed.
    pub fn epochs(&self, size: u64, log: &Birth, previous: Option<&Sealed>) -> Result<Vec<Sealed>> {
        let object = Object::Epochs(size);
        let (first, nodes) =
            previous.map_or((0, 1), |last| (last.number + 1, size.saturating_sub(last.end.size)));
        let records = self
            .read(object, nodes.saturating_mul(RECORD_BYTES))?
            .ok_or_else(|| self.missing(object, Affected::None))?;
        let records = (first..).zip(records.chunks(RECORD_BYTES as usize));
        let sealed: Option<Vec<_>> =
            records.map(|(number, record)| Sealed::decode(record, log, number)).collect();
        let damaged =
            || self.damage(object, &format!("it is damaged, or is not of the log in {}", Object::Birth));
        let sealed =
            sealed.filter(|all| all.last().is_some_and(|last| last.end.size == size)).ok_or_else(damaged)?;
        let previous = [previous].into_iter().chain(sealed.iter().map(Some));
        try_each(sealed.iter().zip(previous), |(epoch, previous)| {
            epoch.is_signed(log, previous).then_some(()).ok_or_else(damaged)
        })?;
        Ok(sealed)
    }

    pub fn damage(&self, object: Object, cause: &str) -> Error {
        self.0.damage(&object.to_string(), Affected::None, cause).into()
    }

    /// A whole object, if it is there. One that is larger than `most` is damaged.
    pub fn read(&self, object: Object, most: u64) -> Result<Option<Vec<u8>>> {
        match self.0.size(&object.to_string())? {
            Some(size) if size > most => Err(self.damage(object, "the object is too large")),
            Some(size) => Ok(Some(self.0.read(&object.to_string(), 0..size, &Affected::None)?.into())),
            None => Ok(None),
        }
    }

    /// Checks that an object holds exactly these bytes, and says whether it is there.
    pub fn holds(&self, object: Object, expected: &[u8]) -> Result<bool> {
        match self.read(object, expected.len() as u64) {
            Ok(None) => Ok(false),
            Ok(Some(found)) if found == expected => Ok(true),
            Err(error @ Error::Disk(_)) => Err(error),
            _ if object == Object::Birth => Err(Error::OtherArchive(format!("{}/{object}", self.0.url))),
            _ => Err(self.damage(object, "the object is not what the log signed")),
        }
    }

    pub fn expect(&self, object: Object, expected: &[u8]) -> Result<()> {
        if self.holds(object, expected)? { Ok(()) } else { Err(self.missing(object, Affected::None)) }
    }

    pub fn missing(&self, object: Object, nodes: Affected) -> Error {
        self.0.missing(&object.to_string(), nodes).into()
    }

    /// Uploads a small object unless it is there, and reads it back.
    pub fn ensure(&self, object: Object, contents: &[u8]) -> Result<()> {
        // One that is there may not be durable yet, if whoever wrote it died. Creating it again settles that.
        let was_there = self.holds(object, contents)?;
        self.0.create(&object.to_string(), contents.to_vec().into())?;
        if was_there { Ok(()) } else { self.expect(object, contents) }
    }

    /// Copies a segment's object into `file`.
    pub fn download(&self, object: Object, nodes: Affected, file: &File) -> Result<()> {
        let name = object.to_string();
        let size = self.0.size(&name)?.ok_or_else(|| self.missing(object, nodes.clone()))?;
        (0..size).step_by(DOWNLOAD_BYTES as usize).try_for_each(|offset| {
            Ok(file.write(offset, &self.0.read(&name, offset..size.min(offset + DOWNLOAD_BYTES), &nodes)?)?)
        })
    }

    /// Opens a downloaded segment, so that any damage is the object's.
    pub fn open_copy(&self, object: Object, mut file: File, log: &Folder, first: u64) -> Result<Arc<Cold>> {
        file.path = self.0.path(&object.to_string()).into();
        let cold = log.open_cold(file, first)?;
        if Object::of(&cold) == object {
            Ok(cold)
        } else {
            Err(cold.damage("it is of another generation").into())
        }
    }

    /// Fetches any generation of a segment, and checks that it holds these nodes of the log.
    pub fn check_object(&self, reader: &Reader, object: Object, nodes: &Range<u64>) -> Result<Checked> {
        let file = reader.folder.files.scratch()?;
        self.download(object, Affected::Among(nodes.clone()), &file)?;
        reader.check_cold(&self.open_copy(object, file, &reader.folder, nodes.start)?, nodes)
    }

    /// Fetches the object for one of the log's cold files or stubs, and checks that it can stand in for that.
    /// `uploaded` is what was just sent, whose check need not be done twice.
    pub fn read_back(&self, reader: &Reader, local: &Cold, uploaded: Option<Checked>) -> Result<Checked> {
        let (object, nodes, file) = (Object::of(local), local.nodes(), reader.folder.files.scratch()?);
        self.download(object, Affected::Among(nodes.clone()), &file)?;
        let checked = match uploaded {
            Some(uploaded) if uploaded.cold.file().map()? == file.map()? => uploaded,
            _ => reader.check_cold(&self.open_copy(object, file, &reader.folder, nodes.start)?, &nodes)?,
        };
        if local.is_evicted() && !local.is_stub_of(&checked.cold)? {
            let cause = format!("it does not describe {}", self.0.path(&object.to_string()).display());
            return Err(local.damage(cause).into());
        }
        Ok(checked)
    }
}

//! What an archive holds, as `spec/cold.md` lays it out, and how each object is fetched and checked.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    disk::File,
    error::{ArchiveError, Error, Result},
    log::{
        FolderReader, Lag, Role,
        config::{FixedSettings, MAX_CONFIG_BYTES, from_json, to_json},
        epoch::record::{EpochRecord, Epochs, RECORD_BYTES},
        folder::Folder,
        key_folder::intact_checkpoint,
    },
    node::Value,
    parallel::try_each,
    segment::{
        Affected, Remote,
        cold::{Checked, Cold},
        log_id::LogId,
    },
};

const DOWNLOAD_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    /// The log's id and fixed settings.
    FixedSettings,
    /// The records of the epochs of the segment that ends at this size.
    Epochs(u64),
    Segment {
        first: u64,
        generation: u64,
    },
    /// The checkpoint at this tree size, as text.
    Checkpoint(u64),
    /// The claim object with this term (sequence number), which names the folder that may write to the archive.
    Claim(u64),
    /// One version of the log's changeable settings. The version with the highest number is current.
    Settings(u64),
    /// The anchors that were added since the last such object. The last of them has this size.
    Anchors(u64),
}

/// The objects in an archive, with their sizes in bytes.
pub(crate) type Listing = BTreeMap<Object, u64>;

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FixedSettings => f.write_str(Remote::NAMEPLATE),
            Self::Epochs(size) => write!(f, "{size:012}.epochs"),
            Self::Segment { first, generation } => f.write_str(&Cold::object_name(first, generation)),
            Self::Checkpoint(size) => write!(f, "{size:012}.checkpoint"),
            Self::Claim(term) => write!(f, "{term:012}.term"),
            Self::Anchors(size) => write!(f, "{size:012}.anchors"),
            Self::Settings(number) => write!(f, "{number:012}.settings"),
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

    pub fn named(name: &str) -> Option<Self> {
        let mut numbers = name.split('.').map(|part| part.parse().unwrap_or(0));
        let first = numbers.next()?;
        let generation = numbers.next()?;
        let guesses = [
            Self::FixedSettings,
            Self::Epochs(first),
            Self::Segment { first, generation },
            Self::Checkpoint(first),
            Self::Claim(first),
            Self::Settings(first),
            Self::Anchors(first),
        ];
        guesses.into_iter().find(|object| object.to_string() == name)
    }
}

/// Returns the name and expected contents of the object that holds a segment's epoch records. An empty range at 0
/// stands for epoch 0.
pub(crate) fn epochs_object(epochs: &Epochs, nodes: &Range<u64>) -> Result<(Object, Vec<u8>)> {
    Ok((Object::Epochs(nodes.end), epochs.records(epochs_of(epochs, nodes)?)?))
}

/// Returns the names and expected contents of a segment's two small objects: its epoch records, which are uploaded
/// before the segment, and its checkpoint, which is uploaded after.
pub(crate) fn companions(epochs: &Epochs, nodes: &Range<u64>) -> Result<[(Object, Vec<u8>); 2]> {
    let last = epochs.newest_within(nodes.end)?.checkpoint();
    Ok([epochs_object(epochs, nodes)?, (Object::Checkpoint(nodes.end), last.to_string().into())])
}

/// The stored form of a claim or of the settings. No signature covers these objects, so they carry a checksum.
#[derive(Serialize, Deserialize)]
struct Checksummed<T> {
    format: u32,
    contents: T,
    crc32: u32,
}

/// Encodes a claim or settings object as JSON with a CRC-32, which [`Archive::read_checksummed`] verifies. The checksum
/// also covers the log's id and the object's name.
pub(super) fn checksummed(log: LogId, object: Object, contents: &impl Serialize) -> Result<Vec<u8>> {
    let crc32 = crc32fast::hash(format!("{log}/{object}{}", Value::encode(contents)?).as_bytes());
    to_json(&Checksummed { format: 2, contents, crc32 })
}

/// Returns the numbers of the epochs that end in a segment. An empty range at 0 stands for epoch 0.
pub(super) fn epochs_of(epochs: &Epochs, nodes: &Range<u64>) -> Result<Range<u64>> {
    Ok(epochs.first_reaching(nodes.end.min(nodes.start + 1))?..epochs.first_reaching(nodes.end + 1)?)
}

/// Read-only access to an archive in an object store. Writing needs an [`OwnArchive`](super::claim::OwnArchive).
pub(crate) struct Archive(pub Remote);

impl Archive {
    pub fn list(&self) -> Result<Listing> {
        let listed = self.0.list(&|name| Object::named(name).is_some())?;
        Ok(listed.into_iter().filter_map(|(name, size)| Some((Object::named(&name)?, size))).collect())
    }

    /// Returns the archive's newest generation of the segment that starts with node `first`, if it has any. Each
    /// erasure writes a new generation, which supersedes the older ones.
    pub fn newest(listing: &Listing, first: u64) -> Option<Object> {
        Self::generations(listing, first).next_back()
    }

    /// Returns every listed generation of the segment that starts with node `first`, oldest first.
    pub fn generations(listing: &Listing, first: u64) -> impl DoubleEndedIterator<Item = Object> {
        let [oldest, newest] = [0, u64::MAX].map(|generation| Object::Segment { first, generation });
        listing.range(oldest..=newest).map(|(&object, _)| object)
    }

    /// Returns the id and fixed settings of the log that the archive claims to belong to. It fails if there is no
    /// archive at this URL, or if that object is damaged.
    pub fn fixed_settings(&self) -> Result<FixedSettings> {
        let json = self
            .read(Object::FixedSettings, MAX_CONFIG_BYTES as u64)?
            .ok_or_else(|| ArchiveError::NotArchive(self.0.url.clone()))?;
        let fixed = from_json(&self.0.path(Remote::NAMEPLATE), &json)?;
        if to_json(&fixed)? == json {
            Ok(fixed)
        } else {
            Err(self.damage(Object::FixedSettings, "the object is not what the log wrote"))
        }
    }

    /// Returns `true` if this log's archive is at the URL, and `false` if no archive is. It fails if the archive
    /// belongs to another log.
    pub fn is_of(&self, log: &FixedSettings) -> Result<bool> {
        match self.fixed_settings() {
            Ok(fixed) if fixed == *log => Ok(true),
            Err(Error::Archive(ArchiveError::NotArchive(_))) => Ok(false),
            Ok(_) | Err(Error::Damaged(_)) => {
                Err(ArchiveError::OtherArchive(format!("{}/{}", self.0.url, Object::FixedSettings)).into())
            }
            Err(error) => Err(error),
        }
    }

    /// Fails unless this log's archive is here. A folder that is not mounted looks like an empty archive.
    pub fn expect_of(&self, log: &FixedSettings) -> Result<()> {
        if self.is_of(log)? { Ok(()) } else { Err(self.missing(Object::FixedSettings, Affected::None)) }
    }

    /// Returns how far a log is behind the archive's newest checkpoint, or `None` if it is not behind or that
    /// checkpoint is missing or damaged. It fails if the log conflicts with the checkpoint, or if a primary is behind.
    pub fn lag_of(&self, reader: &FolderReader, role: Role, listing: &Listing) -> Result<Option<Lag>> {
        let newest = listing.range(Object::Checkpoint(0)..=Object::Checkpoint(u64::MAX)).next_back();
        let Some((&object, _)) = newest else { return Ok(None) };
        let text = match self.read(object, MAX_CONFIG_BYTES as u64) {
            Err(Error::Damaged(_)) => None,
            read => read?,
        };
        match text.and_then(|text| intact_checkpoint(&text, &reader.key())) {
            Some(newest) => reader.lag_behind(role, newest.tree(), &self.0.path(&object.to_string())),
            None => Ok(None),
        }
    }

    /// Reads a claim or a settings object. It fails if the object is missing or its checksum is wrong.
    pub fn read_checksummed<T: Serialize + DeserializeOwned>(&self, log: LogId, object: Object) -> Result<T> {
        let json = self.read(object, 2 * MAX_CONFIG_BYTES as u64)?;
        let json = json.ok_or_else(|| self.missing(object, Affected::None))?;
        let stored: Checksummed<T> = from_json(&self.0.path(&object.to_string()), &json)?;
        if checksummed(log, object, &stored.contents)? == json {
            Ok(stored.contents)
        } else {
            Err(self.damage(object, "the object is not what the log wrote"))
        }
    }

    /// Reads the epoch records of the segment that ends at `size`. It fails if they are missing or damaged, or are not
    /// each signed in a chain that follows `previous`.
    pub fn epochs(
        &self,
        size: u64,
        log: &FixedSettings,
        previous: Option<&EpochRecord>,
    ) -> Result<Vec<EpochRecord>> {
        let object = Object::Epochs(size);
        let (first, nodes) =
            previous.map_or((0, 1), |last| (last.number + 1, size.saturating_sub(last.end.size)));
        let records = self
            .read(object, nodes.saturating_mul(RECORD_BYTES))?
            .ok_or_else(|| self.missing(object, Affected::None))?;
        let records = (first..).zip(records.chunks(RECORD_BYTES as usize));
        let sealed: Option<Vec<_>> =
            records.map(|(number, record)| EpochRecord::decode(record, log, number)).collect();
        let damaged = || {
            self.damage(object, &format!("it is damaged, or is not of the log in {}", Object::FixedSettings))
        };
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

    /// Reads a whole object, or returns `None` if it is absent. An object over `limit` bytes is reported as damaged.
    pub fn read(&self, object: Object, limit: u64) -> Result<Option<Vec<u8>>> {
        match self.0.size(&object.to_string())? {
            Some(size) if size > limit => Err(self.damage(object, "the object is too large")),
            Some(size) => Ok(Some(self.0.read(&object.to_string(), 0..size, &Affected::None)?.into())),
            None => Ok(None),
        }
    }

    /// Returns whether an object exists. It fails if the object holds anything other than `expected`.
    pub fn holds(&self, object: Object, expected: &[u8]) -> Result<bool> {
        match self.read(object, expected.len() as u64) {
            Ok(None) => Ok(false),
            Ok(Some(found)) if found == expected => Ok(true),
            Err(error @ Error::Disk(_)) => Err(error),
            _ => Err(self.damage(object, "the object is not what the log signed")),
        }
    }

    pub fn expect(&self, object: Object, expected: &[u8]) -> Result<()> {
        if self.holds(object, expected)? { Ok(()) } else { Err(self.missing(object, Affected::None)) }
    }

    pub fn missing(&self, object: Object, nodes: Affected) -> Error {
        self.0.missing(&object.to_string(), nodes).into()
    }

    /// Copies a segment's object into `file`. It fails if the object is missing or cannot be copied.
    pub fn download(&self, object: Object, nodes: Affected, file: &File) -> Result<()> {
        let name = object.to_string();
        let size = self.0.size(&name)?.ok_or_else(|| self.missing(object, nodes.clone()))?;
        (0..size).step_by(DOWNLOAD_BYTES as usize).try_for_each(|offset| {
            Ok(file.write(offset, &self.0.read(&name, offset..size.min(offset + DOWNLOAD_BYTES), &nodes)?)?)
        })
    }

    /// Opens a downloaded segment, so that errors name the archive's object and not the local file. It fails if the
    /// file is damaged or is of another generation than `object`.
    pub fn open_copy(&self, object: Object, mut file: File, log: &Folder, first: u64) -> Result<Arc<Cold>> {
        file.path = self.0.path(&object.to_string()).into();
        let cold = log.open_cold(file, first)?;
        if Object::of(&cold) == object {
            Ok(cold)
        } else {
            Err(cold.damage("it is of another generation").into())
        }
    }

    /// Fetches any generation of a segment and checks it. It fails unless the object holds these nodes of the log.
    pub fn check_object(&self, reader: &FolderReader, object: Object, nodes: &Range<u64>) -> Result<Checked> {
        let file = reader.folder.files.scratch()?;
        self.download(object, Affected::Among(nodes.clone()), &file)?;
        reader.check_cold(&self.open_copy(object, file, &reader.folder, nodes.start)?, nodes)
    }

    /// Downloads the archived copy of a local cold file or stub, and checks that it is intact and can replace that
    /// file.
    ///
    /// `uploaded` is the already checked file that was just sent. If the object has the same bytes, it is not checked
    /// again.
    pub fn read_back(
        &self,
        reader: &FolderReader,
        local: &Cold,
        uploaded: Option<Checked>,
    ) -> Result<Checked> {
        let object = Object::of(local);
        let nodes = local.nodes();
        let file = reader.folder.files.scratch()?;
        self.download(object, Affected::Among(nodes.clone()), &file)?;
        let checked = match uploaded {
            Some(uploaded) if uploaded.cold.file().equals(&file)? => uploaded,
            _ => reader.check_cold(&self.open_copy(object, file, &reader.folder, nodes.start)?, &nodes)?,
        };
        if local.is_evicted() && !local.is_stub_of(&checked.cold)? {
            let cause = format!("it does not describe {}", self.0.path(&object.to_string()).display());
            return Err(local.damage(cause).into());
        }
        Ok(checked)
    }
}

/// Returns how far the log is behind its archive's newest checkpoint, or `None` if it is not or has no archive.
pub(crate) fn lag_behind_archive(reader: &FolderReader) -> Result<Option<Lag>> {
    if reader.folder.config.archive.is_none() {
        return Ok(None);
    }
    let archive = Archive((reader.folder.archive)()?);
    archive.lag_of(reader, Role::Copy, &archive.list()?)
}

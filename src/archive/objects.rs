//! What an archive holds, as `spec/cold.md` lays it out, and how each object is fetched and checked.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    disk::{DiskError, File, Files},
    error::{ArchiveError, Error, Result},
    log::{
        FolderReader, Lag, Role,
        config::{FixedSettings, MAX_CONFIG_BYTES, from_json, to_json},
        folder::Folder,
        key_folder::intact_checkpoint,
    },
    node::Value,
    segment::{
        Affected, Listing, Object, Remote, Secrecy, SegmentName,
        cold::{Checked, Cold},
        log_id::LogId,
    },
};

const DOWNLOAD_BYTES: u64 = 8 << 20;
/// How often a read is tried again on an archive that keeps changing.
const MAX_ATTEMPTS: usize = 16;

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

/// Read-only access to an archive in an object store. Writing needs an [`OwnArchive`](super::claim::OwnArchive).
pub(crate) struct Archive(pub Remote);

impl Archive {
    pub fn list(&self) -> Result<Listing> {
        Ok(self.0.listing()?)
    }

    /// Runs `read`, and again with a new listing if it finds damage and the archive has changed. An erasure or a merge may
    /// have replaced an object since `listing` was made, or while it was.
    pub fn beside_changes<T>(
        &self,
        listing: &mut Listing,
        mut read: impl FnMut(&Listing) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..MAX_ATTEMPTS {
            let damage = match read(listing) {
                Err(error) if error.is_damage() => error,
                done => return done,
            };
            let again = self.list()?;
            if again == *listing {
                return Err(damage);
            }
            *listing = again;
        }
        let cause = std::io::Error::other("its objects keep being replaced; try again later");
        Err(DiskError::at("read", self.0.url.as_ref())(cause).into())
    }

    /// Returns the object with the segment that starts at node `first`, or `None` if the archive ends there. It fails if
    /// later objects show that the segment was lost.
    pub fn segment_at(&self, listing: &Listing, first: u64) -> Result<Option<Object>> {
        let holder = listing.segments.holding(first);
        // A segment's epochs are uploaded before it, and every later object is uploaded after it.
        let goes_on_at = listing.segment_after(first).or(listing.checkpoints().rfind(|&size| size > first));
        if let (None, Some(end)) = (holder, goes_on_at) {
            // Nothing says whether the object was a merged one, or of which generation.
            return Err(self.0.missing(&format!("{first:012}*.cold"), Affected::Among(first..end)).into());
        }
        Ok(holder)
    }

    /// Returns the id and fixed settings of the log that the archive claims to belong to. It fails if there is no
    /// archive at this URL, or if that object is damaged.
    pub fn fixed_settings(&self) -> Result<FixedSettings> {
        let json = self
            .read(Object::FixedSettings, MAX_CONFIG_BYTES as u64)?
            .ok_or_else(|| ArchiveError::NotArchive(self.0.url.clone()))?;
        let fixed = from_json(&self.0.path(Object::NAMEPLATE), &json)?;
        if to_json(&fixed)? == json {
            Ok(fixed)
        } else {
            Err(self.damage(Object::FixedSettings, "the object is not what the log wrote"))
        }
    }

    /// Returns the format of this log's archive at the URL, or `None` if no archive is there. It fails if the archive
    /// belongs to another log.
    pub fn format_for(&self, log: &FixedSettings) -> Result<Option<u32>> {
        match self.fixed_settings() {
            Ok(fixed) if fixed == *log => Ok(Some(fixed.format)),
            Err(Error::Archive(ArchiveError::NotArchive(_))) => Ok(None),
            Ok(_) | Err(Error::Damaged(_)) => {
                Err(ArchiveError::OtherArchive(format!("{}/{}", self.0.url, Object::FixedSettings)).into())
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the format of this log's archive, and fails unless that is here. A folder that is not mounted looks like an
    /// empty archive.
    pub fn expect_of(&self, log: &FixedSettings) -> Result<u32> {
        self.format_for(log)?.ok_or_else(|| self.missing(Object::FixedSettings, Affected::None))
    }

    /// Returns how far a log is behind the archive's newest checkpoint, or `None` if it is not behind or that
    /// checkpoint is missing or damaged. It fails if the log conflicts with the checkpoint, or if a primary is behind.
    pub fn lag_of(&self, reader: &FolderReader, role: Role, listing: &Listing) -> Result<Option<Lag>> {
        let Some(object) = listing.checkpoints().next_back().map(Object::Checkpoint) else { return Ok(None) };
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

    /// Opens a downloaded segment of the log `log`, so that errors name the archive's object and not the local file. It
    /// fails if the file is damaged or is not what the name of `object` says.
    pub fn open_copy(
        &self,
        object: Object,
        mut file: File,
        log: LogId,
        secrecy: &Secrecy,
    ) -> Result<Arc<Cold>> {
        file.path = self.0.path(&object.to_string()).into();
        let cold = Cold::open_alone(file, Some((log, object.known_nodes().start)), secrecy)?;
        if cold.object() == object {
            Ok(cold)
        } else {
            Err(cold.damage("it is of another generation, or ends elsewhere").into())
        }
    }

    /// Downloads a segment's object to a temporary file, and opens it. Nothing but its directory is checked.
    pub fn fetch(&self, object: Object, files: &Files, log: LogId, secrecy: &Secrecy) -> Result<Arc<Cold>> {
        let file = files.scratch()?;
        let nodes = match object.name() {
            Some(SegmentName { first, end: Some(end) }) => Affected::Among(first..end),
            _ => Affected::From(object.known_nodes().start),
        };
        self.download(object, nodes, &file)?;
        self.open_copy(object, file, log, secrecy)
    }

    /// Downloads and opens one of the segments of the log in `folder`, as [`Self::fetch`] does.
    pub fn fetch_for(&self, folder: &Folder, object: Object) -> Result<Arc<Cold>> {
        self.fetch(object, &folder.files, folder.config.id, &folder.secrecy)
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
        let object = local.object();
        let nodes = local.nodes();
        let file = reader.folder.files.scratch()?;
        self.download(object, Affected::Among(nodes.clone()), &file)?;
        let checked = match uploaded {
            Some(uploaded) if uploaded.cold.file().equals(&file)? => uploaded,
            _ => reader
                .check_cold(&self.open_copy(object, file, reader.id(), &reader.folder.secrecy)?, &nodes)?,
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

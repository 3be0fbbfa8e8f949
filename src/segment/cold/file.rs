//! An open cold file, or the stub of an evicted one.

use std::{
    ops::Range,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;

use super::{
    cache::FrameCache,
    decompress::decompress,
    directory::{Directory, HEADER_BYTES, HEADER_START, Identity, Packed, Stream, TRAILER_BYTES, header},
};
use crate::{
    disk::File,
    node::erasure::Erasures,
    segment::{
        cipher::Secrecy,
        damage::{Affected, Damage},
        error::{Error, Result},
        log_id::LogId,
        name::SegmentName,
        objects::Object,
        outline::Outline,
        remote::{Connect, Remote},
    },
};

/// Returns whether a file that starts with these bytes is a cold file, of any version, or a stub.
pub(crate) fn is_cold(start: &[u8]) -> bool {
    start.starts_with(HEADER_START)
}

pub(crate) struct Cold {
    pub(super) file: File,
    pub(super) directory: Directory,
    /// Each stream's frames, with their offsets. An offset is in the stub if the stub holds that stream, and otherwise
    /// in the cold file.
    pub(super) streams: [Vec<(u64, Packed)>; 6],
    pub(super) secrecy: Secrecy,
    /// The directory's erasure records, parsed on first use.
    pub(super) erasures: OnceLock<Option<Arc<Erasures>>>,
    pub(super) evicted: Option<Evicted>,
    /// The offset at which the frames end in the cold file.
    frames_end: u64,
    /// The number that identifies this opened file in the cache.
    number: u64,
    pub(super) cache: Arc<FrameCache>,
}

pub(super) struct Evicted {
    pub(super) connect: Connect,
    /// The archive in which the object was last seen. After a failure, the object is looked for again.
    remote: Mutex<Option<Remote>>,
    /// The newer version of the archived cold file, if an erasure or a merge has replaced the one that the stub was written for.
    pub(super) successor: OnceLock<Arc<Cold>>,
}

impl Evicted {
    fn remote(&self) -> MutexGuard<'_, Option<Remote>> {
        self.remote.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cold {
    /// Opens a cold file or, if `archive` is given, a stub, and reads its directory. It fails if the file cannot be
    /// read or its header or directory is damaged. If `place` is given, it also fails unless the file has that log id
    /// and first index, and the same encryption as `secrecy`.
    pub fn open(
        file: File,
        place: Option<(LogId, u64)>,
        secrecy: &Secrecy,
        archive: Option<Connect>,
        cache: Arc<FrameCache>,
    ) -> Result<Arc<Self>> {
        let nodes = place.map_or(Affected::None, |(_, first)| Affected::From(first));
        let damage = |offset, cause| Error::from(Damage::new(&file.path, offset, nodes.clone(), cause));
        let is_stub = archive.is_some();
        let size = file.size()?;
        let found = file.read(0, HEADER_BYTES)?;
        let is_header_of = |is_stub| (1..=2).any(|format| found == header(is_stub, format));
        if !is_header_of(is_stub) {
            return Err(match is_header_of(true) {
                true => damage(0, "it is only the stub of a cold file, which is in the log's archive"),
                false => damage(0, "its header is damaged, or of a newer Stepseal"),
            });
        }

        let trailer = file.read(size - TRAILER_BYTES as u64, 4)?;
        let length = trailer.try_into().map_or(0, u32::from_le_bytes);
        let start = size.checked_sub(length.into()).unwrap_or(size);
        let directory = Directory::decode(&file.read(start, (size - start) as usize)?, is_stub)
            .ok_or_else(|| damage(start, "its directory is damaged, or it is cut short"))?;
        if found != directory.header(is_stub) {
            return Err(damage(0, "its header is damaged"));
        }
        let Identity { log, first, encryption, .. } = directory.identity;
        if place.is_some_and(|place| place != (log, first) || encryption != secrecy.check) {
            return Err(damage(start, "it belongs to another place or log"));
        }

        let frames_end = directory
            .frames
            .iter()
            .filter(|frame| !is_stub || frame.stream.is_in_stub())
            .map(|frame| frame.bytes)
            .sum::<u64>();
        if start != HEADER_BYTES as u64 + frames_end {
            return Err(damage(start, "its frames do not end where its directory starts"));
        }
        let secrecy =
            if encryption == secrecy.check { secrecy.clone() } else { Secrecy::without_secret(encryption) };
        Ok(Self::laid_out(file, directory, secrecy, archive, cache))
    }

    pub(super) fn laid_out(
        file: File,
        directory: Directory,
        secrecy: Secrecy,
        archive: Option<Connect>,
        cache: Arc<FrameCache>,
    ) -> Arc<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let mut streams: [Vec<_>; 6] = Default::default();
        let mut in_cold = HEADER_BYTES as u64;
        let mut in_stub = HEADER_BYTES as u64;
        for &frame in &directory.frames {
            let offset = if archive.is_some() && frame.stream.is_in_stub() { in_stub } else { in_cold };
            streams[frame.stream as usize].push((offset, frame));
            in_stub += if frame.stream.is_in_stub() { frame.bytes } else { 0 };
            in_cold += if frame.stream == Stream::Ids { 0 } else { frame.bytes };
        }
        let evicted =
            archive.map(|connect| Evicted { connect, remote: Mutex::default(), successor: OnceLock::new() });
        let erasures = OnceLock::new();
        let number = OPENED.fetch_add(1, Relaxed);
        Arc::new(Self {
            file,
            directory,
            streams,
            secrecy,
            erasures,
            evicted,
            frames_end: in_cold,
            number,
            cache,
        })
    }

    /// Opens a cold file and reads its directory, with a cache that no log shares. It fails if the file is unreadable
    /// or damaged or, if `place` is given, has another log id, first index or encryption.
    pub fn open_alone(file: File, place: Option<(LogId, u64)>, secrecy: &Secrecy) -> Result<Arc<Self>> {
        Self::open(file, place, secrecy, None, Arc::default())
    }

    pub fn identity(&self) -> &Identity {
        &self.directory.identity
    }

    pub fn nodes(&self) -> Range<u64> {
        self.identity().nodes()
    }

    pub fn name(&self) -> SegmentName {
        self.identity().name()
    }

    /// Returns the object that the cold file is in an archive.
    pub fn object(&self) -> Object {
        self.identity().object()
    }

    pub fn outline(&self) -> &Outline {
        &self.directory.outline
    }

    pub fn is_locked(&self) -> bool {
        self.secrecy.is_locked()
    }

    pub fn is_evicted(&self) -> bool {
        self.evicted.is_some()
    }

    /// Returns the local file: the cold file, or the stub if the segment is evicted.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Returns the size of the hot file that the cold file replaced.
    pub fn hot_bytes(&self) -> u64 {
        self.directory.hot_bytes
    }

    /// Returns the size of the cold file, whether it is on the local disk or in the archive.
    pub fn cold_bytes(&self) -> u64 {
        self.frames_end + self.directory.without_ids().encode().len() as u64
    }

    /// Returns whether this stub has the same directory and heads as `cold`. It fails if a frame of heads cannot be
    /// read from either file.
    pub fn is_stub_of(&self, cold: &Self) -> Result<bool> {
        let mut is_same = self.directory.without_ids() == cold.directory;
        for frame in 0..self.streams[Stream::Heads as usize].len() as u64 {
            is_same = is_same && self.frame(Stream::Heads, frame)? == cold.frame(Stream::Heads, frame)?;
        }
        Ok(is_same)
    }

    /// Returns a report of damage to the file as a whole.
    pub fn damage(&self, cause: impl Into<String>) -> Damage {
        Damage::new(&self.file.path, 0, Affected::Among(self.nodes()), cause)
    }

    /// Returns the error for damage in the frame that holds byte `at` of a stream.
    pub(super) fn damage_at(&self, stream: Stream, at: u64, nodes: Range<u64>, cause: &str) -> Error {
        let (file, offset) = self.place_of(stream, at);
        Damage::new(&file, offset, Affected::Among(nodes), cause).into()
    }

    /// Returns the error for damage in a whole frame, which names the nodes that have bytes in it.
    fn frame_damage(&self, stream: Stream, number: u64, cause: &str) -> Error {
        let start = number * stream.frame_bytes();
        let (file, offset) = self.place_of(stream, start);
        Damage::new(
            &file,
            offset,
            self.directory.nodes_in(stream, start..start + stream.frame_bytes()),
            cause,
        )
        .into()
    }

    pub(super) fn place_of(&self, stream: Stream, at: u64) -> (Arc<Path>, u64) {
        let remote = self
            .evicted
            .as_ref()
            .filter(|_| !stream.is_in_stub())
            .and_then(|evicted| evicted.remote().clone());
        let file =
            remote.map_or(self.file.path.clone(), |remote| remote.path(&self.object().to_string()).into());
        (
            file,
            self.streams[stream as usize]
                .get((at / stream.frame_bytes()) as usize)
                .map_or(0, |&(offset, _)| offset),
        )
    }

    /// Returns a frame's stored, compressed bytes, after checking them against the directory's checksum.
    pub(super) fn packed(&self, stream: Stream, number: u64) -> Result<Bytes> {
        let damage = |cause| self.frame_damage(stream, number, cause);
        let frame = self.streams[stream as usize].get(number as usize);
        let &(offset, frame) = frame.ok_or_else(|| damage("a node lies beyond the frames"))?;
        let bytes = match &self.evicted {
            Some(evicted) if !stream.is_in_stub() => self.fetch(evicted, offset..offset + frame.bytes)?,
            _ => self.file.read(offset, frame.bytes as usize)?.into(),
        };
        if crc32fast::hash(&bytes) == frame.crc {
            Ok(bytes)
        } else {
            self.cache.forget_ranges();
            Err(damage("the checksum does not match"))
        }
    }

    fn fetch(&self, evicted: &Evicted, range: Range<u64>) -> Result<Bytes> {
        let name = self.object().to_string();
        let nodes = Affected::Among(self.nodes());
        let look_for = || {
            let remote = (evicted.connect)()?;
            let size = self.cold_bytes();
            match remote.size(&name)? {
                Some(found) if found == size => Ok(evicted.remote().insert(remote).clone()),
                Some(found) => {
                    let cause =
                        format!("the object has {found} bytes, and the one that was archived had {size}");
                    Err(remote.damage(&name, nodes.clone(), cause).into())
                }
                None => Err(remote.missing(&name, nodes.clone())),
            }
        };
        self.cache.range(self.number, range, self.frames_end, |range| {
            let seen = evicted.remote().clone();
            match seen.map(|remote| remote.read(&name, range.clone(), &nodes)) {
                // The archive may have been moved.
                None | Some(Err(Error::Damaged(_))) => look_for()?.read(&name, range, &nodes),
                Some(read) => read.inspect_err(|_| *evicted.remote() = None),
            }
        })
    }

    /// Returns a frame's contents, decrypted and decompressed.
    pub(super) fn frame(&self, stream: Stream, number: u64) -> Result<Bytes> {
        let count = self.directory.stream_bytes(stream).div_ceil(stream.frame_bytes());
        self.cache.frame((self.number, stream, number), count, |number| {
            let mut packed = self.packed(stream, number)?;
            let start = number * stream.frame_bytes();
            if let Some(cipher) = self.secrecy.cipher.as_ref().filter(|_| stream.is_secret()) {
                let damage = || self.frame_damage(stream, number, "a frame does not decrypt");
                packed = cipher.open(&[], &packed).ok_or_else(damage)?.into();
            }
            let length = (self.directory.stream_bytes(stream) - start).min(stream.frame_bytes()) as usize;
            let damage = || self.frame_damage(stream, number, "a frame does not decompress");
            decompress(&packed, length).map(Bytes::from).ok_or_else(damage)
        })
    }

    /// Appends a range of a stream's uncompressed bytes to `out`.
    pub(super) fn read(&self, stream: Stream, mut bytes: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        while !bytes.is_empty() {
            let frame = self.frame(stream, bytes.start / stream.frame_bytes())?;
            let rest = &frame[(bytes.start % stream.frame_bytes()) as usize..];
            let part = &rest[..rest.len().min((bytes.end - bytes.start) as usize)];
            out.extend_from_slice(part);
            bytes.start += part.len() as u64;
        }
        Ok(())
    }
}

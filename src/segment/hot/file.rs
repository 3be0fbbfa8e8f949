//! Reading the frames of a hot segment.

use std::{path::Path, sync::Arc};

use bytes::Bytes;

use super::framing::{self, FrameHeader, Next};
use crate::{
    disk::File,
    segment::{
        cipher::Secrecy,
        damage::{Affected, Damage},
        error::{Error, Result},
        fields::with_checksum,
        frame::{Depth, Frame, Sections},
        log_id::LogId,
        position::{HEADER_BYTES, Position},
    },
};

const MAGIC: &[u8; 12] = b"stepseal hot";
const VERSION: u32 = 1;
const SCAN_READ_BYTES: u64 = 256 << 10;
const LOOKUP_READ_BYTES: u64 = 8 << 10;
/// The size from which a scan reads only a frame's header, and leaves the rest to the thread that works on the frame.
const LARGE_FRAME_BYTES: u64 = 8 << 10;

#[derive(Clone)]
pub(crate) struct Hot {
    path: Arc<Path>,
    log: LogId,
    secrecy: Secrecy,
    backing: Backing,
    /// The segment's first index, taken from the file's name, if the file's header does not match that index and the
    /// log. `None` if the header is correct.
    bad_header: Option<u64>,
}

#[derive(Clone)]
enum Backing {
    Open(File),
    /// Bytes in memory, and their offset in the file.
    Memory(Bytes, u64),
}

impl Hot {
    pub fn header(log: LogId, first: u64) -> Vec<u8> {
        with_checksum(&[], [&MAGIC[..], &VERSION.to_le_bytes(), &log.0, &first.to_le_bytes()].concat())
    }

    /// Opens a hot segment. It fails only if the file cannot be read; [`Self::check_header`] reports a wrong header.
    pub fn open(file: File, log: LogId, secrecy: &Secrecy, first: u64) -> Result<Self> {
        let is_own = file.read(0, HEADER_BYTES as usize)? == Self::header(log, first);
        Ok(Self {
            path: file.path.clone(),
            log,
            secrecy: secrecy.clone(),
            backing: Backing::Open(file),
            bad_header: (!is_own).then_some(first),
        })
    }

    /// Checks the file's header, and fails if the header is damaged or belongs to another segment or log. Reading does
    /// not need this check, because each frame's checksum ties it to its log and offset.
    pub fn check_header(&self) -> Result<(), Damage> {
        let cause = "its header is damaged, or it belongs to another place or log";
        self.bad_header.map_or(Ok(()), |first| Err(Damage::new(&self.path, 0, Affected::From(first), cause)))
    }

    /// Returns every intact frame header in `bytes`, each with its offset in the file. `bytes` start at `offset`.
    pub(super) fn headers_in<'a>(
        &self,
        bytes: &'a [u8],
        offset: u64,
    ) -> impl Iterator<Item = (u64, FrameHeader)> + use<'a> {
        let log = self.log;
        memchr::memmem::find_iter(bytes, framing::MAGIC).filter_map(move |at| {
            Some((offset + at as u64, FrameHeader::decode(&bytes[at..], log, offset + at as u64)?))
        })
    }

    /// Wraps a commit that was just written at `offset`, so that it can be read without going back to the disk.
    pub fn just_written(path: Arc<Path>, log: LogId, secrecy: &Secrecy, offset: u64, commit: Bytes) -> Self {
        Self {
            path,
            log,
            secrecy: secrecy.clone(),
            backing: Backing::Memory(commit, offset),
            bad_header: None,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the size of the segment in bytes. It fails if the file's size cannot be read.
    pub fn size(&self) -> Result<u64> {
        Ok(match &self.backing {
            Backing::Open(file) => file.size()?,
            Backing::Memory(bytes, base) => base + bytes.len() as u64,
        })
    }

    /// Reads `length` bytes from `offset`, or fewer if the file ends first.
    pub(super) fn read(&self, offset: u64, length: u64) -> Result<Bytes> {
        Ok(match &self.backing {
            Backing::Open(file) => {
                // A damaged length must not be allocated.
                let length = if length > SCAN_READ_BYTES {
                    length.min(file.size()?.saturating_sub(offset))
                } else {
                    length
                };
                file.read(offset, length as usize)?.into()
            }
            Backing::Memory(bytes, base) => {
                let start = (offset - base).min(bytes.len() as u64);
                bytes.slice(start as usize..start.saturating_add(length).min(bytes.len() as u64) as usize)
            }
        })
    }

    /// Returns the frames from `from` up to `to` or, if `to` is `None`, up to the frame that closes the segment.
    pub fn frames(&self, from: Position, to: Option<Position>) -> Frames {
        let commit = (from.offset == HEADER_BYTES).then_some(HEADER_BYTES);
        let window = (0, Bytes::new());
        Frames {
            segment: self.clone(),
            at: from,
            to,
            commit,
            window,
            read_ahead: SCAN_READ_BYTES,
            ended: false,
        }
    }

    /// Returns the frame that holds node `index`. That frame must start at `near` or soon after. It fails if the frame
    /// cannot be read or found.
    pub(crate) fn frame_of(&self, index: u64, near: Position, depth: Depth) -> Result<Frame> {
        let mut frames = Frames { read_ahead: LOOKUP_READ_BYTES, ..self.frames(near, None) };
        loop {
            let header = match frames.header() {
                Err(damage @ Error::Damaged(_)) => {
                    // Small frames have no index entry of their own, so search past the damaged frame for the next one.
                    let following = self.read(frames.at.offset + 1, LOOKUP_READ_BYTES)?;
                    let mut headers = self.headers_in(&following, frames.at.offset + 1);
                    let next =
                        headers.next().filter(|(_, header)| (frames.at.size..=index).contains(&header.first));
                    let (offset, header) = next.ok_or(damage)?;
                    (frames.at, frames.commit) = (Position { offset, size: header.first, ..near }, None);
                    header
                }
                header => header?,
            };
            if header.next == Next::NewSegment {
                return Err(frames.damage("the segment ends too early").into());
            }
            if index < header.first + u64::from(header.count) {
                return frames.take_frame(header, depth);
            }
            frames.pass(&header);
        }
    }
}

/// A frame that a scan has reached, either read or still unread.
pub(crate) enum ScannedFrame {
    Read(Frame),
    Unread(UnreadFrame),
}

/// A frame of which only the header has been read.
pub(crate) struct UnreadFrame {
    segment: Hot,
    header: FrameHeader,
    pub start: Position,
    pub end: Position,
}

impl UnreadFrame {
    /// Reads the rest of the frame, without verifying its checksums. It fails if the read fails or the frame is too
    /// short.
    pub fn read(self) -> Result<Frame> {
        Frames { read_ahead: 0, ..self.segment.frames(self.start, None) }
            .take_frame(self.header, Depth::Whole)
    }
}

/// An iterator over a segment's frames, which checks that each frame follows the previous one. It ends after an error.
pub(crate) struct Frames {
    segment: Hot,
    pub at: Position,
    to: Option<Position>,
    /// Where the next frame's commit must start, once that is known.
    commit: Option<u64>,
    /// Bytes that were read ahead, and their offset.
    window: (u64, Bytes),
    read_ahead: u64,
    ended: bool,
}

impl Frames {
    fn read(&mut self, offset: u64, length: u64) -> Result<Bytes> {
        let covers =
            |(start, bytes): &(u64, Bytes)| *start <= offset && offset + length <= start + bytes.len() as u64;
        if !covers(&self.window) {
            let left = self.to.map_or(u64::MAX, |to| to.offset.saturating_sub(offset));
            self.window = (offset, self.segment.read(offset, length.max(self.read_ahead.min(left)))?);
        }
        if !covers(&self.window) {
            return Err(self.damage("the file is cut short").into());
        }
        let start = (offset - self.window.0) as usize;
        Ok(self.window.1.slice(start..start + length as usize))
    }

    fn header(&mut self) -> Result<FrameHeader> {
        let bytes = self.read(self.at.offset, framing::HEADER_BYTES as u64)?;
        let header = FrameHeader::decode(&bytes, self.segment.log, self.at.offset);
        let header = header.ok_or_else(|| self.damage("a frame's header is damaged"))?;
        let in_commit = self.commit.map_or(header.synced <= self.at.offset, |commit| header.synced == commit);
        if header.first != self.at.size || !in_commit {
            return Err(self.damage("a frame is out of order").into());
        }
        Ok(header)
    }

    fn take_frame(&mut self, header: FrameHeader, depth: Depth) -> Result<Frame> {
        let bodies = if depth == Depth::Whole { header.bodies_bytes.into() } else { 0 };
        let sections =
            self.read(self.at.offset + framing::HEADER_BYTES as u64, u64::from(header.heads_bytes) + bodies)?;
        let start = self.at;
        let heads_end = header.heads_bytes as usize;
        let ids_end = 32 * header.count as usize;
        if ids_end > heads_end {
            return Err(self.damage("a frame is too short for its nodes").into());
        }
        self.pass(&header);
        Ok(Frame {
            file: self.segment.path.clone(),
            offset: start.offset,
            start,
            end: self.at,
            sections: Sections { bytes: sections, ids_end, heads_end },
            checksums: Some([header.heads_crc, header.bodies_crc]),
            secrecy: self.segment.secrecy.clone(),
            opened: Default::default(),
            carried: None,
        })
    }

    fn pass(&mut self, header: &FrameHeader) {
        self.at.offset += header.frame_bytes();
        self.at.size += u64::from(header.count);
        self.commit = Some(if header.next == Next::SameCommit { header.synced } else { self.at.offset });
    }

    pub(super) fn is_between_commits(&self) -> bool {
        self.commit.is_none_or(|commit| commit == self.at.offset)
    }

    /// Returns the next frame, or `None` at the end. A large frame that has not been read ahead is left unread.
    pub(crate) fn next_unless_large(&mut self) -> Result<Option<ScannedFrame>> {
        let Some(header) = self.next_header()? else { return Ok(None) };
        let end = self.at.offset + header.frame_bytes();
        let is_large = header.frame_bytes() >= LARGE_FRAME_BYTES;
        self.read_ahead = if is_large { 0 } else { SCAN_READ_BYTES };
        if !is_large || end <= self.window.0 + self.window.1.len() as u64 {
            return self.take_frame(header, Depth::Whole).map(ScannedFrame::Read).map(Some);
        }
        let segment = self.segment.clone();
        let start = self.at;
        self.pass(&header);
        Ok(Some(ScannedFrame::Unread(UnreadFrame { segment, header, start, end: self.at })))
    }

    /// Returns the header of the next frame, or `None` if the frames end here as they should.
    fn next_header(&mut self) -> Result<Option<FrameHeader>> {
        let between_commits = self.is_between_commits();
        let ends_well = match self.to {
            Some(to) if self.at.offset >= to.offset => self.at == to && between_commits,
            _ => match self.header()? {
                header if header.next != Next::NewSegment => return Ok(Some(header)),
                _ => self.to.is_none() && between_commits && self.at.size > self.at.segment,
            },
        };
        if ends_well { Ok(None) } else { Err(self.damage("the frames do not end where they should").into()) }
    }

    /// Checks the end of the file, once the closing frame has been reached. It fails if any bytes follow that frame, or
    /// if the file's size cannot be read.
    pub fn check_end_of_file(&self) -> Result<()> {
        if self.segment.size()? == self.at.offset + framing::HEADER_BYTES as u64 {
            return Ok(());
        }
        Err(Damage::new(&self.segment.path, self.at.offset, Affected::None, "bytes follow the segment's end")
            .into())
    }

    fn damage(&self, cause: &str) -> Damage {
        let here = || Damage::new(&self.segment.path, self.at.offset, Affected::From(self.at.size), cause);
        self.segment.check_header().err().unwrap_or_else(here)
    }
}

impl Iterator for Frames {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        let header = if self.ended { None } else { self.next_header().transpose() };
        let frame = header.map(|header| self.take_frame(header?, Depth::Whole));
        self.ended = !matches!(frame, Some(Ok(_)));
        frame
    }
}

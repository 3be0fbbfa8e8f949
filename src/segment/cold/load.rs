//! From a cold file's streams back to frames of nodes.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    directory::{Boundary, Stream},
    file::Cold,
    limits::BODY_FRAME_BYTES,
    pieces::{Pieces, Stretch, max_frames, max_steps},
};
use crate::{
    node::Remains,
    segment::{
        body::spell_covers,
        cipher::Secrecy,
        damage::Affected,
        error::{Error, Result},
        fields::take_varint,
        frame::{Depth, Frame, Sections},
        head::Head,
        position::Position,
    },
};

impl Cold {
    /// Returns the start and the end of the block that holds node `index`.
    fn boundaries(&self, index: u64) -> [Boundary; 2] {
        let all = &self.directory.boundaries;
        let next = all.partition_point(|boundary| self.identity().first + boundary.nodes <= index);
        [all[next - 1], all[next]]
    }

    /// Returns the range of nodes in the block that holds node `index`.
    pub fn block_of(&self, index: u64) -> Range<u64> {
        let [start, end] = self.boundaries(index).map(|boundary| self.identity().first + boundary.nodes);
        start..end
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Range<u64>> + Send {
        let first = self.identity().first;
        self.directory
            .boundaries
            .array_windows()
            .map(move |[start, end]| first + start.nodes..first + end.nodes)
    }

    /// Returns the expanded size in bytes of the block that holds node `index`.
    pub fn block_bytes(&self, index: u64) -> u64 {
        let [start, end] = self.boundaries(index);
        (end.heads - start.heads) + (end.expanded - start.expanded)
    }

    /// Loads a frame that holds node `index`. No other node's body is expanded, since that could need other frames. It
    /// fails if the data cannot be read or is damaged.
    pub fn frame_of(&self, index: u64, depth: Depth) -> Result<Frame> {
        self.load(if depth == Depth::Heads { self.block_of(index) } else { index..index + 1 }, depth)
    }

    /// Loads `nodes`, which must be some or all of one block. It fails if the data cannot be read or is damaged.
    pub fn load(&self, nodes: Range<u64>, depth: Depth) -> Result<Frame> {
        self.load_with(nodes, depth, &self.secrecy)
    }

    /// Extends damage that was found in this file to the last node that it costs. A node may repeat the bytes of any
    /// earlier one, so this reads the file backwards until a block fails.
    pub fn to_full_extent(&self, error: Error) -> Error {
        let Error::Damaged(damage) = &error else { return error };
        let Affected::Among(known) = &damage.nodes else { return error };
        let later = self.blocks().rev().take_while(|block| block.start >= known.end);
        let mut failed =
            later.filter(|block| matches!(self.load(block.clone(), Depth::Whole), Err(Error::Damaged(_))));
        match failed.next() {
            Some(last) => error.clone().reaching(last.end - 1),
            None => error.clone(),
        }
    }

    /// Loads `nodes` as a reader without the secret sees them, with nonces and commitments in place of payloads.
    /// Returns `None` if the file is not encrypted or was opened without the secret. It fails if the data cannot be
    /// read or is damaged.
    pub fn covers(&self, nodes: Range<u64>) -> Result<Option<Frame>> {
        let locked = Secrecy::without_secret(self.secrecy.check);
        self.secrecy.cipher.as_ref().map(|_| self.load_with(nodes, Depth::Whole, &locked)).transpose()
    }

    fn load_with(&self, nodes: Range<u64>, depth: Depth, secrecy: &Secrecy) -> Result<Frame> {
        let [start, end] = self.boundaries(nodes.start);
        let first = self.identity().first;
        let mut bytes = Vec::new();
        if self.is_evicted() && depth > Depth::Heads {
            self.read(Stream::Ids, 32 * (nodes.start - first)..32 * (nodes.end - first), &mut bytes)?;
        }
        let ids_end = bytes.len();
        self.read(Stream::Heads, start.heads..end.heads, &mut bytes)?;
        if nodes != self.block_of(nodes.start) {
            let wanted = heads_of(&bytes[ids_end..], first + start.nodes, &nodes).ok_or_else(|| {
                self.damage_at(Stream::Heads, start.heads, nodes.clone(), "a record is malformed")
            })?;
            bytes.truncate(ids_end + wanted.end);
            bytes.drain(ids_end..ids_end + wanted.start);
        }
        let heads_end = bytes.len();
        let mut carried = None;
        let (file, offset) = if depth == Depth::Whole || depth == Depth::Ids && !self.is_evicted() {
            self.on_newest(&mut |cold| {
                bytes.truncate(heads_end);
                cold.by_block(&nodes).try_for_each(|some| cold.read_bodies(some, secrecy, &mut bytes))?;
                carried = Some(cold.erasures()?.clone());
                Ok(cold.place_of(Stream::Bodies, cold.boundaries(nodes.start)[0].bodies))
            })?
        } else {
            self.place_of(Stream::Heads, start.heads)
        };
        let [start, end] =
            [nodes.start, nodes.end].map(|size| Position { size, ..Position::start_of(first) });
        let sections = Sections { bytes: bytes.into(), ids_end, heads_end };
        Ok(Frame {
            file,
            offset,
            start,
            end,
            sections,
            checksums: None,
            secrecy: secrecy.clone(),
            opened: Default::default(),
            carried,
        })
    }

    /// Splits `nodes` at this file's block boundaries, which may move when an erasure rewrites the file.
    pub(super) fn by_block(&self, nodes: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let from = |start: u64| (start < nodes.end).then(|| start..nodes.end.min(self.block_of(start).end));
        std::iter::successors(from(nodes.start), move |last| from(last.end))
    }

    pub(super) fn read_bodies(&self, nodes: Range<u64>, secrecy: &Secrecy, out: &mut Vec<u8>) -> Result<()> {
        let (stream, each) = if secrecy.is_locked() {
            (Stream::Covers, Remains::COVER_BYTES as u64)
        } else {
            (Stream::Seeds, 16)
        };
        let [start, end] = [nodes.start, nodes.end].map(|index| each * (index - self.identity().first));
        let mut fixed = Vec::new();
        self.read(stream, start..end, &mut fixed)?;
        if stream == Stream::Seeds {
            return self.expand_bodies(nodes, fixed.as_chunks().0, out);
        }
        out.extend(
            spell_covers(&fixed)
                .ok_or_else(|| self.damage_at(stream, start, nodes, "a cover is malformed"))?,
        );
        Ok(())
    }

    /// Returns the stored payloads of some or all of one block, concatenated, without reading any other stream. It
    /// fails if the bodies cannot be read or are damaged.
    pub fn tails<'a>(&self, nodes: Range<u64>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        self.on_newest(&mut |cold| {
            buffer.clear();
            cold.by_block(&nodes).try_for_each(|some| cold.expand_bodies(some, &[], buffer))
        })?;
        Ok(buffer)
    }

    fn expand_bodies(&self, nodes: Range<u64>, seeds: &[[u8; 16]], out: &mut Vec<u8>) -> Result<()> {
        let [start, end] = self.boundaries(nodes.start);
        let first = self.identity().first;
        let mut at = start.bodies;
        let mut left = end.expanded - start.expanded;
        if nodes == self.block_of(nodes.start) {
            out.reserve(size_of_val(seeds) + left as usize);
        }

        let mut cursor = Cursor::new(self, out, at);
        for index in first + start.nodes..nodes.end {
            cursor.begin(index);
            let length = cursor.varint(&mut at)?;
            left =
                left.checked_sub(length).ok_or_else(|| cursor.refuse("a node is longer than its block"))?;
            at = match index.checked_sub(nodes.start) {
                None => cursor.pass(at, length)?,
                Some(n) => {
                    cursor.out.extend(seeds.get(n as usize).into_iter().flatten());
                    cursor.frames_left = max_frames(length);
                    cursor.expand(Stretch { at, skip: 0, length }, max_steps(length), true)?
                }
            };
        }
        if nodes.end == first + end.nodes && (at, left) != (end.bodies, 0) {
            return Err(cursor.refuse("a block does not end where the directory says"));
        }
        Ok(())
    }
}

/// Returns the byte range of the heads of `nodes` within the heads of a block that starts with node `first`.
fn heads_of(heads: &[u8], first: u64, nodes: &Range<u64>) -> Option<Range<usize>> {
    let mut rest = heads;
    let mut pass = |mut nodes: Range<u64>| {
        nodes.try_for_each(|index| Head::decode(index, &mut rest).map(drop))?;
        Some(heads.len() - rest.len())
    };
    Some(pass(first..nodes.start)?..pass(nodes.clone())?)
}

/// A reader of a cold file's stream of bodies, which limits the number of frames that one node may need.
struct Cursor<'a> {
    cold: &'a Cold,
    out: &'a mut Vec<u8>,
    /// The offset in the stream at which the block starts.
    block: u64,
    /// The index of the current node.
    index: u64,
    /// The offset at which the stream ends.
    end: u64,
    /// The frames that the block has needed so far. `places` maps a frame's number to its index here.
    frames: Vec<Held>,
    places: HashMap<u64, usize>,
    /// The current frame's index in `frames`. `window` is the range of the stream that this frame holds.
    place: usize,
    window: Range<u64>,
    /// The number of further frames that the current node may use.
    frames_left: usize,
    stack: Vec<Stretch>,
}

struct Held {
    bytes: Bytes,
    last_used_by: Option<u64>,
}

impl<'a> Cursor<'a> {
    fn new(cold: &'a Cold, out: &'a mut Vec<u8>, block: u64) -> Self {
        let (frames, places, stack) = Default::default();
        let end = cold.directory.stream_bytes(Stream::Bodies);
        Self {
            cold,
            out,
            block,
            end,
            index: 0,
            frames,
            places,
            place: 0,
            window: 0..0,
            frames_left: 0,
            stack,
        }
    }

    fn begin(&mut self, index: u64) {
        (self.index, self.frames_left) = (index, max_frames(u64::MAX));
        if self.frames.len() > self.frames_left {
            (self.frames, self.places, self.window) = Default::default();
        }
    }

    /// Returns the stream's bytes from `at` to the end of that frame, which is at least one byte.
    #[inline(always)]
    fn rest(&mut self, at: u64) -> Result<&[u8]> {
        if !self.window.contains(&at) {
            self.turn_to(at)?;
        }
        Ok(&self.frames[self.place].bytes[(at - self.window.start) as usize..])
    }

    fn turn_to(&mut self, at: u64) -> Result<()> {
        if at >= self.end() {
            return Err(self.refuse("a node lies beyond the frames"));
        }
        let number = at / BODY_FRAME_BYTES;
        self.place = match self.places.get(&number) {
            Some(&place) => place,
            None => {
                let bytes =
                    self.cold.frame(Stream::Bodies, number).map_err(|error| error.reaching(self.index))?;
                self.frames.push(Held { bytes, last_used_by: None });
                *self.places.entry(number).or_insert(self.frames.len() - 1)
            }
        };
        let frame = &mut self.frames[self.place];
        let start = number * BODY_FRAME_BYTES;
        self.window = start..start + frame.bytes.len() as u64;
        if frame.last_used_by.replace(self.index) != Some(self.index) {
            self.frames_left =
                self.frames_left.checked_sub(1).ok_or_else(|| self.refuse("a node is in too many frames"))?;
        }
        Ok(())
    }
}

impl Pieces for Cursor<'_> {
    type Error = Error;

    #[inline]
    fn end(&self) -> u64 {
        self.end
    }

    #[inline]
    fn varint(&mut self, at: &mut u64) -> Result<u64> {
        let rest = self.rest(*at)?;
        let mut after = rest;
        if let Some(number) = take_varint(&mut after) {
            *at += (rest.len() - after.len()) as u64;
            return Ok(number);
        }
        // The varint may straddle two frames.
        let mut bytes = [0; 9];
        for slot in &mut bytes {
            *slot = self.rest(*at)?[0];
            *at += 1;
            if *slot < 0x80 {
                break;
            }
        }
        take_varint(&mut &bytes[..]).ok_or_else(|| self.refuse("a number is malformed"))
    }

    #[inline]
    fn output(&mut self, mut bytes: Range<u64>) -> Result<()> {
        while !bytes.is_empty() {
            let length = self.rest(bytes.start)?.len().min((bytes.end - bytes.start) as usize);
            let rest = &self.frames[self.place].bytes[(bytes.start - self.window.start) as usize..];
            self.out.extend_from_slice(&rest[..length]);
            bytes.start += length as u64;
        }
        Ok(())
    }

    fn stack(&mut self) -> &mut Vec<Stretch> {
        &mut self.stack
    }

    fn refuse(&self, cause: &'static str) -> Error {
        self.cold.damage_at(Stream::Bodies, self.block, self.index..self.index + 1, cause)
    }
}

//! Finding the bytes that a segment's payloads repeat, so that each is stored once.
//!
//! Anchors are picked by content, so a repeat is found wherever it sits: a value at any depth, the
//! front of a list that grew, or a stretch inside a longer string. A match then grows both ways from its anchor.

use std::{hint::black_box, mem, ops::Range};

use bytes::Bytes;
use foldhash::HashSet;

use super::{
    anchors,
    limits::BODY_FRAME_BYTES,
    pieces::{Pieces, Stretch, put_copy, put_literal},
};
use crate::segment::fields::{put_varint, take_varint};

/// The shortest repeat that is stored as a copy. A shorter repeat is left to zstd.
const SHORTEST: usize = 2 * anchors::BLOCK;
/// The number of bytes of a body whose anchors are looked up together, so that the waits for memory overlap.
const BYTES_AT_ONCE: usize = 32 * anchors::BLOCK;
/// The body size in bytes from which later repeats refer to the body itself, and not just to where its parts were first
/// stored.
const LARGE: usize = 2048;
/// The size of the deduplicator's state at which it starts afresh. That bounds the memory of writer and readers alike.
const WINDOW_BYTES: usize = 96 << 20;
const MAX_ANCHORS: u64 = 1 << 21;

/// The position of a byte in one of the node bodies that the deduplicator remembers.
#[derive(Clone, Copy, Default)]
struct Place {
    body: u32,
    offset: u32,
}

/// The latest anchor that had a given fingerprint. An unused entry has offset 0.
#[derive(Clone, Copy, Default)]
struct Anchor {
    check: u32,
    place: Place,
}

/// An anchor of the newest body, and the entry of the table that it replaced.
#[derive(Clone, Copy)]
struct Sighting {
    slot: usize,
    offset: usize,
    check: u32,
    earlier: Anchor,
}

struct Body {
    bytes: Bytes,
    first_piece: usize,
}

#[derive(Clone, Copy)]
struct Placed {
    /// The offset in the body at which the piece's bytes end.
    end: u32,
    /// The offset in the window at which the piece starts.
    at: u32,
    /// The position that the piece copies from, or `None` for a literal.
    source: Option<Place>,
}

/// A range of the newest body whose bytes also occur at `source`.
struct Repeat {
    source: Place,
    bytes: Range<usize>,
}

pub(super) struct Deduplicator {
    /// The deduplicated output so far (literals and copies), from stream offset `base` on.
    window: Vec<u8>,
    base: u64,
    bodies: Vec<Body>,
    pieces: Vec<Placed>,
    anchors: Vec<Anchor>,
    /// A buffer for the anchors in one stretch of the newest body.
    sightings: Vec<Sighting>,
    /// Buffers for a [`Trial`].
    frames: Vec<u64>,
    stack: Vec<Stretch>,
    /// The numbers of the frames that a reader needs in order to expand the newest body's copies.
    borrowed: HashSet<u64>,
}

impl Deduplicator {
    /// Creates a deduplicator that is sized for about `bytes` of payloads.
    pub fn new(bytes: u64) -> Self {
        let anchors = (bytes / SHORTEST as u64).next_power_of_two().clamp(1024, MAX_ANCHORS);
        Self {
            window: Vec::with_capacity(WINDOW_BYTES.min(bytes as usize)),
            base: 0,
            bodies: Vec::new(),
            pieces: Vec::new(),
            anchors: vec![Anchor::default(); anchors as usize],
            sightings: Vec::new(),
            frames: Vec::new(),
            stack: Vec::new(),
            borrowed: HashSet::default(),
        }
    }

    /// Deduplicates `body`, which must be a slice of `owner`, by encoding it as literals and copies of earlier bytes.
    /// Returns the bytes that this adds to the stream.
    pub fn add(&mut self, owner: &Bytes, body: &[u8]) -> &[u8] {
        if self.window.len() + size_of_val(&self.bodies[..]) + size_of_val(&self.pieces[..]) >= WINDOW_BYTES {
            self.base += self.window.len() as u64;
            self.window.clear();
            self.bodies.clear();
            self.pieces.clear();
            self.anchors.fill(Anchor::default());
        }
        let start = self.window.len();
        put_varint(&mut self.window, body.len() as u64);
        if body.len() < SHORTEST {
            put_literal(&mut self.window, body);
        } else {
            self.bodies.push(Body { bytes: owner.slice_ref(body), first_piece: self.pieces.len() });
            self.borrowed.clear();
            self.spell(body);
        }
        &self.window[start..]
    }

    fn spell(&mut self, bytes: &[u8]) {
        let body = self.bodies.len() as u32 - 1;
        let mut sightings = mem::take(&mut self.sightings);
        // Nothing before `settled` is looked at twice, so the work is linear.
        let mut settled = 0;
        // The end of the last copy, if later repeats are to refer to its source and not to this body.
        let mut unlisted = 0;
        for start in (0..bytes.len()).step_by(BYTES_AT_ONCE) {
            self.enter_anchors(bytes, start..start + BYTES_AT_ONCE, &mut sightings);
            for &Sighting { slot, offset, check, earlier } in &sightings {
                if offset > settled
                    && earlier.check == check
                    && let Some(repeat) = self.grow(bytes, earlier.place, settled, offset)
                {
                    if repeat.source.body == body {
                        // The source may be among the bytes that are still waiting.
                        self.put_literal_to(bytes, repeat.bytes.start);
                    }
                    let repeat = self.deepen(repeat);
                    settled = repeat.bytes.end;
                    if self.put_copy(bytes, repeat) && bytes.len() < LARGE {
                        unlisted = settled.max(offset);
                    }
                }
                if offset <= unlisted {
                    self.anchors[slot] = earlier;
                }
            }
        }
        self.sightings = sightings;
        self.put_literal_to(bytes, bytes.len());
    }

    /// Enters the newest body's anchors among `places` in the table, and fills `sightings` with what they replace.
    fn enter_anchors(&mut self, bytes: &[u8], places: Range<usize>, sightings: &mut Vec<Sighting>) {
        let body = self.bodies.len() as u32 - 1;
        let mask = self.anchors.len() - 1;
        sightings.clear();
        anchors::each(bytes, places, |offset| {
            let fingerprint = anchors::fingerprint(bytes, offset);
            let (slot, check) = (fingerprint as usize & mask, (fingerprint >> 32) as u32);
            let own = Anchor { check, place: Place { body, offset: offset as u32 } };
            sightings.push(Sighting { slot, offset, check, earlier: own });
        });
        for sighting in sightings.iter_mut() {
            mem::swap(&mut sighting.earlier, &mut self.anchors[sighting.slot]);
        }
        // Reading the likely sources now brings them into the cache together. Comparing would wait for each in turn.
        for Sighting { earlier, .. } in sightings.iter().filter(|seen| seen.check == seen.earlier.check) {
            let source = &self.bodies[earlier.place.body as usize];
            let stored = self.pieces.get(source.first_piece).map(|piece| self.window[piece.at as usize]);
            black_box((source.bytes[earlier.place.offset as usize], stored));
        }
    }

    /// Extends a match between `offset` and `earlier` in both directions, but not back past `floor`. Returns `None` if
    /// the repeat is too short.
    fn grow(&self, bytes: &[u8], earlier: Place, floor: usize, offset: usize) -> Option<Repeat> {
        let (before, after) = self.bodies[earlier.body as usize].bytes.split_at(earlier.offset as usize);
        // A copy must not overlap its source.
        let is_own = earlier.body as usize == self.bodies.len() - 1;
        let room = if is_own { offset - before.len() } else { usize::MAX };
        if room < SHORTEST {
            return None;
        }
        let back = common_suffix(&bytes[floor..offset], &before[before.len().saturating_sub(room)..]);
        let ahead = common_prefix(&bytes[offset..], &after[..after.len().min(room - back)]);
        let source = Place { offset: earlier.offset - back as u32, ..earlier };
        (back + ahead >= SHORTEST).then_some(Repeat { source, bytes: offset - back..offset + ahead })
    }

    /// Redirects a repeat to the original bytes, for as long as its source is itself almost wholly one copy. Otherwise
    /// a value that every node repeats would be a chain of copies through all those nodes.
    fn deepen(&self, mut repeat: Repeat) -> Repeat {
        let found = repeat.bytes.len();
        for _ in 0..found / 16 {
            let source = repeat.source.offset as usize..repeat.source.offset as usize + repeat.bytes.len();
            let middle = Place { offset: source.start.midpoint(source.end) as u32, ..repeat.source };
            let (start, piece) = self.piece_at(middle);
            let part = source.start.max(start)..source.end.min(piece.end as usize);
            let is_most = part.len() >= SHORTEST && found - part.len() < SHORTEST;
            let Some(deeper) = piece.source.filter(|_| is_most) else { break };
            let ours = repeat.bytes.start + (part.start - source.start);
            let source = Place { offset: deeper.offset + (part.start - start) as u32, ..deeper };
            repeat = Repeat { source, bytes: ours..ours + part.len() };
        }
        repeat
    }

    /// Finds the literal or copy that encodes the byte at `place`. Returns the offset in the body at which that piece
    /// starts, and the piece.
    fn piece_at(&self, place: Place) -> (usize, Placed) {
        let first_piece = |body: u32| self.bodies.get(body as usize).map(|body| body.first_piece);
        let [start, end] =
            [place.body, place.body + 1].map(|body| first_piece(body).unwrap_or(self.pieces.len()));
        let pieces = &self.pieces[start..end];
        let n = pieces.partition_point(|piece| piece.end <= place.offset);
        (pieces[..n].last().map_or(0, |before| before.end as usize), pieces[n])
    }

    /// Encodes a repeat as a copy and returns true, or returns false if reading the body would then visit too many
    /// pieces or frames.
    ///
    /// The allowances grow with the body, and stay within `max_steps` and `max_frames`. Bytes that are refused are
    /// stored again in one place, and later copies of them are cheap.
    fn put_copy(&mut self, bytes: &[u8], repeat: Repeat) -> bool {
        let (start, piece) = self.piece_at(repeat.source);
        let skip = u64::from(repeat.source.offset) - start as u64;
        let length = repeat.bytes.len() as u64;
        let copy = Stretch { at: self.base + u64::from(piece.at), skip, length };

        let frames = &mut self.frames;
        frames.clear();
        let mut trial = Trial { window: &self.window, base: self.base, frames, stack: &mut self.stack };
        if trial.expand(copy, length / 16, false).is_err() {
            return false;
        }
        frames.sort_unstable();
        frames.dedup();
        frames.retain(|frame| !self.borrowed.contains(frame));
        if self.borrowed.len() + frames.len() > 4 + repeat.bytes.end / 2048 {
            return false;
        }
        self.borrowed.extend(&*frames);

        self.put_literal_to(bytes, repeat.bytes.start);
        self.begin_piece(repeat.bytes.end, Some(repeat.source));
        put_copy(&mut self.window, copy);
        true
    }

    /// Encodes the newest body's pending bytes, up to `end`, as a literal.
    fn put_literal_to(&mut self, bytes: &[u8], end: usize) {
        let own = self.bodies.last().and_then(|body| self.pieces[body.first_piece..].last());
        if let waiting @ [_, ..] = &bytes[own.map_or(0, |last| last.end as usize)..end] {
            self.begin_piece(end, None);
            put_literal(&mut self.window, waiting);
        }
    }

    fn begin_piece(&mut self, end: usize, source: Option<Place>) {
        self.pieces.push(Placed { end: end as u32, at: self.window.len() as u32, source });
    }
}

#[inline]
fn common_suffix(ours: &[u8], theirs: &[u8]) -> usize {
    let words = ours.as_rchunks::<16>().1.iter().rev().zip(theirs.as_rchunks().1.iter().rev());
    let whole = 16 * words.take_while(|(ours, theirs)| ours == theirs).count();
    let rest = ours.iter().rev().skip(whole).zip(theirs.iter().rev().skip(whole));
    whole + rest.take_while(|(ours, theirs)| ours == theirs).count()
}

#[inline]
fn common_prefix(ours: &[u8], theirs: &[u8]) -> usize {
    let words = ours.as_chunks::<16>().0.iter().zip(theirs.as_chunks().0);
    let whole = 16 * words.take_while(|(ours, theirs)| ours == theirs).count();
    whole + ours[whole..].iter().zip(&theirs[whole..]).take_while(|(ours, theirs)| ours == theirs).count()
}

/// A dry run of expanding a copy, which only records the frames that a reader would need.
struct Trial<'a> {
    window: &'a [u8],
    base: u64,
    frames: &'a mut Vec<u64>,
    stack: &'a mut Vec<Stretch>,
}

impl Pieces for Trial<'_> {
    type Error = ();

    fn end(&self) -> u64 {
        self.base + self.window.len() as u64
    }

    fn varint(&mut self, at: &mut u64) -> Result<u64, ()> {
        let mut rest = &self.window[(*at - self.base) as usize..];
        let number = take_varint(&mut rest).ok_or(())?;
        let end = self.base + (self.window.len() - rest.len()) as u64;
        self.output(mem::replace(at, end)..end).map(|()| number)
    }

    fn output(&mut self, bytes: Range<u64>) -> Result<(), ()> {
        for frame in bytes.start / BODY_FRAME_BYTES..bytes.end.div_ceil(BODY_FRAME_BYTES) {
            if self.frames.last() != Some(&frame) {
                self.frames.push(frame);
            }
        }
        Ok(())
    }

    fn stack(&mut self) -> &mut Vec<Stretch> {
        self.stack
    }

    fn refuse(&self, _: &'static str) {}
}

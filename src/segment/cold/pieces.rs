//! How a cold file encodes a node's payloads: as pieces, each of which is literal bytes or a copy of earlier pieces.
//!
//! A copy may cover other copies. That is what keeps a conversation linear: each call's context is one copy of
//! the context before it, and the new messages.

use std::{mem, ops::Range};

use crate::segment::fields::put_varint;

/// Returns the maximum number of pieces (literals and copies) that may be visited to expand `length` bytes. A file that
/// needs more is refused.
pub(super) fn max_steps(length: u64) -> u64 {
    4 + length / 8
}

/// Returns the maximum number of frames that may be read to expand `length` bytes.
pub(super) fn max_frames(length: u64) -> usize {
    (6 + length / 1024).min(512) as usize
}

pub(super) fn put_literal(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, 2 * bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(super) fn put_copy(out: &mut Vec<u8>, copy: Stretch) {
    for number in [2 * copy.length + 1, copy.at, copy.skip] {
        put_varint(out, number);
    }
}

/// A range of the original bytes in a deduplicated stream: expand the pieces from offset `at` on, skip `skip` bytes,
/// and take `length` bytes.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub at: u64,
    pub skip: u64,
    pub length: u64,
}

enum Piece {
    Literal(Range<u64>),
    Copy(Stretch),
}

/// A deduplicated stream of pieces, each of which is literal bytes or a copy of earlier pieces. The writer walks its
/// stream just as the reader will, so the two count the same cost.
pub(super) trait Pieces {
    type Error;

    /// Returns the offset at which the stream ends.
    fn end(&self) -> u64;

    /// Reads the varint at `at`, and moves past it.
    fn varint(&mut self, at: &mut u64) -> Result<u64, Self::Error>;

    /// Emits this range of the stream as the next expanded bytes.
    fn output(&mut self, bytes: Range<u64>) -> Result<(), Self::Error>;

    /// Returns the scratch stack of the ranges whose expansion is suspended while a nested copy is expanded.
    fn stack(&mut self) -> &mut Vec<Stretch>;

    fn refuse(&self, cause: &'static str) -> Self::Error;

    /// Outputs the original bytes that `rest` describes, following copies, and returns the offset at which its last
    /// piece ends. It fails if that takes more than `steps` visits to a piece or, if `is_whole` is true, if the last
    /// piece has bytes left over.
    #[inline]
    fn expand(&mut self, mut rest: Stretch, steps: u64, is_whole: bool) -> Result<u64, Self::Error> {
        let mut steps = 0..steps;
        self.stack().clear();
        loop {
            while rest.length == 0 {
                let Some(resumed) = self.stack().pop() else { return Ok(rest.at) };
                rest = resumed;
            }
            steps.next().ok_or_else(|| self.refuse("a node is in too many pieces"))?;
            let piece = next_piece(self, &mut rest.at)?;
            if rest.skip >= piece.length() {
                rest.skip -= piece.length();
                continue;
            }
            let skip = mem::take(&mut rest.skip);
            let length = rest.length.min(piece.length() - skip);
            if self.stack().is_empty() && skip + length < piece.length() && is_whole {
                return Err(self.refuse("a node's last piece spells more than the node"));
            }
            rest.length -= length;
            match piece {
                Piece::Literal(bytes) => self.output(bytes.start + skip..bytes.start + skip + length)?,
                Piece::Copy(copy) => {
                    let inner = Stretch { at: copy.at, skip: copy.skip.saturating_add(skip), length };
                    self.stack().push(mem::replace(&mut rest, inner));
                }
            }
        }
    }

    /// Skips the pieces that encode `length` bytes from `at`, and returns the offset after them. No copy is followed.
    #[inline]
    fn pass(&mut self, mut at: u64, mut length: u64) -> Result<u64, Self::Error> {
        while length > 0 {
            length = length.saturating_sub(next_piece(self, &mut at)?.length());
        }
        Ok(at)
    }
}

impl Piece {
    fn length(&self) -> u64 {
        match self {
            Self::Literal(bytes) => bytes.end - bytes.start,
            Self::Copy(copy) => copy.length,
        }
    }
}

#[inline]
fn next_piece<P: Pieces + ?Sized>(pieces: &mut P, at: &mut u64) -> Result<Piece, P::Error> {
    let start = *at;
    let tag = pieces.varint(at)?;
    let length = tag / 2;
    let piece = match tag % 2 {
        0 => Piece::Literal(mem::replace(at, *at + length)..*at),
        _ => Piece::Copy(Stretch { at: pieces.varint(at)?, skip: pieces.varint(at)?, length }),
    };
    if length == 0 || *at > pieces.end() || matches!(piece, Piece::Copy(copy) if copy.at >= start) {
        return Err(pieces.refuse("a piece is empty or cut short, or copies what comes after it"));
    }
    Ok(piece)
}

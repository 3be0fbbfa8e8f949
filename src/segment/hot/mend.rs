//! Putting one hot segment together from two copies, which have their frames at the same offsets.

use std::ops::Range;

use super::{
    file::Hot,
    framing::{FrameHeader, HEADER_BYTES, Next, encode_closing},
};
use crate::segment::{log_id::LogId, position::Position};

/// How far a hot segment is known to be signed and synced, and so how much of it a repair must restore.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    /// The end of the segment's last epoch, or the segment's start if no epoch ends in it.
    pub signed: Position,
    /// The offset up to which the segment was synced.
    pub durable: u64,
    /// Whether the segment was closed at `signed`.
    pub is_closed: bool,
}

/// Which of two copies of a segment a repair takes a frame from, if the frame is intact in both.
#[derive(Clone, Copy)]
pub(crate) enum Trust {
    Ours,
    Theirs,
}

/// Rebuilds a segment, taking each frame from a copy in which that frame is intact. Returns `None` if the intact frames
/// do not extend as far as `reach` requires.
///
/// The caller checks the signed frames against their roots. No signature covers a later frame, so such a frame is taken
/// from `theirs` only if `ours` still has the same ids there, or the same heads and bodies.
pub(crate) fn mend(log: LogId, ours: &[u8], theirs: &[u8], reach: Reach, trust: Trust) -> Option<Vec<u8>> {
    let mut mended = Hot::header(log, reach.signed.segment);
    while (mended.len() as u64) < reach.signed.offset {
        let copies = if matches!(trust, Trust::Ours) { [ours, theirs] } else { [theirs, ours] };
        mended
            .extend_from_slice(copies.into_iter().find_map(|copy| intact_frame(log, copy, mended.len()))?.0);
    }
    if reach.is_closed {
        return Some([mended, encode_closing(log, reach.signed)].concat());
    }
    loop {
        let at = mended.len();
        let tied = intact_frame(log, theirs, at).filter(|(frame, ids)| {
            let is_same = |part: Range<usize>| ours.get(at + part.start..at + part.end) == Some(&frame[part]);
            is_same(ids.clone()) || is_same(ids.end..frame.len())
        });
        match intact_frame(log, ours, at).or(tied) {
            Some((frame, _)) => mended.extend_from_slice(frame),
            // Whatever follows is for recovery to judge.
            None => {
                return (at as u64 >= reach.durable)
                    .then(|| [&mended, ours.get(at..).unwrap_or_default()].concat());
            }
        }
    }
}

/// Returns the frame of nodes at offset `at` and the range of its ids within the frame, if the frame is intact.
fn intact_frame(log: LogId, segment: &[u8], at: usize) -> Option<(&[u8], Range<usize>)> {
    let header = FrameHeader::decode(segment.get(at..)?, log, at as u64)
        .filter(|header| header.next != Next::NewSegment)?;
    let frame = segment[at..].get(..header.frame_bytes() as usize)?;
    let (heads, bodies) = frame[HEADER_BYTES..].split_at(header.heads_bytes as usize);
    let ids = HEADER_BYTES..HEADER_BYTES + heads.len().min(32 * header.count as usize);
    ([heads, bodies].map(crc32fast::hash) == [header.heads_crc, header.bodies_crc]).then_some((frame, ids))
}

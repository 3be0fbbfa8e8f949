//! Walking a log's segments as one sequence.

use std::{ops::Range, sync::Arc};

use super::{
    cold::{Cold, segment::Segment},
    error::Result,
    frame::{Depth, Frame},
    hot::{Frames, UnreadFrame, file::ScannedFrame},
    position::Position,
    set::Segments,
};

/// Consecutive nodes that a scan has reached. Loading them is the costly part, and any thread can do it.
pub(crate) enum Span {
    Hot(Frame),
    Unread(UnreadFrame),
    /// A cold file, and a range of nodes that lies within one of its blocks.
    Cold(Arc<Cold>, Range<u64>),
}

impl Span {
    pub fn nodes(&self) -> Range<u64> {
        match self {
            Self::Hot(frame) => frame.nodes(),
            Self::Unread(frame) => frame.start.size..frame.end.size,
            Self::Cold(_, nodes) => nodes.clone(),
        }
    }

    /// Returns roughly how many bytes of memory the span takes when it is loaded whole.
    pub fn byte_count(&self) -> u64 {
        match self {
            Self::Hot(frame) => frame.end.offset - frame.start.offset,
            Self::Unread(frame) => frame.end.offset - frame.start.offset,
            Self::Cold(cold, nodes) => cold.block_bytes(nodes.start),
        }
    }

    pub fn ends_cold_file(&self) -> bool {
        matches!(self, Self::Cold(cold, nodes) if cold.nodes().end == nodes.end)
    }

    pub fn is_evicted(&self) -> bool {
        matches!(self, Self::Cold(cold, _) if cold.is_evicted())
    }

    /// Loads the span's nodes as a reader without the encryption secret sees them: with commitments in place of
    /// payloads. Returns `None` unless the span is cold, encrypted, and opened with the secret. A hot frame needs no
    /// check of this view, because the cipher authenticates its commitments. It fails if the data cannot be read or is
    /// damaged.
    pub fn covers(&self) -> Result<Option<Frame>> {
        if let Self::Cold(cold, nodes) = self { cold.covers(nodes.clone()) } else { Ok(None) }
    }

    /// Loads the span as a frame, which the caller must still check. It fails if the data cannot be read or is damaged.
    pub fn load(self, depth: Depth) -> Result<Frame> {
        match self {
            Self::Hot(frame) => Ok(frame),
            Self::Unread(frame) => frame.read(),
            Self::Cold(cold, nodes) => cold.load(nodes, depth),
        }
    }
}

impl Segments {
    /// Returns an iterator over the spans between two positions. The iterator ends after an error.
    pub fn scan(&self, from: Position, to: Position) -> impl Iterator<Item = Result<Span>> + Send {
        let mut scan = Scan { segments: self, from, to, walk: None };
        let mut failed = false;
        std::iter::from_fn(move || {
            let span = if failed { None } else { scan.advance().transpose() };
            failed |= matches!(span, Some(Err(_)));
            span
        })
    }

    /// Returns the position at which a scan for node `index` starts. `near` is the start of a hot frame at or shortly
    /// before that node. It fails if the segment cannot be opened.
    pub fn start_for(&self, index: u64, near: Position) -> Result<Position> {
        Ok(match self.open(near.segment)? {
            Segment::Hot(_) => near,
            Segment::Cold(_) => Position { size: index, ..near },
        })
    }
}

struct Scan<'a> {
    segments: &'a Segments,
    from: Position,
    to: Position,
    walk: Option<Walk>,
}

/// The state of a scan within one segment.
enum Walk {
    Hot(Box<Frames>),
    /// A cold file, and the nodes in it that remain to be scanned.
    Cold(Arc<Cold>, Range<u64>),
}

impl Scan<'_> {
    fn advance(&mut self) -> Result<Option<Span>> {
        loop {
            let walk = match &mut self.walk {
                Some(walk) => walk,
                none => none.insert(Walk::new(self.segments, self.from, self.to)?),
            };
            let next = match walk {
                Walk::Cold(cold, left) if left.start < left.end => {
                    let nodes = left.start..left.end.min(cold.block_of(left.start).end);
                    left.start = nodes.end;
                    return Ok(Some(Span::Cold(cold.clone(), nodes)));
                }
                Walk::Cold(cold, _) if self.to.segment < cold.nodes().end => return Ok(None),
                Walk::Cold(_, left) => left.end,
                Walk::Hot(frames) => match frames.next_unless_large()? {
                    Some(ScannedFrame::Read(frame)) => return Ok(Some(Span::Hot(frame))),
                    Some(ScannedFrame::Unread(frame)) => return Ok(Some(Span::Unread(frame))),
                    None if self.from.segment >= self.to.segment => return Ok(None),
                    None => frames.check_end_of_file().map(|()| frames.at.size)?,
                },
            };
            (self.from, self.walk) = (Position::start_of(next), None);
        }
    }
}

impl Walk {
    fn new(segments: &Segments, from: Position, to: Position) -> Result<Self> {
        let cold = match segments.open(from.segment)? {
            Segment::Hot(hot) => {
                return Ok(Self::Hot(hot.frames(from, (from.segment >= to.segment).then_some(to)).into()));
            }
            Segment::Cold(cold) => cold,
        };
        let nodes = cold.nodes();
        let end = if to.segment < nodes.end { to.size } else { nodes.end };
        if end > nodes.end || from.size > nodes.end || to.segment < nodes.start {
            return Err(cold.damage("it does not end where the log says that it does").into());
        }
        Ok(Self::Cold(cold, from.size..end))
    }
}

//! Telling a torn tail from damage. This module only reads; `log::recovery` acts on the result.

use super::file::Hot;
use crate::segment::{
    damage::Damage,
    error::{Error, Result},
    frame::Depth,
    position::Position,
};

/// What the last segment holds beyond the point that is known to be durable.
pub(crate) struct Survey {
    /// The end of the last whole commit.
    pub end: Position,
    pub rest: Rest,
    /// A description of the damage, if `rest` is [`Rest::Damaged`].
    pub damage: Option<Damage>,
}

/// The contents of a segment after its last whole commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    /// Nothing, or only the zeros of preallocated space.
    Empty,
    /// The closing frame: a writer stopped before it had made the next segment.
    Closing,
    /// Part of a commit, with no sign that the commit was ever acknowledged.
    Torn,
    /// A damaged commit, followed by a commit that was begun only after the damaged one had been synced.
    Damaged,
}

impl Hot {
    /// Finds the last whole commit after `durable`, and classifies what follows it. It fails if the file cannot be
    /// read, has a wrong header, or ends before `durable`.
    pub fn survey(&self, durable: Position) -> Result<Survey> {
        self.check_header()?;
        if self.size()? < durable.offset {
            // Walking from the start finds the first node that is gone.
            self.frames(Position::start_of(durable.segment), Some(durable))
                .try_for_each(|frame| frame.map(drop))?;
        }
        let mut end = durable;
        let mut frames = self.frames(durable, None);
        let mut walk = || {
            while let Some(frame) = frames.next().transpose()? {
                frame.check(Depth::Whole)?;
                if frames.is_between_commits() {
                    end = frame.end;
                }
            }
            Ok(())
        };
        let damage = match walk() {
            Ok(()) => return Ok(Survey { end, rest: Rest::Closing, damage: None }),
            Err(Error::Damaged(damage)) => damage,
            Err(error) => return Err(error),
        };

        let rest = self.read(end.offset, u64::MAX)?;
        if rest.iter().all(|&byte| byte == 0) {
            return Ok(Survey { end, rest: Rest::Empty, damage: None });
        }
        if self.headers_in(&rest, end.offset).any(|(_, header)| header.synced > end.offset) {
            return Ok(Survey { end, rest: Rest::Damaged, damage: Some(*damage) });
        }
        Ok(Survey { end, rest: Rest::Torn, damage: None })
    }
}

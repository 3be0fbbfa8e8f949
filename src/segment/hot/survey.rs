//! Telling a torn tail from damage. This only looks; `log::recovery` acts.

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
    /// The fault, if the rest is [`Rest::Damaged`].
    pub damage: Option<Damage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    /// Nothing, or the zeros of space written beforehand.
    Empty,
    /// The closing frame: a writer stopped before it had made the next segment.
    Closing,
    /// Part of a commit that nothing shows to have been acknowledged.
    Torn,
    /// A fault, and then a commit that was begun only once the faulty one had been synced.
    Damaged,
}

impl Hot {
    pub fn survey(&self, durable: Position) -> Result<Survey> {
        self.check_header()?;
        if self.size()? < durable.offset {
            // Walking from the start finds the first node that is gone.
            self.frames(Position::start_of(durable.segment), Some(durable))
                .try_for_each(|frame| frame.map(drop))?;
        }
        let (mut end, mut frames) = (durable, self.frames(durable, None));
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

//! Uploading the active segment's new bytes to a standby store.

use std::sync::Mutex;

use super::{
    head::{ObjectRef, Piece, Turn},
    store::StandbyStore,
};
use crate::{
    disk::interface::Access,
    error::Result,
    log::folder::Folder,
    parallel::{self, locked, try_each},
    segment::{Affected, Damage, HEADER_BYTES, Position, Tier},
};

/// The most of a segment's bytes that go into one piece.
const MAX_PIECE_BYTES: u64 = 8 << 20;
/// The number of small pieces that are merged into one. Without merging, a segment that grew slowly would be in tens of
/// thousands of objects, which the head would have to list and a takeover to fetch.
const FAN_IN: usize = 16;

/// Uploads the bytes that `pieces` lack up to `end`, with the epoch records that they lack up to number `signed`, and adds
/// the new pieces to the list. The caller must hold the standby lock, so that the segment stays hot.
pub(crate) fn upload_up_to(
    folder: &Folder,
    store: &StandbyStore,
    turn: Turn,
    (end, signed): (Position, u64),
    pieces: &mut Vec<Piece>,
) -> Result<()> {
    let in_segment = |piece: &Piece| piece.segment == end.segment;
    let mut from = pieces.last().filter(|last| in_segment(last)).map_or(HEADER_BYTES, |last| last.offsets[1]);
    if from >= end.offset {
        return Ok(());
    }
    let epochs = folder.epochs()?;
    let mut first_epoch = match pieces.last() {
        Some(last) => last.epochs[1],
        None => epochs.first_reaching(end.segment + 1)?,
    };
    let merge_limit = MAX_PIECE_BYTES.min(folder.config.segment_size / 8);
    let mut level = 0;
    while let Some(start) = pieces.len().checked_sub(FAN_IN - 1)
        && pieces[start..].iter().all(|piece| in_segment(piece) && piece.level == level)
        && end.offset - pieces[start].offsets[0] <= merge_limit
    {
        from = pieces[start].offsets[0];
        first_epoch = pieces[start].epochs[0];
        pieces.truncate(start);
        level += 1;
    }

    let segment = folder.files.open(&folder.segment_path(Tier::Hot, end.segment), Access::Read)?;
    let uploaded = Mutex::new(Vec::new());
    try_each(parallel::pieces(from..end.offset, MAX_PIECE_BYTES), |offsets| {
        let numbers = if offsets.start == from { first_epoch..signed + 1 } else { signed + 1..signed + 1 };
        let commits = segment.read(offsets.start, (offsets.end - offsets.start) as usize)?;
        if (commits.len() as u64) < offsets.end - offsets.start {
            let cause = "the file is cut short";
            return Err(Damage::new(&segment.path, offsets.start, Affected::From(end.segment), cause).into());
        }
        let contents = [epochs.records(numbers.clone())?, commits].concat();
        let piece = Piece {
            object: ObjectRef::to(&contents, turn),
            segment: end.segment,
            offsets: [offsets.start, offsets.end],
            epochs: [numbers.start, numbers.end],
            level,
        };
        store.upload(&piece.name(), contents.into())?;
        locked(&uploaded).push(piece);
        Result::<()>::Ok(())
    })?;
    pieces.append(&mut locked(&uploaded));
    pieces.sort_by_key(|piece| (piece.segment, piece.offsets));
    Ok(())
}

//! Aligns two sequences, so that one inserted item counts as one difference.

use std::{
    hash::Hash,
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// The time after which an approximate alignment is accepted. The best alignment of long sequences with little in
/// common could take hours.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the pairs of index ranges in which two sequences differ. One range of a pair may be empty.
pub(crate) fn hunks<T: Hash + Ord>(ours: &[T], theirs: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, ours, theirs, Some(Instant::now() + TIMEOUT));
    let mut hunks = Vec::<(Range<usize>, Range<usize>)>::new();
    let mut at = (0, 0);
    for (tag, old, new) in operations.iter().map(|operation| operation.as_tag_tuple()) {
        let start = at;
        let end = (at.0 + old.len(), at.1 + new.len());
        match hunks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some((ours, theirs)) if (ours.end, theirs.end) == start => (ours.end, theirs.end) = end,
            _ => hunks.push((start.0..end.0, start.1..end.1)),
        }
        at = end;
    }
    hunks
}

/// Diffs two sequences by their `whole` keys, and returns the position of each differing item with that of its
/// counterpart in the other sequence, if any. Two differing items are counterparts if a second diff, by their
/// `likeness` keys, matches them.
pub(crate) fn differing<W: Hash + Ord, L: Hash + Ord>(
    whole: [&[W]; 2],
    likeness: [&[L]; 2],
) -> Vec<(Option<usize>, Option<usize>)> {
    let mut pairs = Vec::new();
    for (ours, theirs) in hunks(whole[0], whole[1]) {
        let mut at = (0, 0);
        let unlike = hunks(&likeness[0][ours.clone()], &likeness[1][theirs.clone()]);
        for (gone, come) in unlike.into_iter().chain([(ours.len()..ours.len(), theirs.len()..theirs.len())]) {
            let alike = (at.0..gone.start)
                .zip(at.1..come.start)
                .map(|(a, b)| (Some(ours.start + a), Some(theirs.start + b)));
            at = (gone.end, come.end);
            pairs.extend(
                alike
                    .chain(gone.map(|a| (Some(ours.start + a), None)))
                    .chain(come.map(|b| (None, Some(theirs.start + b)))),
            );
        }
    }
    pairs
}

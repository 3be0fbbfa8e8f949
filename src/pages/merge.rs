//! Merging two edits of one text, line by line.

use crate::align::hunks;

/// Returns `base` with both edits applied, or `None` if they change the same or neighbouring lines differently.
pub(super) fn merge_text(base: &str, ours: &str, theirs: &str) -> Option<String> {
    let [base, ours, theirs] =
        [base, ours, theirs].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let sides = [&ours, &theirs].into_iter();
    let mut edits: Vec<_> = sides
        .flat_map(|side| hunks(&base, side).into_iter().map(|(gone, come)| (gone, &side[come])))
        .collect();
    edits.sort_by_key(|(gone, _)| (gone.start, gone.end));
    edits.dedup();
    // One side's own edits never touch, so two edits that touch come from different sides and conflict.
    if edits.array_windows().any(|[(first, _), (next, _)]| next.start <= first.end) {
        return None;
    }
    let mut merged = String::new();
    let mut done = 0;
    for (gone, come) in edits {
        merged.extend(base[done..gone.start].iter().chain(come).copied());
        done = gone.end;
    }
    Some(merged + &base[done..].concat())
}

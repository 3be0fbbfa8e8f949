//! Differences between values, as the commands print them.

use crate::history::Change;

pub fn lines(changes: &[Change], chars: usize) -> impl Iterator<Item = String> {
    changes.iter().flat_map(move |change| change.lines(chars))
}

pub fn json(changes: &[Change]) -> String {
    format!("[{}]", changes.iter().map(Change::to_json).collect::<Vec<_>>().join(","))
}

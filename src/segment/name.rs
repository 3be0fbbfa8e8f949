//! The part of a file's or an object's name that says which nodes it holds.

use std::{fmt, ops::Range};

/// The nodes of a segment's file, as far as its name tells: `FIRST` for one segment, and `FIRST-END` for merged ones.
///
/// Merges join aligned blocks, so of any two files of one log, either one holds all the nodes of the other or they share
/// none. Of two names with the same `first`, the greater has more nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentName {
    pub first: u64,
    /// The index after the last node, if the file holds merged segments.
    pub end: Option<u64>,
}

impl From<u64> for SegmentName {
    fn from(first: u64) -> Self {
        Self { first, end: None }
    }
}

impl From<Range<u64>> for SegmentName {
    fn from(nodes: Range<u64>) -> Self {
        Self { first: nodes.start, end: Some(nodes.end) }
    }
}

impl fmt::Display for SegmentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}", self.first)?;
        self.end.map_or(Ok(()), |end| write!(f, "-{end:012}"))
    }
}

impl SegmentName {
    /// Parses what comes before the first dot of a file's name. It does not check the padding.
    pub fn starting(file_name: &str) -> Option<Self> {
        let stem = file_name.split('.').next()?;
        let Some((first, end)) = stem.split_once('-') else {
            return stem.parse::<u64>().ok().map(Self::from);
        };
        let nodes = first.parse().ok()?..end.parse().ok()?;
        (!nodes.is_empty()).then(|| nodes.into())
    }

    /// Returns the nodes that the file is known to hold from its name alone. For one segment that is only the first.
    pub fn known_nodes(self) -> Range<u64> {
        self.first..self.end.unwrap_or(self.first.saturating_add(1))
    }
}

/// Splits files, given in ascending order, into the current ones and those that another has replaced. A file is replaced
/// by one that holds its nodes and more, and by a later one of the same name.
pub(crate) fn current_and_replaced<T>(
    files: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> SegmentName,
) -> (Vec<T>, Vec<T>) {
    let mut current = Vec::<T>::new();
    let mut replaced = Vec::new();
    for file in files {
        let first = name(&file).first;
        replaced.extend(current.pop_if(|last| name(last).first == first));
        if current.last().is_some_and(|last| name(last).known_nodes().contains(&first)) {
            replaced.push(file);
        } else {
            current.push(file);
        }
    }
    (current, replaced)
}

//! Saying exactly what is wrong with stored bytes, and where.

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

/// A report of stored bytes that are not what was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{nodes}{} at byte {offset}: {cause}", file.display())]
pub struct Damage {
    /// The file that holds the damaged bytes.
    pub file: PathBuf,
    /// The byte offset at which the damaged frame or record starts.
    pub offset: u64,
    /// The nodes that cannot be trusted or read.
    pub nodes: Affected,
    /// A description of the check that failed.
    pub cause: String,
}

/// Which nodes a [`Damage`] touches, by index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Affected {
    /// No node is affected, because the damaged bytes hold no nodes.
    None,
    /// Some or all of the nodes in this range are affected.
    Among(Range<u64>),
    /// The node with this index is affected, and so is an unknown number of nodes after it.
    From(u64),
}

impl Damage {
    pub(crate) fn new(file: &Path, offset: u64, nodes: Affected, cause: impl Into<String>) -> Self {
        Self { file: file.to_owned(), offset, nodes, cause: cause.into() }
    }

    /// Returns the index of the first node that may be affected, or `None` if no node is.
    pub fn first_node(&self) -> Option<u64> {
        match self.nodes {
            Affected::None => None,
            Affected::Among(Range { start, .. }) | Affected::From(start) => Some(start),
        }
    }
}

impl fmt::Display for Affected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("damage in "),
            Self::Among(nodes) if nodes.end <= nodes.start + 1 => {
                write!(f, "node @{} is damaged, in ", nodes.start)
            }
            Self::Among(nodes) => write!(f, "nodes @{} to @{} hold damage, in ", nodes.start, nodes.end - 1),
            Self::From(first) => write!(f, "nodes from @{first} on cannot be read, in "),
        }
    }
}

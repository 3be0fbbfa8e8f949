//! What an index file and the newest nodes in memory both answer.

use std::{borrow::Cow, ops::Range};

use super::entry::{Entry, Table};
use crate::{error::Result, merkle::hash::Hash, node::NodeId};

/// What is derived from a range of nodes.
pub(crate) trait IndexPart: Sync {
    fn nodes(&self) -> Range<u64>;

    fn id(&self, index: u64) -> Result<NodeId>;

    /// Appends the ids of some of its nodes, which costs far less than asking for each.
    fn add_ids(&self, nodes: Range<u64>, ids: &mut Vec<NodeId>) -> Result<()>;

    /// A tree hash that one of these nodes completed, by its position among all kept hashes.
    fn kept_hash(&self, position: u64) -> Result<Hash>;

    /// The first index and the offset of the last noted frame that starts at or before node `index`.
    fn frame_near(&self, index: u64) -> Result<(u64, u64)>;

    /// The entries under one term, by ascending position.
    fn entries(&self, table: Table, term: u64) -> Result<Cow<'_, [Entry]>>;

    /// The indexes of up to `limit` nodes under a range of terms.
    fn search(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<u64>>;

    /// Which of some of its nodes begin a run, ascending.
    fn run_starts(&self, among: Range<u64>) -> Result<Vec<u64>>;

    /// Of the run that starts with node `first`: its last node here before `index`, and its first from there on.
    fn members_around(&self, first: u64, index: u64) -> Result<[Option<u64>; 2]>;
}

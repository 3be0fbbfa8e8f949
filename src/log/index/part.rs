//! The queries that both an index file and the memtable answer.

use std::{borrow::Cow, ops::Range};

use super::entry::{Entry, Table};
use crate::{error::Result, merkle::hash::Hash, node::NodeId};

/// The part of the index that covers one range of nodes: an index file or the memtable.
pub(crate) trait IndexPart: Sync {
    fn nodes(&self) -> Range<u64>;

    fn id(&self, index: u64) -> Result<NodeId>;

    /// Appends the ids of a range of this part's nodes to `ids`, which costs far less than asking for each id.
    fn add_ids(&self, nodes: Range<u64>, ids: &mut Vec<NodeId>) -> Result<()>;

    /// Returns the stored hash of a Merkle subtree that ends in one of this part's nodes. `position` counts among all
    /// the subtree hashes that the index stores.
    fn kept_hash(&self, position: u64) -> Result<Hash>;

    /// Finds the last frame whose offset the index records and that starts at or before node `index`. Returns the index
    /// of the frame's first node, and its file offset.
    fn frame_near(&self, index: u64) -> Result<(u64, u64)>;

    /// Returns the entries of `table` whose lookup key is `term`, by ascending position.
    fn entries(&self, table: Table, term: u64) -> Result<Cow<'_, [Entry]>>;

    /// Returns the indexes of up to `limit` nodes whose terms are in `terms`.
    fn search(&self, table: Table, terms: Range<u64>, limit: usize) -> Result<Vec<u64>>;

    /// Returns the indexes in `among` of this part's nodes that begin a run, ascending.
    fn run_starts(&self, among: Range<u64>) -> Result<Vec<u64>>;

    /// Returns two of this part's nodes in the run that starts with node `first`: the last one before `index`, and the
    /// first one from `index` on.
    fn members_around(&self, first: u64, index: u64) -> Result<[Option<u64>; 2]>;
}

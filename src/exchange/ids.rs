//! Sets of node indexes, and reading another log's ids at them from its tiles.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::peer::Peer;
use crate::{error::Result, merkle::tiles::TileReader, node::NodeId};

/// The number of ids in one of a tiled log's bundles.
const BUNDLE: u64 = 256;

/// A set of node indexes, as ascending ranges that do not touch.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Indexes(pub Vec<Range<u64>>);

impl Indexes {
    /// Adds a range that comes after all that is in the set.
    pub fn add(&mut self, more: Range<u64>) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(last) if last.end == more.start => last.end = more.end,
            _ => self.0.push(more),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter().cloned().flatten()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn contains(&self, index: u64) -> bool {
        self.0
            .get(self.0.partition_point(|range| range.end <= index))
            .is_some_and(|range| range.start <= index)
    }

    /// Returns few ranges that cover the set, by bridging short gaps, which are cheaper to fetch than to skip.
    pub fn covering_ranges(&self) -> Vec<Range<u64>> {
        let mut covering = Vec::<Range<u64>>::new();
        for range in &self.0 {
            match covering.last_mut() {
                Some(last) if range.start - last.end <= BUNDLE => last.end = range.end,
                _ => covering.push(range.clone()),
            }
        }
        covering
    }
}

impl FromIterator<u64> for Indexes {
    fn from_iter<I: IntoIterator<Item = u64>>(ascending: I) -> Self {
        let mut set = Self::default();
        for index in ascending {
            set.add(index..index + 1);
        }
        set
    }
}

/// Calls `take` with each of `indexes` and the id that the peer's tree has there. It fails if the tiles cannot be fetched or
/// do not match the tree.
pub(super) fn each_id(
    tree: &TileReader<'_, Peer>,
    indexes: &Indexes,
    mut take: impl FnMut(u64, NodeId) -> Result<()>,
) -> Result<()> {
    let mut bundle = (u64::MAX, Vec::new());
    for index in indexes.iter() {
        if bundle.0 != index / BUNDLE {
            bundle = (index / BUNDLE, tree.entries(index / BUNDLE)?);
        }
        if let Some(Ok(id)) = bundle.1.get((index % BUNDLE) as usize).map(|entry| entry[..].try_into()) {
            take(index, NodeId(id))?;
        }
    }
    Ok(())
}

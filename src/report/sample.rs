//! Drawing a sample of steps by a method that anyone can repeat.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::verify::DatedNode;

/// A sample of the steps that it is offered: those with the lowest SHA-256 of the seed, a colon, and the step's id in hex.
/// It holds no more steps than its size.
pub struct Sample {
    size: usize,
    seed: String,
    drawn: BTreeMap<[u8; 32], DatedNode>,
}

impl Sample {
    /// Starts a sample of at most `size` steps.
    pub fn new(size: usize, seed: &str) -> Self {
        Self { size, seed: seed.into(), drawn: BTreeMap::new() }
    }

    /// Adds a step, and drops the one with the highest hash if the sample is then too large.
    pub fn offer(&mut self, step: DatedNode) {
        self.drawn.insert(Sha256::digest(format!("{}:{}", self.seed, step.node.id)).into(), step);
        if self.drawn.len() > self.size {
            self.drawn.pop_last();
        }
    }

    /// Returns the steps that were drawn, in the order of the log.
    pub fn finish(self) -> Vec<DatedNode> {
        let mut steps: Vec<_> = self.drawn.into_values().collect();
        steps.sort_by_key(|step| step.node.index);
        steps
    }
}

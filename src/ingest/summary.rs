//! What reading one input has done.

use serde::{Deserialize, Serialize};

use crate::{log::Receipt, node::Repairs};

/// What reading one input has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Nodes that were new.
    pub added: u64,
    /// Nodes that were in the log already.
    pub duplicates: u64,
    /// How many of those are only assumed to be, since the payloads to compare with are erased or masked.
    pub assumed: u64,
    /// New nodes in which a masking rule replaced something.
    pub masked: u64,
    /// New nodes in which one would have, had they not been copies that must keep their ids.
    pub unmasked_copies: u64,
    /// Nodes that the caller asked to pass over.
    pub skipped: u64,
    /// Conversations in a chat history.
    pub conversations: u64,
    /// How much text was read.
    pub bytes: u64,
    /// What had to be changed.
    #[serde(flatten)]
    pub repairs: Repairs,
}

impl Summary {
    pub(crate) fn count(&mut self, receipts: &[Receipt]) {
        let duplicates = receipts.iter().filter(|receipt| receipt.duplicate).count() as u64;
        self.duplicates += duplicates;
        self.assumed += receipts.iter().filter(|receipt| receipt.assumed).count() as u64;
        self.masked += receipts.iter().filter(|receipt| receipt.masked).count() as u64;
        self.unmasked_copies += receipts.iter().filter(|receipt| receipt.unmasked_copy).count() as u64;
        self.added += receipts.len() as u64 - duplicates;
    }
}

/// Called after each commit with its receipts, which are durable, and the summary so far.
pub type OnCommit<'a> = &'a mut dyn FnMut(&[Receipt], &Summary);

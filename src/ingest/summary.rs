//! The counts of what an import or a bulk append has done.

use serde::{Deserialize, Serialize};

use crate::{log::Receipt, node::Repairs};

/// The counts of what an import or a bulk append has done so far with one input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The number of new nodes that were appended.
    pub added: u64,
    /// The number of nodes that were already in the log.
    pub duplicates: u64,
    /// The number of `duplicates` that are only assumed to match, because the payloads to compare with are erased or
    /// masked.
    pub assumed: u64,
    /// The number of new nodes in which a masking rule replaced something.
    pub masked: u64,
    /// The number of new nodes that match a masking rule but were not masked, because copies must keep their ids.
    pub unmasked_copies: u64,
    /// The number of nodes that the caller asked to skip.
    pub skipped: u64,
    /// The number of conversations that were found in a chat history.
    pub conversations: u64,
    /// The number of bytes that were read.
    pub bytes: u64,
    /// The counts of the repairs that were needed to store the input.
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

/// A callback that runs after each commit, with the commit's receipts, which are durable, and the summary so far.
pub type OnCommit<'a> = &'a mut dyn FnMut(&[Receipt], &Summary);

//! Checking that a payload which arrives erased comes with its record.

use crate::{
    error::Result,
    node::{
        Header, Index,
        erasure::{self, Erasure, Erasures},
    },
    segment::{Damage, Frame},
};

/// A check of hot frames that come from another folder or machine. In those frames a payload may be missing only if it
/// arrived already erased, and then the same commit must have an erasure record for it.
#[derive(Default)]
pub(crate) struct Arrivals {
    waiting: Vec<(u64, erasure::Fields, Damage)>,
    records: Erasures,
}

impl Arrivals {
    pub fn take(&mut self, frame: &Frame, run: &str) -> Result<()> {
        for record in frame.records() {
            let record = record?;
            let index = record.head.index;
            let erased = record.content.erased();
            self.waiting.extend((erased != 0).then(|| (index, erased, record.unexplained())));
            if let Some(id) = record.stored_id().filter(|_| record.head.names.run == run.as_bytes()) {
                let read = Erasure::read(Index(index), id, &Header::decode(record.head.header)?, run);
                if let Some(erasure) = read {
                    self.records.add(erasure);
                }
                self.waiting.retain(|&(index, erased, _)| erased & !self.records.fields_of(index) != 0);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.waiting.into_iter().next().map_or(Ok(()), |(.., damage)| Err(damage.into()))
    }
}

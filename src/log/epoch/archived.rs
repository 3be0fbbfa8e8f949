//! Reading epoch records from the archive's tree objects.

use std::{ops::Range, sync::Mutex};

use bytes::Bytes;

use super::record::RECORD_BYTES;
use crate::{
    error::Result,
    parallel::locked,
    segment::{Affected, Connect, Error, ID_BYTES, Listing},
};

/// The number of records that are fetched together, since neighbours tend to be wanted too.
const AT_ONCE: u64 = 4096;

/// A reader of the epoch records in a log's archive. It remembers the listing and the last records that it fetched.
pub(super) struct ArchivedEpochs {
    connect: Connect,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    listing: Listing,
    numbers: Range<u64>,
    records: Bytes,
}

impl ArchivedEpochs {
    pub fn new(connect: Connect) -> Self {
        Self { connect, known: Mutex::default() }
    }

    /// Returns the stored bytes of the record of epoch `number`, which has `size` nodes, and of some records after it.
    /// `number_after` returns the number of the first epoch that has more than a given size.
    ///
    /// It fails if the archive is unreachable or lacks the record. The bytes are not checked.
    pub fn records_from(
        &self,
        number: u64,
        size: u64,
        number_after: impl Fn(u64) -> Result<u64>,
    ) -> Result<Bytes> {
        let mut known = locked(&self.known);
        while !known.numbers.contains(&number) {
            let remote = (self.connect)()?;
            let node = size.saturating_sub(1);
            let fetched = match known.listing.trees.holding(node) {
                Some(object) => {
                    let nodes = object.known_nodes();
                    let bytes =
                        known.listing.sizes[&object].saturating_sub(ID_BYTES * (nodes.end - nodes.start));
                    let first = number_after(nodes.start)?;
                    let place = number.saturating_sub(first);
                    let places =
                        place.saturating_sub(1)..(place + AT_ONCE).min(bytes / RECORD_BYTES).max(place + 1);
                    let range = places.start * RECORD_BYTES..places.end * RECORD_BYTES;
                    let records = remote.read(&object.to_string(), range, &Affected::None);
                    records.map(|records| ((first + places.start).min(number)..first + places.end, records))
                }
                None => Err(remote.missing(&known.listing.missing_tree(node).to_string(), Affected::None)),
            };
            match fetched {
                Ok(fetched) => (known.numbers, known.records) = fetched,
                // The archive is not listed yet, or a merge has replaced the object.
                Err(damage @ Error::Damaged(_)) => {
                    let again = remote.listing()?;
                    if again.trees == known.listing.trees {
                        return Err(damage.into());
                    }
                    known.listing = again;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let start = ((number - known.numbers.start) * RECORD_BYTES) as usize;
        Ok(known.records.slice(start.min(known.records.len())..))
    }
}

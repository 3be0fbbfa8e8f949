//! Where each record is in the `epochs` file.
//!
//! The file is a row of slots of one size. At first, slot `n` holds epoch `n`. Once old records are evicted, the first slot
//! describes the rest: the first epoch of each key that is older than the base, and then every epoch from the base on.

use bytes::Buf;

use super::record::RECORD_BYTES;
use crate::segment::{
    LogId, Position,
    fields::{checked, with_checksum},
};

const MAGIC: &[u8] = b"stepseal epochs 2";

/// The arrangement of the `epochs` file. The default is that of a file from which nothing was evicted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Slots {
    /// The number of the epoch from which on the file has every record.
    pub base: u64,
    /// The number of earlier records that the file keeps, each of which is the first of a key.
    pub kept: u64,
    /// The number of pages in `epoch-times`, which has the sizes and times of the epochs before `base`.
    pub pages: u64,
}

impl Slots {
    /// Returns the arrangement of a file that starts with these bytes. A damaged first slot gives the default, under which
    /// no record is in its place.
    pub fn of(start: &[u8], log: LogId) -> Self {
        let decode = || {
            let rest = &mut checked(&[&log.0], start, RECORD_BYTES as usize)?.strip_prefix(MAGIC)?;
            let slots = Self { base: rest.get_u64_le(), kept: rest.get_u64_le(), pages: rest.get_u64_le() };
            let counts = 1..=slots.base;
            (slots.base < Position::LIMIT && counts.contains(&slots.kept) && counts.contains(&slots.pages))
                .then_some(slots)
        };
        decode().unwrap_or_default()
    }

    /// Returns the first slot of a file from which records were evicted.
    pub fn encode(&self, log: LogId) -> Vec<u8> {
        let mut slot = MAGIC.to_vec();
        slot.extend([self.base, self.kept, self.pages].map(u64::to_le_bytes).concat());
        slot.resize(RECORD_BYTES as usize - 4, 0);
        with_checksum(&[&log.0], slot)
    }

    /// Returns the offset of the record of epoch `number`, which must not be before the base.
    pub fn offset(&self, number: u64) -> u64 {
        let before_base = if self.base == 0 { 0 } else { 1 + self.kept };
        (number - self.base).saturating_add(before_base).saturating_mul(RECORD_BYTES)
    }

    /// Returns the number of epochs whose records, evicted or not, end within a file of `bytes` bytes.
    pub fn count_within(&self, bytes: u64) -> u64 {
        self.base + bytes.saturating_sub(self.offset(self.base)) / RECORD_BYTES
    }
}

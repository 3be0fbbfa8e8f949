//! The file `epoch-times`, which has the size and time of each epoch whose record was evicted.
//!
//! Pruning, retention and periods need only those, and so never wait for the archive. They take about 8 bytes an epoch,
//! in pages of one size that can be searched by bisection.

use super::ages::Stamp;
use crate::{
    disk::File,
    error::{EpochTime, Result},
    node::Time,
    parallel::pieces,
    segment::{
        Affected, Damage, LogId,
        fields::{checked, put_varint, take, take_varint, with_checksum},
    },
};

pub(super) const PAGE_BYTES: u64 = 128;
const CONTENT_BYTES: usize = PAGE_BYTES as usize - 4;
const PAGE_STAMPS: usize = 16;
const PAGES_AT_ONCE: u64 = 4096;

/// A builder of pages, which is given the epochs in order. Only whole pages are stored, so none is ever rewritten.
pub(super) struct PageBuilder {
    log: LogId,
    open: Vec<Stamp>,
    /// The pages that are complete.
    pub pages: Vec<u8>,
    /// The number of epochs in those pages.
    pub stamps: u64,
}

impl PageBuilder {
    pub fn new(log: LogId) -> Self {
        Self { log, open: Vec::new(), pages: Vec::new(), stamps: 0 }
    }

    pub fn add(&mut self, stamp: Stamp) {
        self.open.push(stamp);
        if self.open.len() > PAGE_STAMPS || encode(&self.open).is_none() {
            self.open.pop();
            let contents = encode(&self.open).expect("it fitted before the last epoch was added");
            self.pages.extend(with_checksum(&[&self.log.0], contents));
            self.stamps += self.open.len() as u64;
            self.open = vec![stamp];
        }
    }
}

/// Returns a page without its checksum, or `None` if the epochs do not fit in one. They do not if the clock went back.
fn encode(stamps: &[Stamp]) -> Option<Vec<u8>> {
    let first = stamps.first()?;
    let mut page = first.sealed.time.0.to_le_bytes().to_vec();
    for number in [first.sealed.epoch, first.size, stamps.len() as u64] {
        put_varint(&mut page, number);
    }
    for [last, next] in stamps.array_windows() {
        put_varint(&mut page, next.size.checked_sub(last.size)?);
        put_varint(&mut page, next.sealed.time.0.checked_sub(last.sealed.time.0)?.try_into().ok()?);
    }
    page.extend(vec![0; CONTENT_BYTES.checked_sub(page.len())?]);
    Some(page)
}

fn decode(page: &[u8], log: LogId) -> Option<Vec<Stamp>> {
    let rest = &mut checked(&[&log.0], page, PAGE_BYTES as usize)?;
    let time = Time(i64::from_le_bytes(*take(rest)?));
    let mut last = Stamp { sealed: EpochTime { epoch: take_varint(rest)?, time }, size: take_varint(rest)? };
    let mut stamps = vec![last];
    for _ in 1..take_varint(rest)? {
        last.sealed.epoch += 1;
        last.size = last.size.checked_add(take_varint(rest)?)?;
        last.sealed.time = Time(last.sealed.time.0.checked_add_unsigned(take_varint(rest)?)?);
        stamps.push(last);
    }
    Some(stamps)
}

/// The open file `epoch-times`, and how much of it counts.
pub(super) struct Stamps {
    pub file: File,
    pub log: LogId,
    pub pages: u64,
    /// The number of epochs in those pages.
    pub count: u64,
}

impl Stamps {
    /// Returns the last epoch for which `is_reached` holds. It must hold for epoch 0, and once it fails it must fail for
    /// every later epoch.
    pub fn last_where(&self, is_reached: impl Fn(&Stamp) -> bool) -> Result<Stamp> {
        let page = |number: u64| {
            let bytes = self.file.read(number * PAGE_BYTES, PAGE_BYTES as usize)?;
            Result::<_>::Ok(decode(&bytes, self.log).ok_or_else(|| self.damage(number))?)
        };
        let mut numbers = 0..self.pages;
        while numbers.end - numbers.start > 1 {
            let middle = numbers.start.midpoint(numbers.end);
            if is_reached(&page(middle)?[0]) { numbers.start = middle } else { numbers.end = middle }
        }
        let found = page(numbers.start)?.into_iter().rfind(is_reached);
        Ok(found.filter(|stamp| stamp.sealed.epoch < self.count).ok_or_else(|| self.damage(numbers.start))?)
    }

    /// Calls `look` with each epoch, in order. It fails if a page is damaged or out of place.
    pub fn each(&self, look: &mut impl FnMut(Stamp)) -> Result<()> {
        let mut next = 0;
        for numbers in pieces(0..self.pages, PAGES_AT_ONCE) {
            let length = (numbers.end - numbers.start) * PAGE_BYTES;
            let bytes = self.file.read(numbers.start * PAGE_BYTES, length as usize)?;
            let mut pages = bytes.chunks(PAGE_BYTES as usize);
            for number in numbers {
                let page = pages.next().and_then(|page| decode(page, self.log));
                for stamp in
                    page.filter(|page| page[0].sealed.epoch == next).ok_or_else(|| self.damage(number))?
                {
                    look(stamp);
                    next += 1;
                }
            }
        }
        if next == self.count { Ok(()) } else { Err(self.damage(self.pages - 1).into()) }
    }

    pub fn damage(&self, page: u64) -> Damage {
        let cause = "the sizes and times of evicted epochs are damaged";
        Damage::new(&self.file.path, page * PAGE_BYTES, Affected::None, cause)
    }
}

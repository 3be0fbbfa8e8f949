//! Checking that the lookup tables hold exactly the entries that the nodes call for, in constant memory.
//!
//! Both sides are folded into a product that ignores order. Its point is drawn afresh for each audit, so
//! two different sets of n entries agree with a chance of about n in 2^61, whoever chose them.

use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

use crate::{
    error::{Error, Result},
    log::{
        index::{
            IndexFile,
            entry::{self, RecentRuns, Table},
        },
        read::view::View,
    },
    parallel::try_each,
    segment::{Frame, Head, Position},
};

const PRIME: u64 = (1 << 61) - 1;

fn multiply(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    let folded = (product as u64 & PRIME) + (product >> 61) as u64;
    if folded >= PRIME { folded - PRIME } else { folded }
}

/// The audit state for one index file. It compares two order-independent checksums: one of the entries that the nodes
/// require, and one of the entries that the file has.
#[derive(Clone)]
struct Expected {
    product: u64,
    /// The order-independent checksum (a product modulo a prime) of the entries that the index file actually has.
    found: u64,
    /// The number of frames seen so far whose positions the index file records.
    frames: u64,
    error: Option<Error>,
}

pub(super) struct IndexAudit<'a> {
    view: &'a View,
    point: [u64; 2],
    expected: Vec<Mutex<Expected>>,
}

impl<'a> IndexAudit<'a> {
    pub fn new(view: &'a View) -> Self {
        let point = [(); 2].map(|()| u64::from_le_bytes(view.folder.env.random_bytes()) % PRIME);
        let expected =
            view.files.iter().map(|_| Mutex::new(Expected { product: 1, found: 1, frames: 0, error: None }));
        Self { view, point, expected: expected.collect() }
    }

    #[inline]
    fn fold(&self, product: u64, table: Table, term: u64, index: u64) -> u64 {
        let factor = self.point[0] + multiply(self.point[1], index) + (term << 2 | table as u64);
        multiply(product, factor % PRIME)
    }

    /// Adds the index entries that these consecutive frames require to each index file's expected checksum. Faults are
    /// kept for [`Self::finish`], since the index is judged only once the nodes have passed.
    pub fn observe<'h>(&self, frames: &[Frame], mut heads: impl Iterator<Item = &'h Head<'h>>) {
        let mut runs = RecentRuns::default();
        for frame in frames {
            // A cold file's blocks take no notice of where index files end.
            let files =
                self.view.files.iter().zip(&self.expected).skip(self.view.part_number(frame.start.size));
            for (file, expected) in files.take_while(|(file, _)| file.footer.start < frame.end.size) {
                let nodes = frame.start.size.max(file.footer.start)..frame.end.size.min(file.footer.end.size);
                let product = self.product_of(nodes.clone(), heads.by_ref(), &mut runs);
                let observed = self.noted(file, frame, nodes).and_then(|noted| Ok((noted, product?)));
                let mut expected = expected.lock().unwrap_or_else(PoisonError::into_inner);
                match observed {
                    Ok((noted, product)) => {
                        expected.frames += noted;
                        expected.product = multiply(expected.product, product);
                    }
                    Err(_) => {
                        expected.error = Some(file.wrong("it does not lead to the nodes that it covers"))
                    }
                }
            }
        }
    }

    /// Returns how many frame positions the index file records among these nodes of a frame.
    ///
    /// If the file does not record a hot frame's start, it must record an earlier frame in the same segment. Its
    /// offsets for compacted nodes are never used.
    fn noted(&self, file: &IndexFile, frame: &Frame, nodes: Range<u64>) -> Result<u64> {
        let near = self.view.position_near(nodes.start)?;
        let end = file.footer.end;
        let is_in_place = near.segment == frame.start.segment;
        let ends_well = nodes.end < end.size || end == Position::start_of(frame.end.size);
        // A cold file may have been merged since the index was written, or since its segments were listed.
        if !frame.is_hot() && (ends_well || (frame.start.segment..frame.end.size).contains(&end.segment)) {
            file.frames_among(nodes)
        } else if frame.is_hot()
            && is_in_place
            && (ends_well || end == frame.end)
            && (near == frame.start || near.size < nodes.start)
        {
            Ok((near == frame.start).into())
        } else {
            Err(file.wrong("it misplaces a frame"))
        }
    }

    /// Returns the order-independent checksum (a product modulo a prime) of the index entries that these nodes require.
    ///
    /// A run's earlier nodes are taken from the index itself. The first wrong entry is still caught, because the
    /// entries that its node requires depend only on entries before it.
    fn product_of<'h>(
        &self,
        nodes: Range<u64>,
        heads: impl Iterator<Item = &'h Head<'h>>,
        runs: &mut RecentRuns,
    ) -> Result<u64> {
        let log = self.view.folder.config.id;
        let mut product = 1;
        for (id, head) in self.view.ids(nodes)?.iter().zip(heads) {
            let run = runs.advance(head, log, |run| self.view.run_before(run, head.index))?;
            entry::terms_of(head, id, log, run, |table, term| {
                product = self.fold(product, table, term, head.index)
            });
        }
        Ok(product)
    }

    pub fn finish(self) -> Result<()> {
        let files = || self.view.files.iter().zip(&self.expected);
        try_each(
            files().flat_map(|file| Table::ALL.map(|table| (file, table))),
            |((file, expected), table)| {
                let product = self.product_in(file, table)?;
                let found = &mut expected.lock().unwrap_or_else(PoisonError::into_inner).found;
                *found = multiply(*found, product);
                Ok::<_, Error>(())
            },
        )?;
        files().try_for_each(|(file, expected)| {
            let Expected { product, found, frames, error } =
                expected.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let mut noted = file.noted_frames();
            let in_order = noted.by_ref().is_sorted_by_key(u64::from_le_bytes);
            noted.finish()?;
            let differs = product != found || frames != file.footer.frames || !in_order;
            error
                .or_else(|| differs.then(|| file.wrong("its entries are not those of the nodes")))
                .map_or(Ok(()), Err)
        })
    }

    fn product_in(&self, file: &IndexFile, table: Table) -> Result<u64> {
        let mut entries = file.table(table);
        let mut passes_filter = file.filter_in_order(table);
        let mut product = 1;
        let mut last = 0;
        for entry in &mut entries {
            if std::mem::replace(&mut last, u64::from_le_bytes(entry)) > last {
                return Err(file.wrong("its entries are out of order"));
            }
            let term = entry::term(&entry);
            let index = file.footer.start + entry::position(&entry);
            if index >= file.footer.end.size || !passes_filter(term)? {
                return Err(file.wrong("an entry cannot be found"));
            }
            product = self.fold(product, table, term, index);
        }
        entries.finish().map(|()| product)
    }
}

//! What a file system keeps and forgets: the least that `docs/guarantees.md` assumes of one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use crate::dice::Dice;

#[derive(Clone, Default)]
pub struct Inode {
    /// What reading gives.
    pub cache: Vec<u8>,
    /// What a power cut is sure to leave.
    disk: Vec<u8>,
    /// Each unsynced sector's versions, any of which may have reached the disk.
    dirty: BTreeMap<usize, Vec<Vec<u8>>>,
    /// Sectors that a failed sync marked clean without writing them.
    stale: BTreeSet<usize>,
    /// The lengths that the file has had since it was synced.
    lengths: Vec<usize>,
    /// The process and the handle that hold its lock.
    pub lock: Option<(usize, u64)>,
}

fn padded(bytes: &[u8], sector: usize, size: usize) -> Vec<u8> {
    let mut contents = bytes.get(sector * size..).unwrap_or_default()
        [..size.min(bytes.len().saturating_sub(sector * size))]
        .to_vec();
    contents.resize(size, 0);
    contents
}

fn put(bytes: &mut [u8], sector: usize, contents: &[u8]) {
    let rest = bytes.get_mut(sector * contents.len()..).unwrap_or_default();
    let length = rest.len().min(contents.len());
    rest[..length].copy_from_slice(&contents[..length]);
}

impl Inode {
    pub fn write(&mut self, offset: usize, bytes: &[u8], sector_size: usize) {
        let (start, end) = (offset.min(self.cache.len()), offset + bytes.len());
        self.cache.resize(end.max(self.cache.len()), 0);
        self.cache[offset..end].copy_from_slice(bytes);
        self.touch(start..end, sector_size);
    }

    pub fn truncate(&mut self, length: usize, sector_size: usize) {
        let before = self.cache.len();
        self.cache.resize(length, 0);
        self.touch(length.min(before)..length.max(before), sector_size);
    }

    fn touch(&mut self, bytes: Range<usize>, size: usize) {
        for sector in (bytes.start / size..bytes.end.div_ceil(size)).filter(|_| !bytes.is_empty()) {
            self.dirty.entry(sector).or_default().push(padded(&self.cache, sector, size));
            self.stale.remove(&sector);
        }
        self.lengths.push(self.cache.len());
    }

    /// Writes the dirty sectors that `is_written` picks, and marks them all clean.
    fn write_back(&mut self, mut is_written: impl FnMut() -> bool) {
        self.disk.resize(self.cache.len(), 0);
        self.lengths.clear();
        for (sector, versions) in std::mem::take(&mut self.dirty) {
            match is_written() {
                true => put(&mut self.disk, sector, &versions[versions.len() - 1]),
                false => _ = self.stale.insert(sector),
            }
        }
    }

    pub fn sync(&mut self) {
        self.write_back(|| true);
    }

    /// As on Linux, the lost bytes can still be read for a while, and the next sync succeeds without them.
    pub fn fail_sync(&mut self, dice: &mut Dice) {
        let odds = dice.pick(&[1, 2]);
        self.write_back(|| !dice.one_in(odds));
    }

    /// Drops the file's clean pages, and says whether that lost anything.
    pub fn evict(&mut self, sector_size: usize) -> bool {
        let loses = !self.stale.is_empty();
        for sector in std::mem::take(&mut self.stale) {
            put(&mut self.cache, sector, &padded(&self.disk, sector, sector_size));
        }
        loses
    }

    /// `odds` is against each unsynced write having arrived. At 0, none has.
    pub fn cut_power(&mut self, dice: &mut Dice, odds: usize) {
        let arrives = |dice: &mut Dice| odds > 0 && !dice.one_in(odds + 1);
        let (synced, latest) = (self.disk.len(), self.cache.len());
        if !self.lengths.is_empty() && arrives(dice) {
            self.disk.resize(if arrives(dice) { latest } else { dice.pick(&self.lengths) }, 0);
        }
        // New space may show what the disk held before.
        if self.disk.len() > synced && dice.one_in(4) {
            dice.fill(&mut self.disk[synced..]);
        }
        for (&sector, versions) in &self.dirty {
            if arrives(dice) {
                put(
                    &mut self.disk,
                    sector,
                    &if arrives(dice) { versions[versions.len() - 1].clone() } else { dice.pick(versions) },
                );
            }
        }
        *self = Self { cache: self.disk.clone(), disk: std::mem::take(&mut self.disk), ..Self::default() };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    File(usize),
    Folder,
}

/// Names that change together. A rename is the only change of two.
type Change = Vec<(String, Option<Entry>)>;

#[derive(Clone, Default)]
pub struct Folder {
    /// Stands for its inode and time of birth.
    pub id: u64,
    pub names: BTreeMap<String, Entry>,
    disk: BTreeMap<String, Entry>,
    unsynced: Vec<Change>,
}

fn apply(names: &mut BTreeMap<String, Entry>, change: &Change) {
    for (name, entry) in change {
        match entry {
            Some(entry) => names.insert(name.clone(), *entry),
            None => names.remove(name),
        };
    }
}

impl Folder {
    pub fn change(&mut self, change: Change) {
        apply(&mut self.names, &change);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.disk.clone_from(&self.names);
        self.unsynced.clear();
    }

    /// Any of the unsynced changes may be kept, whatever their order.
    pub fn cut_power(&mut self, dice: &mut Dice, odds: usize) {
        for change in self.unsynced.drain(..).filter(|_| odds > 0 && !dice.one_in(odds + 1)) {
            apply(&mut self.disk, &change);
        }
        self.names.clone_from(&self.disk);
    }
}

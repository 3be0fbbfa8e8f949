//! A log's epochs: the records in its `epochs` file, and those that were evicted from there to the archive.

use std::ops::Range;

use super::{
    ages::Stamp,
    archived::ArchivedEpochs,
    record::{EpochRecord, RECORD_BYTES},
    slots::Slots,
    stamps::{PAGE_BYTES, Stamps},
};
use crate::{
    disk::{File, absent_as_none, interface::Access},
    error::{Error, LookupError, Result},
    log::{
        config::FixedSettings,
        folder::Folder,
        layout::{EPOCH_TIMES, EPOCHS},
    },
    parallel::pieces,
    segment::{Affected, Damage},
    verify::{Checkpoint, VerifierKey, time::epoch::SIGNED_BYTES},
};

/// The number of records that are read at once when many are wanted.
pub(crate) const RECORDS_AT_ONCE: u64 = 4096;

pub(crate) struct Epochs {
    pub(super) file: File,
    log: FixedSettings,
    pub(super) slots: Slots,
    /// The sizes and times of the evicted epochs, or `None` if there are no such epochs or that file is missing.
    stamps: Option<Stamps>,
    archived: ArchivedEpochs,
    /// Whether the file is known to keep its name through a power cut. An eviction may have died just after renaming it.
    is_name_synced: bool,
    pub last: EpochRecord,
    /// Whether a partial record follows the last whole one, as after a crash during sealing.
    pub is_torn: bool,
    /// The damage in a synced record after `last`, if there is any. `last` is then not the log's last epoch.
    pub lost: Option<Error>,
}

impl Epochs {
    /// Opens the file of epochs, of which at least `durable` records are known to have been synced.
    pub fn open(folder: &Folder, durable: u64) -> Result<Self> {
        let path = folder.path(EPOCHS);
        let log = folder.config.fixed_settings();
        let file = absent_as_none(folder.files.open(&path, Access::Read))?;
        let file = file.ok_or_else(|| Damage::new(&path, 0, Affected::None, "the file is missing"))?;
        let slots = Slots::of(&file.read(0, RECORD_BYTES as usize)?, log.id);
        // A replica writes many records at once, and its mark says how many count.
        let is_counted = folder.config.replica.is_some() && durable > slots.base;
        let size = file.size()?.min(if is_counted { slots.offset(durable) } else { u64::MAX });
        // A record is begun only once the one before it is synced.
        let synced = durable.max(slots.count_within(size.saturating_sub(1))).max(slots.base + 1);
        let read = |number| read(&file, slots, &log, number);
        let mut intact = (slots.base..slots.count_within(size)).rev().map(read);
        let last = intact.find(|read| !matches!(read, Err(Error::Damaged(_))));
        let last = last.unwrap_or_else(|| read(slots.base))?;
        let lost = (last.number + 1 < synced).then(|| read(last.number + 1).err()).flatten();

        let open_times = || absent_as_none(folder.files.open(&folder.path(EPOCH_TIMES), Access::Read));
        let times = if slots.base > 0 { open_times()? } else { None };
        Ok(Self {
            is_torn: size > slots.offset(last.number + 1),
            stamps: times.map(|file| Stamps { file, log: log.id, pages: slots.pages, count: slots.base }),
            archived: ArchivedEpochs::new(folder.archive.clone()),
            is_name_synced: slots.base == 0,
            file,
            log,
            slots,
            last,
            lost,
        })
    }

    /// Returns whether the `epochs` file is still the one that was opened, which an eviction replaces.
    pub fn is_current(&self, folder: &Folder) -> Result<bool> {
        Ok(folder.files.is_current(&self.file)?)
    }

    /// Writes and syncs `records`, the first of which is of epoch `number`, and cuts off whatever follows them. The caller
    /// must hold the write lock, and the file must be current.
    pub fn write(&self, folder: &Folder, number: u64, records: &[u8]) -> Result<()> {
        if !self.is_name_synced {
            folder.files.sync_dir(&folder.dir)?;
        }
        let file = folder.files.open(&self.file.path, Access::Write)?;
        let start = self.slots.offset(number);
        let end = start + records.len() as u64;
        if file.size()? > end {
            file.truncate(end)?;
        }
        file.write(start, records)?;
        Ok(file.sync()?)
    }

    /// Makes `sealed`, which was just written to the file, the last epoch.
    pub(crate) fn push(&mut self, sealed: EpochRecord) {
        self.last = sealed;
        self.is_torn = false;
        self.is_name_synced = true;
    }

    /// Returns the log's files of epochs, each with its name and the length that holds the epochs up to the last.
    pub fn files(&self) -> Result<Vec<(&'static str, &File, u64)>> {
        let mut files = vec![(EPOCHS, &self.file, self.slots.offset(self.count()))];
        if self.slots.base > 0 {
            files.push((EPOCH_TIMES, &self.stamps()?.file, self.slots.pages * PAGE_BYTES));
        }
        Ok(files)
    }

    /// Returns the digest and signature of an epoch that was signed by the same key as `checkpoint`. The signature
    /// covers the log's id, so it shows a verifier that the key belongs to this log.
    pub fn voucher(&self, checkpoint: &Checkpoint) -> Result<[u8; 96]> {
        let is_by_last = checkpoint.verify(&self.last.key).is_ok();
        let epoch = if is_by_last { self.last.clone() } else { self.newest_within(checkpoint.size().0)? };
        self.voucher_of(&epoch)
    }

    pub fn voucher_of(&self, epoch: &EpochRecord) -> Result<[u8; 96]> {
        Ok(epoch.voucher(&self.log, self.before(epoch.number)?.as_ref()))
    }

    pub fn count(&self) -> u64 {
        self.last.number + 1
    }

    /// Returns the number of the oldest epoch from which on every record is on this disk.
    pub fn first_local(&self) -> u64 {
        self.slots.base
    }

    /// Returns the record of an epoch, from the archive if it was evicted.
    pub fn get(&self, number: u64) -> Result<EpochRecord> {
        if number > self.last.number {
            return Err(LookupError::NoEpoch { asked: number, latest: self.last.number }.into());
        }
        if number >= self.slots.base {
            return read(&self.file, self.slots, &self.log, number);
        }
        if number == 0 {
            return Ok(self.kept()?.swap_remove(0));
        }
        let record = self.records(number..number + 1)?;
        EpochRecord::decode(&record, &self.log, number).ok_or_else(|| self.archived_damage(number))
    }

    fn before(&self, number: u64) -> Result<Option<EpochRecord>> {
        number.checked_sub(1).map(|previous| self.get(previous)).transpose()
    }

    /// Returns the records from before [`Self::first_local`] that are still on this disk: each key's first.
    pub fn kept(&self) -> Result<Vec<EpochRecord>> {
        let mut kept = Vec::<EpochRecord>::new();
        for offset in (1..=self.slots.kept).map(|slot| slot * RECORD_BYTES) {
            let record = self.file.read(offset, RECORD_BYTES as usize)?;
            let expected = kept.last().map_or(0..1, |last| last.number + 1..self.slots.base);
            let number = EpochRecord::stamp_in(&record, self.log.id).map(|stamp| stamp.sealed.epoch);
            let number = number.filter(|number| expected.contains(number));
            let damage =
                || Damage::new(&self.file.path, offset, Affected::None, "a key's first epoch is damaged");
            kept.push(
                number
                    .and_then(|number| EpochRecord::decode(&record, &self.log, number))
                    .ok_or_else(damage)?,
            );
        }
        Ok(kept)
    }

    /// Returns the record before that of epoch `number`, if there is one, and then that record without its checksum. With
    /// the log's settings before them, these are the bytes that the epoch's signature covers, and that signature.
    pub fn signed_bytes(&self, number: u64) -> Result<Vec<u8>> {
        let mut bytes = self.before(number)?.map_or_else(Vec::new, |previous| previous.record);
        bytes.extend(&self.get(number)?.record[..SIGNED_BYTES]);
        Ok(bytes)
    }

    pub fn check_signed(&self, number: u64) -> Result<()> {
        let previous = self.before(number)?;
        if self.get(number)?.is_signed(&self.log, previous.as_ref()) {
            return Ok(());
        }
        let cause = format!("epoch {number} is not signed by its key, or not with the settings in log.json");
        Err(self.damage(number, None, cause).into())
    }

    /// Checks what is left on this disk of the evicted epochs, as far as that is possible without the archive.
    pub fn check_evicted(&self) -> Result<()> {
        let base = self.slots.base;
        if base == 0 {
            return Ok(());
        }
        let mut last_size = None;
        let mut wrong = (base == self.last.number).then_some(base);
        self.stamps()?.each(&mut |stamp| {
            if last_size.replace(stamp.size) >= Some(stamp.size) {
                wrong.get_or_insert(stamp.sealed.epoch);
            }
        })?;
        let is_unsigned = |first: &EpochRecord| first.checkpoint().verify(&first.key).is_err();
        wrong = wrong.or(self.kept()?.into_iter().find(is_unsigned).map(|first| first.number));
        match wrong.or((last_size >= Some(self.get(base)?.end.size)).then_some(base)) {
            Some(number) => {
                Err(self.damage(number, None, format!("what is left here of epoch {number} is wrong")).into())
            }
            None => Ok(()),
        }
    }

    /// Returns the first epoch of each key that the log has had, oldest first.
    pub fn key_changes(&self) -> Result<Vec<EpochRecord>> {
        let mut changes = self.kept()?;
        let mut start = self.slots.base;
        while start < self.count() {
            let first = self.get(start)?;
            start = self.first_from(start + 1, |sealed| sealed.key != first.key)?;
            if changes.last().is_none_or(|last| last.key != first.key) {
                changes.push(first);
            }
        }
        Ok(changes)
    }

    /// Returns every key that the log has had, oldest first.
    pub fn keys(&self) -> Result<Vec<VerifierKey>> {
        Ok(self.key_changes()?.into_iter().map(|first| first.key).collect())
    }

    /// Returns the stored bytes of the records with these epoch numbers. Evicted ones come from the archive, and must
    /// have the sizes and times that are on this disk.
    pub fn records(&self, mut numbers: Range<u64>) -> Result<Vec<u8>> {
        let mut records = Vec::new();
        while !numbers.is_empty() && numbers.start < self.slots.base {
            let more = match numbers.start {
                0 => self.get(0)?.record,
                _ => self.fetch(&self.archived, numbers.start..numbers.end.min(self.slots.base))?,
            };
            numbers.start += more.len() as u64 / RECORD_BYTES;
            records.extend(more);
        }
        if !numbers.is_empty() {
            let length = (numbers.end - numbers.start) * RECORD_BYTES;
            records.extend(self.file.read(self.slots.offset(numbers.start), length as usize)?);
        }
        Ok(records)
    }

    /// Fetches the first record of `numbers` from the archive, and any number of the others.
    pub(super) fn fetch(&self, archived: &ArchivedEpochs, numbers: Range<u64>) -> Result<Vec<u8>> {
        let stamp = self.stamp(numbers.start)?;
        let bytes = archived.records_from(numbers.start, stamp.size, |size| self.first_reaching(size + 1))?;
        let stamps =
            bytes.chunks(RECORD_BYTES as usize).map(|record| EpochRecord::stamp_in(record, self.log.id));
        let is_sound = |(number, found): &(u64, Option<Stamp>)| {
            found.is_some_and(|found| {
                found.sealed.epoch == *number && (*number > numbers.start || found == stamp)
            })
        };
        match numbers.clone().zip(stamps).take_while(is_sound).count() {
            0 => Err(self.archived_damage(numbers.start)),
            count => Ok(bytes[..count * RECORD_BYTES as usize].into()),
        }
    }

    pub(super) fn archived_damage(&self, number: u64) -> Error {
        let cause = format!("the archive's record of epoch {number} is damaged, or is not this log's");
        self.damage(number, None, cause).into()
    }

    fn stamps(&self) -> Result<&Stamps> {
        let path = self.file.path.with_file_name(EPOCH_TIMES);
        Ok(self
            .stamps
            .as_ref()
            .ok_or_else(|| Damage::new(&path, 0, Affected::None, "the file is missing"))?)
    }

    /// Returns the time and size of an epoch, without the archive.
    pub fn stamp(&self, number: u64) -> Result<Stamp> {
        if number >= self.slots.base {
            return Ok(self.get(number)?.stamp());
        }
        self.stamps()?.last_where(|stamp| stamp.sealed.epoch <= number)
    }

    /// Calls `look` with the time and size of each epoch, in order. It is much faster than getting each record, and needs
    /// no archive.
    pub fn each_stamp(&self, mut look: impl FnMut(Stamp)) -> Result<()> {
        if self.slots.base > 0 {
            self.stamps()?.each(&mut look)?;
        }
        self.each_local_stamp(self.slots.base..self.count(), look)
    }

    pub(super) fn each_local_stamp(&self, numbers: Range<u64>, mut look: impl FnMut(Stamp)) -> Result<()> {
        for numbers in pieces(numbers, RECORDS_AT_ONCE) {
            let records = self.records(numbers.clone())?;
            let mut records = records.chunks(RECORD_BYTES as usize);
            for number in numbers {
                let quick = records.next().and_then(|record| EpochRecord::stamp_in(record, self.log.id));
                // Getting the record reports the damage.
                look(quick.map_or_else(|| self.stamp(number), Ok)?);
            }
        }
        Ok(())
    }

    /// Returns the number of the first epoch with at least `size` nodes, or the number of epochs if there is none.
    pub fn first_reaching(&self, size: u64) -> Result<u64> {
        match self.first_from(self.slots.base, |sealed| sealed.end.size >= size)? {
            _ if size == 0 => Ok(0),
            local if local > self.slots.base || local == 0 => Ok(local),
            _ => Ok(self.stamps()?.last_where(|stamp| stamp.size < size)?.sealed.epoch + 1),
        }
    }

    /// Returns the number of the first epoch from `start` on for which `is_past` holds, or the number of epochs if
    /// there is none. This is a binary search, so `is_past` must hold for every later epoch too.
    fn first_from(&self, start: u64, is_past: impl Fn(&EpochRecord) -> bool) -> Result<u64> {
        let mut numbers =
            if is_past(&self.last) { start..self.last.number } else { self.count()..self.count() };
        while !numbers.is_empty() {
            let middle = numbers.start.midpoint(numbers.end);
            if is_past(&self.get(middle)?) { numbers.end = middle } else { numbers.start = middle + 1 }
        }
        Ok(numbers.start)
    }

    /// Returns the range of the sealed nodes in the segment that holds sealed node `index`, or `None` if the record of
    /// the node's epoch was evicted.
    pub fn segment_of(&self, index: u64) -> Result<Option<Range<u64>>> {
        let Some(holder) = self.local(self.first_reaching(index + 1)?)? else { return Ok(None) };
        let next = self.first_from(holder.number + 1, |sealed| sealed.end.segment > holder.end.segment)?;
        Ok(Some(holder.end.segment..self.get(next - 1)?.end.size))
    }

    /// Returns the record of an epoch, or `None` if it was evicted.
    pub fn local(&self, number: u64) -> Result<Option<EpochRecord>> {
        (number >= self.slots.base).then(|| self.get(number)).transpose()
    }

    /// Returns the number of the newest epoch with at most `size` nodes.
    pub fn number_within(&self, size: u64) -> Result<u64> {
        Ok(self.first_reaching(size.saturating_add(1))?.saturating_sub(1))
    }

    /// Returns the newest epoch with at most `size` nodes, from the archive if it was evicted.
    pub fn newest_within(&self, size: u64) -> Result<EpochRecord> {
        self.get(self.number_within(size)?)
    }

    /// Returns the newest epoch with at most `size` nodes, or `None` if it was evicted.
    pub fn local_within(&self, size: u64) -> Result<Option<EpochRecord>> {
        let next = self.first_from(self.slots.base, |sealed| sealed.end.size > size)?;
        next.checked_sub(1).map_or(Ok(None), |number| self.local(number))
    }

    /// Returns the time and size of the newest epoch with at most `size` nodes, without the archive.
    pub fn stamp_within(&self, size: u64) -> Result<Stamp> {
        self.stamp(self.number_within(size)?)
    }

    /// Returns the numbers of the epochs that sealed `nodes`.
    pub fn sealing(&self, nodes: &Range<u64>) -> Result<Range<u64>> {
        Ok(self.first_reaching(nodes.start + 1)?..self.first_reaching(nodes.end + 1)?)
    }

    pub fn damage(&self, number: u64, nodes: Option<Range<u64>>, cause: String) -> Damage {
        let offset = if number < self.slots.base { 0 } else { self.slots.offset(number) };
        Damage::new(&self.file.path, offset, nodes.map_or(Affected::None, Affected::Among), cause)
    }
}

fn read(file: &File, slots: Slots, log: &FixedSettings, number: u64) -> Result<EpochRecord> {
    let offset = slots.offset(number);
    let cause = || format!("the record of epoch {number} is damaged or missing");
    EpochRecord::decode(&file.read(offset, RECORD_BYTES as usize)?, log, number)
        .ok_or_else(|| Damage::new(&file.path, offset, Affected::None, cause()).into())
}

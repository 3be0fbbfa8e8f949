//! Which epochs a repaired log is to have.

use std::collections::HashMap;

use super::job::Repair;
use crate::{
    disk::{absent_as_none, interface::Access},
    error::{KeyError, Result, top::unless_damaged},
    log::{
        config::FixedSettings,
        epoch::{
            extent::DurableMark,
            file::Epochs,
            record::{EpochRecord, RECORD_BYTES},
            slots::Slots,
        },
        layout::EPOCHS,
    },
    segment::{Affected, Damage, LogId},
    verify::VerifierKey,
};

pub(super) struct MergedEpochs {
    /// The current bytes of the log's epochs file.
    pub stored: Vec<u8>,
    /// What the log keeps of its evicted epochs, if they are to stay evicted.
    pub evicted: Option<EvictedEpochs>,
    /// The log's own epochs, with each damaged record taken from a source.
    pub own: Vec<EpochRecord>,
    /// The epochs of a source that is ahead of the log, or the reason why they are not trusted.
    pub newer: Option<Result<Vec<EpochRecord>>>,
}

/// The start of an epochs file from which records were evicted.
pub(super) struct EvictedEpochs {
    /// The bytes before the first record that stays.
    pub prefix: Vec<u8>,
    /// The keys that the evicted epochs had.
    pub keys: Vec<VerifierKey>,
    first_local: EpochRecord,
}

impl EvictedEpochs {
    /// Returns `None` if the log has evicted no epochs, or if what it keeps of them is damaged.
    fn of(repair: &Repair<'_>, stored: &[u8], slots: Slots) -> Result<Option<Self>> {
        let read = || {
            let epochs = Epochs::open(&repair.folder, 0)?;
            epochs.check_evicted()?;
            let prefix = stored[..slots.offset(slots.base) as usize].to_vec();
            let keys = epochs.kept()?.into_iter().map(|first| first.key).collect();
            Ok(Self { prefix, keys, first_local: epochs.get(slots.base)? })
        };
        Ok(unless_damaged((slots.base > 0).then(read).transpose())?.flatten())
    }
}

impl MergedEpochs {
    /// Gathers the log's epochs. Evicted ones are brought back if `needs_all` is set or the log's note of them is damaged.
    pub fn of(repair: &Repair<'_>, mark: Option<DurableMark>, needs_all: bool) -> Result<Self> {
        let path = repair.folder.path(EPOCHS);
        let log = repair.folder.config.fixed_settings();
        let file = absent_as_none(repair.folder.files.open(&path, Access::Read))?;
        let stored = file.map_or(Ok(Vec::new()), |file| file.read_all())?;
        let slots = Slots::of(&stored, log.id);
        let ours = by_number(&stored, log.id);
        // Only the last record can be torn, and not if the mark counts it.
        let begun = slots.count_within((stored.len() as u64).saturating_sub(1));
        let needed =
            mark.map_or(0, |mark| mark.epochs).max(begun).max(ours.keys().copied().max().unwrap_or(0)).max(1);
        let evicted = if needs_all { None } else { EvictedEpochs::of(repair, &stored, slots)? };
        let start = evicted.as_ref().map(|evicted| &evicted.first_local);
        let is_ours = |epoch: &EpochRecord| ours.get(&epoch.number) == Some(&&epoch.record[..]);
        let count = |epochs: &[EpochRecord]| epochs.last().map_or(0, |last| last.number + 1);

        let mut own = chain(&log, start, &[&stored]);
        let mut theirs = Vec::new();
        for (n, source) in repair.sources.iter().enumerate() {
            // A source's own evicted epochs are in the next source, its archive.
            let has_gap = n == 1
                && theirs.first().is_some_and(|first: &Vec<u8>| Slots::of(first, log.id).base > count(&own));
            if count(&own) < needed || repair.catches_up && (n == 0 || has_gap) {
                theirs.push(source.epochs()?);
            }
            if count(&own) < needed {
                own = chain(
                    &log,
                    start,
                    &[&stored].into_iter().chain(&theirs).map(Vec::as_slice).collect::<Vec<_>>(),
                );
                let end =
                    own.iter().rfind(|epoch| is_ours(epoch)).map_or(0, |last| last.number + 1).max(needed);
                own.retain(|epoch| epoch.number < end);
            }
        }
        if count(&own) < needed {
            let number = count(&own);
            let cause = format!("the record of epoch {number} is damaged or missing, and no copy has it");
            return Err(
                Damage::new(&path, slots.offset(number.max(slots.base)), Affected::None, cause).into()
            );
        }

        // Anyone can add epochs under a key of their own. The last one's key vouches for all the rest.
        let known = own.iter().rfind(|epoch| is_ours(epoch)).map_or(&log.key, |epoch| &epoch.key).clone();
        let trusted = |epochs: Vec<EpochRecord>| match epochs.last().map(|last| &last.key) {
            Some(key) if *key != known && !(repair.is_trusted)(key) => {
                Err(KeyError::Untrusted(key.clone().into()).into())
            }
            _ => Ok(epochs),
        };
        let own = trusted(own)?;
        let newer = theirs.first().filter(|_| repair.catches_up).map(|first| {
            let archived = theirs.get(1).filter(|_| Slots::of(first, log.id).base > 0);
            let copies = [first].into_iter().chain(archived).chain([&stored]);
            chain(&log, start, &copies.map(Vec::as_slice).collect::<Vec<_>>())
        });
        let size = |epochs: &[EpochRecord]| epochs.last().map(|last| last.end.size);
        let newer = newer.filter(|newer| size(newer) > size(&own)).map(trusted);
        Ok(Self { newer, own, evicted, stored })
    }

    pub fn own_size(&self) -> u64 {
        self.own.last().map_or(0, |last| last.end.size)
    }
}

/// Returns the intact records in a file of epochs, by their numbers.
fn by_number(records: &[u8], log: LogId) -> HashMap<u64, &[u8]> {
    let number = |record| EpochRecord::stamp_in(record, log).map(|stamp| (stamp.sealed.epoch, record));
    records.chunks_exact(RECORD_BYTES as usize).filter_map(number).collect()
}

/// Rebuilds the chain of epochs from `start` on, or from epoch 0, out of several copies of the `epochs` file. Each epoch
/// comes from the first copy in which it is validly signed as the successor of the one before.
fn chain(log: &FixedSettings, start: Option<&EpochRecord>, copies: &[&[u8]]) -> Vec<EpochRecord> {
    let copies: Vec<_> = copies.iter().map(|copy| by_number(copy, log.id)).collect();
    let mut epochs: Vec<_> = start.cloned().into_iter().collect();
    loop {
        let number = epochs.last().map_or(0, |last| last.number + 1);
        let mut decoded =
            copies.iter().filter_map(|copy| EpochRecord::decode(copy.get(&number)?, log, number));
        let Some(next) = decoded.find(|epoch| epoch.is_signed(log, epochs.last())) else { return epochs };
        epochs.push(next);
    }
}

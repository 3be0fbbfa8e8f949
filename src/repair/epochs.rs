//! Which epochs a repaired log is to have.

use super::job::Repair;
use crate::{
    disk::{absent_as_none, interface::Access},
    error::{KeyError, Result},
    log::{
        config::FixedSettings,
        epoch::{
            extent::DurableMark,
            record::{EpochRecord, RECORD_BYTES},
        },
        layout::EPOCHS,
    },
    segment::{Affected, Damage},
};

pub(super) struct MergedEpochs {
    /// The current bytes of the log's epochs file.
    pub stored: Vec<u8>,
    /// The log's own epochs, with each damaged record taken from a source.
    pub own: Vec<EpochRecord>,
    /// The epochs of a source that is ahead of the log, or the reason why they are not trusted.
    pub newer: Option<Result<Vec<EpochRecord>>>,
}

impl MergedEpochs {
    pub fn of(repair: &Repair<'_>, mark: Option<DurableMark>) -> Result<Self> {
        let path = repair.folder.path(EPOCHS);
        let log = repair.folder.config.fixed_settings();
        let file = absent_as_none(repair.folder.files.open(&path, Access::Read))?;
        let stored = file.map_or(Ok(Vec::new()), |file| file.read_all())?;
        // Only the last record can be torn, and not if the mark counts it.
        let begun = (stored.len() as u64).div_ceil(RECORD_BYTES);
        let needed = mark.map_or(0, |mark| mark.epochs).max(begun.saturating_sub(1)).max(1) as usize;

        let mut own = chain(&log, &[&stored]);
        let mut theirs = Vec::new();
        for (n, source) in repair.sources.iter().enumerate() {
            if own.len() < needed || n == 0 && repair.catches_up {
                theirs.push(source.epochs()?);
            }
            if own.len() < needed {
                own =
                    chain(&log, &[&stored].into_iter().chain(&theirs).map(Vec::as_slice).collect::<Vec<_>>());
                own.truncate(
                    own.iter()
                        .rposition(|epoch| is_in(&stored, epoch))
                        .map_or(0, |last| last + 1)
                        .max(needed),
                );
            }
        }
        if own.len() < needed {
            let cause =
                format!("the record of epoch {} is damaged or missing, and no copy has it", own.len());
            return Err(Damage::new(&path, own.len() as u64 * RECORD_BYTES, Affected::None, cause).into());
        }

        // Anyone can add epochs under a key of their own. The last one's key vouches for all the rest.
        let known =
            own.iter().rfind(|epoch| is_in(&stored, epoch)).map_or(&log.key, |epoch| &epoch.key).clone();
        let trusted = |epochs: Vec<EpochRecord>| match epochs.last().map(|last| &last.key) {
            Some(key) if *key != known && !(repair.is_trusted)(key) => {
                Err(KeyError::Untrusted(key.clone().into()).into())
            }
            _ => Ok(epochs),
        };
        let own = trusted(own)?;
        let newer =
            theirs.first().filter(|_| repair.catches_up).map(|theirs| chain(&log, &[theirs, &stored]));
        let size = |epochs: &[EpochRecord]| epochs.last().map(|last| last.end.size);
        Ok(Self { newer: newer.filter(|newer| size(newer) > size(&own)).map(trusted), own, stored })
    }

    pub fn own_size(&self) -> u64 {
        self.own.last().map_or(0, |last| last.end.size)
    }
}

fn record(records: &[u8], number: u64) -> Option<&[u8]> {
    records.chunks_exact(RECORD_BYTES as usize).nth(number as usize)
}

fn is_in(records: &[u8], epoch: &EpochRecord) -> bool {
    record(records, epoch.number) == Some(&epoch.record)
}

/// Rebuilds the chain of epochs from 0 on out of several copies of the `epochs` file. Each epoch comes from the first
/// copy in which it is validly signed as the successor of the one before.
fn chain(log: &FixedSettings, copies: &[&[u8]]) -> Vec<EpochRecord> {
    let mut epochs = Vec::new();
    loop {
        let number = epochs.len() as u64;
        let mut decoded =
            copies.iter().filter_map(|copy| EpochRecord::decode(record(copy, number)?, log, number));
        let Some(next) = decoded.find(|epoch| epoch.is_signed(log, epochs.last())) else { return epochs };
        epochs.push(next);
    }
}

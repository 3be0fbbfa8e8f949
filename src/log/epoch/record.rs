//! The file of epochs: one fixed-size signed record for each.

use std::ops::Range;

use bytes::Buf;
use sha2::{Digest, Sha256};

use super::ages::Stamp;
use crate::{
    disk::{File, absent_as_none, interface::Access},
    error::{EpochTime, Error, LookupError, Result},
    log::{config::FixedSettings, folder::Folder, layout::EPOCHS, secret_key::SecretKey},
    merkle::{hash::Hash, size::TreeSize},
    node::Time,
    parallel::pieces,
    segment::{
        Affected, Damage, Position,
        fields::{checked, take, with_checksum},
    },
    verify::{
        Checkpoint, VerifierKey,
        carried::epoch_message,
        time::epoch::{FIELD_BYTES, SIGNED_BYTES},
    },
};

pub(crate) const RECORD_BYTES: u64 = 236;

/// An epoch: one sealing of the log, with its number, its time and the checkpoint that it signed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Epoch {
    /// The epoch's position in the sequence. Epoch 0 is the empty log.
    pub number: u64,
    /// The time at which the epoch was sealed, by the writer's clock.
    pub time: Time,
    /// The signed size and root of the log at the end of the epoch.
    pub checkpoint: Checkpoint,
}

/// An epoch's signed, fixed-size record in the `epochs` file, with its decoded fields.
#[derive(Clone)]
pub(crate) struct EpochRecord {
    pub number: u64,
    pub time: Time,
    /// The position at which the epoch's last commit ends. The segments were synced up to here.
    pub end: Position,
    pub root: Hash,
    pub key: VerifierKey,
    tree_signature: [u8; 64],
    pub record: Vec<u8>,
}

impl EpochRecord {
    /// Builds and signs the record of the epoch that follows `previous`, or of epoch 0 if that is `None`.
    pub(crate) fn sign(
        folder: &Folder,
        key: &SecretKey,
        previous: Option<&Self>,
        end: Position,
        root: Hash,
    ) -> Result<Self> {
        let number = previous.map_or(0, |previous| previous.number + 1);
        let time = (folder.env.clock)();
        let log = folder.config.fixed_settings();
        let tree_signature = key.sign_tree(&folder.env, TreeSize(end.size), root)?;
        let counts = [number.to_le_bytes(), time.0.to_le_bytes()].concat();
        let key_bytes = key.public.bytes();
        let fields = [&counts[..], &end.encode(), &root.0, key_bytes, &tree_signature].concat();
        let signature = key.sign(&folder.env, &epoch_message(&log.id.0, &digest(&log, previous, &fields)))?;
        let record = with_checksum(&[&log.id.0], [&fields[..], &signature].concat());
        Ok(Self { number, time, end, root, key: key.public.clone(), tree_signature, record })
    }

    /// Decodes the record of epoch `number`, or returns `None` if the record is not intact.
    pub fn decode(record: &[u8], log: &FixedSettings, number: u64) -> Option<Self> {
        let rest = &mut checked(&[&log.id.0], record, RECORD_BYTES as usize)?;
        let sealed = Self {
            number: rest.get_u64_le(),
            time: Time(rest.get_i64_le()),
            end: Position::decode(rest)?,
            root: Hash(*take(rest)?),
            key: log.key.sibling(take(rest)?)?,
            tree_signature: *take(rest)?,
            record: record.to_vec(),
        };
        // Every search by size counts on epoch 0 being the empty log.
        (sealed.number == number && (number > 0 || sealed.end.size == 0)).then_some(sealed)
    }

    pub fn tree(&self) -> (TreeSize, Hash) {
        (TreeSize(self.end.size), self.root)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { sealed: EpochTime { epoch: self.number, time: self.time }, size: self.end.size }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::assemble(&self.key, TreeSize(self.end.size), self.root, &self.tree_signature)
    }

    pub fn epoch(&self) -> Epoch {
        Epoch { number: self.number, time: self.time, checkpoint: self.checkpoint() }
    }

    /// Returns whether the key that this record names signed it, as the successor of `previous` in this log.
    pub fn is_signed(&self, log: &FixedSettings, previous: Option<&Self>) -> bool {
        let (fields, signature) = self.record[..SIGNED_BYTES].split_at(FIELD_BYTES);
        (previous.is_some() || self.key == log.key)
            && self.checkpoint().verify(&self.key).is_ok()
            && self.key.signed(&epoch_message(&log.id.0, &digest(log, previous, fields)), signature)
    }
}

/// Returns the digest that an epoch's second signature covers: the settings and fields for which a checkpoint has no
/// room. The digest includes the previous record, so the last epoch's key vouches for every earlier epoch, whichever
/// key signed that epoch.
fn digest(log: &FixedSettings, previous: Option<&EpochRecord>, fields: &[u8]) -> [u8; 32] {
    let previous = previous.map_or(&[][..], |previous| &previous.record);
    Sha256::digest([&log.signed_bytes(), previous, fields].concat()).into()
}

pub(crate) struct Epochs {
    file: File,
    log: FixedSettings,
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
        // A replica writes many records at once, and its mark says how many count.
        let counted =
            if folder.config.replica.is_some() && durable > 0 { durable * RECORD_BYTES } else { u64::MAX };
        let size = file.size()?.min(counted);
        // A record is begun only once the one before it is synced.
        let synced = durable.max(size.div_ceil(RECORD_BYTES).saturating_sub(1)).max(1);
        let mut intact = (0..size / RECORD_BYTES).rev().map(|number| read(&file, &log, number));
        let last = intact.find(|read| !matches!(read, Err(Error::Damaged(_))));
        let last = last.unwrap_or_else(|| read(&file, &log, 0))?;
        let lost = (last.number + 1 < synced).then(|| read(&file, &log, last.number + 1).err()).flatten();
        Ok(Self { is_torn: size > (last.number + 1) * RECORD_BYTES, file, log, last, lost })
    }

    /// Makes `sealed`, which was just written to the file, the last epoch.
    pub(crate) fn push(&mut self, sealed: EpochRecord) {
        (self.last, self.is_torn) = (sealed, false);
    }

    /// Returns the digest and signature of an epoch that was signed by the same key as `checkpoint`. The signature
    /// covers the log's id, so it shows a verifier that the key belongs to this log.
    pub fn voucher(&self, checkpoint: &Checkpoint) -> Result<[u8; 96]> {
        let is_by_last = checkpoint.verify(&self.last.key).is_ok();
        let epoch = if is_by_last { self.last.clone() } else { self.newest_within(checkpoint.size().0)? };
        self.voucher_of(&epoch)
    }

    pub fn voucher_of(&self, epoch: &EpochRecord) -> Result<[u8; 96]> {
        let previous = epoch.number.checked_sub(1).map(|number| self.get(number)).transpose()?;
        let (fields, signature) = epoch.record[..SIGNED_BYTES].split_at(FIELD_BYTES);
        Ok([&digest(&self.log, previous.as_ref(), fields), signature]
            .concat()
            .try_into()
            .expect("the lengths are fixed"))
    }

    pub fn count(&self) -> u64 {
        self.last.number + 1
    }

    pub fn get(&self, number: u64) -> Result<EpochRecord> {
        if number > self.last.number {
            return Err(LookupError::NoEpoch { asked: number, latest: self.last.number }.into());
        }
        read(&self.file, &self.log, number)
    }

    /// Returns the record before that of epoch `number`, if there is one, and then that record without its checksum. With
    /// the log's settings before them, these are the bytes that the epoch's signature covers, and that signature.
    pub fn signed_bytes(&self, number: u64) -> Result<Vec<u8>> {
        let previous = number.checked_sub(1).map(|previous| self.get(previous)).transpose()?;
        Ok([
            previous.as_ref().map_or(&[][..], |previous| &previous.record),
            &self.get(number)?.record[..SIGNED_BYTES],
        ]
        .concat())
    }

    pub fn check_signed(&self, number: u64) -> Result<()> {
        let previous = number.checked_sub(1).map(|previous| self.get(previous)).transpose()?;
        if self.get(number)?.is_signed(&self.log, previous.as_ref()) {
            return Ok(());
        }
        let cause = format!("epoch {number} is not signed by its key, or not with the settings in log.json");
        Err(self.damage(number, None, cause).into())
    }

    /// Returns every key that the log has had, oldest first.
    pub fn keys(&self) -> Result<Vec<VerifierKey>> {
        let mut keys = Vec::new();
        let mut start = 0;
        while start < self.count() {
            let key = self.get(start)?.key;
            start = self.first_from(start + 1, |sealed| sealed.key != key)?;
            keys.push(key);
        }
        Ok(keys)
    }

    /// Returns the stored bytes of the records with these epoch numbers.
    pub fn records(&self, numbers: Range<u64>) -> Result<Vec<u8>> {
        Ok(self
            .file
            .read(numbers.start * RECORD_BYTES, ((numbers.end - numbers.start) * RECORD_BYTES) as usize)?)
    }

    /// Calls `look` with the time and size of each epoch, in order. It is much faster than getting each record.
    pub fn each_stamp(&self, mut look: impl FnMut(Stamp)) -> Result<()> {
        for numbers in pieces(0..self.count(), 4096) {
            let records = self.records(numbers.clone())?;
            let mut records = records.chunks(RECORD_BYTES as usize);
            for number in numbers {
                let quick = records.next().and_then(|record| {
                    let rest = &mut checked(&[&self.log.id.0], record, RECORD_BYTES as usize)?;
                    let sealed = EpochTime { epoch: rest.get_u64_le(), time: Time(rest.get_i64_le()) };
                    Some(Stamp { sealed, size: Position::decode(rest)?.size })
                });
                // Getting the record reports the damage.
                look(quick.map_or_else(|| self.get(number).map(|record| record.stamp()), Ok)?);
            }
        }
        Ok(())
    }

    /// Returns the number of the first epoch with at least `size` nodes, or the number of epochs if there is none.
    pub fn first_reaching(&self, size: u64) -> Result<u64> {
        self.first_from(0, |sealed| sealed.end.size >= size)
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

    /// Returns the range of the sealed nodes in the segment that holds sealed node `index`.
    pub fn segment_of(&self, index: u64) -> Result<Range<u64>> {
        let holder = self.get(self.first_reaching(index + 1)?)?;
        let next = self.first_from(holder.number + 1, |sealed| sealed.end.segment > holder.end.segment)?;
        Ok(holder.end.segment..self.get(next - 1)?.end.size)
    }

    /// Returns the newest epoch with at most `size` nodes.
    pub fn newest_within(&self, size: u64) -> Result<EpochRecord> {
        self.get(self.first_reaching(size.saturating_add(1))?.saturating_sub(1))
    }

    pub fn damage(&self, number: u64, nodes: Option<Range<u64>>, cause: String) -> Damage {
        Damage::new(
            &self.file.path,
            number * RECORD_BYTES,
            nodes.map_or(Affected::None, Affected::Among),
            cause,
        )
    }
}

fn read(file: &File, log: &FixedSettings, number: u64) -> Result<EpochRecord> {
    let offset = number.saturating_mul(RECORD_BYTES);
    let cause = || format!("the record of epoch {number} is damaged or missing");
    EpochRecord::decode(&file.read(offset, RECORD_BYTES as usize)?, log, number)
        .ok_or_else(|| Damage::new(&file.path, offset, Affected::None, cause()).into())
}

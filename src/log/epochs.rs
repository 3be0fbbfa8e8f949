//! The file of epochs: one fixed-size signed record for each.

use std::ops::Range;

use bytes::Buf;

use super::{
    Error, Result,
    folder::{Birth, Config, EPOCHS, Folder},
    signer::SecretKey,
};
use crate::{
    disk::{Access, File, absent_as_none},
    merkle::{Hash, TreeSize},
    node::Time,
    segment::{
        Affected, Damage, LogId, Position,
        fields::{checked, take, with_checksum},
    },
    verify::{Checkpoint, VerifierKey},
};

pub(crate) const RECORD_BYTES: u64 = 208;
/// A signed note cannot hold a zero byte, so this signature can never pass for a checkpoint's.
const SIGNATURE_DOMAIN: &[u8] = b"\0stepseal 1 epoch";

/// A signed state of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Epoch {
    /// Its place in the sequence. Epoch 0 is the empty log.
    pub number: u64,
    /// When it was sealed, by the writer's clock.
    pub time: Time,
    /// Its size and root, signed.
    pub checkpoint: Checkpoint,
}

/// An epoch as it is stored.
#[derive(Clone)]
pub(crate) struct Sealed {
    pub number: u64,
    pub time: Time,
    /// Where its last commit ends. The segments were synced up to here.
    pub end: Position,
    pub root: Hash,
    key_id: [u8; 4],
    tree_signature: [u8; 64],
    /// Covers all the rest and the log's fixed settings, since the checkpoint has no room for them.
    record_signature: [u8; 64],
}

impl Sealed {
    pub fn tree(&self) -> (TreeSize, Hash) {
        (TreeSize(self.end.size), self.root)
    }

    pub fn epoch(&self, key: &VerifierKey) -> Epoch {
        let checkpoint = Checkpoint::assemble(key, TreeSize(self.end.size), self.root, &self.tree_signature);
        Epoch { number: self.number, time: self.time, checkpoint }
    }

    pub fn is_signed_by(&self, key: &VerifierKey, log: &Birth) -> bool {
        self.key_id == key.id()
            && self.epoch(key).checkpoint.verify(key).is_ok()
            && key.signed(&self.message(log), &self.record_signature)
    }

    fn signed_fields(&self) -> Vec<u8> {
        let (number, time) = (self.number.to_le_bytes(), self.time.0.to_le_bytes());
        [&number[..], &time, &self.end.encode(), &self.root.0, &self.key_id, &self.tree_signature].concat()
    }

    fn message(&self, log: &Birth) -> Vec<u8> {
        let (reproducible, segment_size) = ([log.reproducible.into()], log.segment_size.to_le_bytes());
        [SIGNATURE_DOMAIN, &log.id.0, &reproducible, &segment_size, &self.signed_fields()].concat()
    }

    pub fn decode(record: &[u8], log: LogId) -> Option<Self> {
        let rest = &mut checked(&[&log.0], record, RECORD_BYTES as usize)?;
        Some(Self {
            number: rest.get_u64_le(),
            time: Time(rest.get_i64_le()),
            end: Position::decode(rest)?,
            root: Hash(*take(rest)?),
            key_id: *take(rest)?,
            tree_signature: *take(rest)?,
            record_signature: *take(rest)?,
        })
    }
}

pub(crate) struct Epochs {
    file: File,
    log: LogId,
    pub last: Sealed,
    /// Whether part of a record follows the last, as a crash while sealing leaves it.
    pub is_torn: bool,
}

impl Epochs {
    /// Opens the file, of which at least `durable` records are known to have been synced.
    pub fn open(folder: &Folder, durable: u64) -> Result<Self> {
        let (path, log) = (folder.path(EPOCHS), folder.config.id);
        let file = absent_as_none(folder.files.open(&path, Access::Read))?;
        let file = file.ok_or_else(|| Damage::new(&path, 0, Affected::None, "the file is missing"))?;
        let size = file.size()?;
        let newest = (size / RECORD_BYTES).max(durable).max(1) - 1;
        let last = match read(&file, log, newest) {
            Err(Error::Damaged(_)) if newest >= durable.max(1) && size.is_multiple_of(RECORD_BYTES) => {
                read(&file, log, newest - 1)
            }
            last => last,
        }?;
        Ok(Self { is_torn: size > (last.number + 1) * RECORD_BYTES, file, log, last })
    }

    pub fn count(&self) -> u64 {
        self.last.number + 1
    }

    pub fn get(&self, number: u64) -> Result<Sealed> {
        if number > self.last.number {
            return Err(Error::NoEpoch { asked: number, latest: self.last.number });
        }
        read(&self.file, self.log, number)
    }

    pub fn check_signed(&self, number: u64, config: &Config) -> Result<()> {
        if self.get(number)?.is_signed_by(&config.key, &config.birth()) {
            return Ok(());
        }
        let cause = format!("epoch {number} is not signed by the key, or not with the settings in log.json");
        Err(self.damage(number, None, cause).into())
    }

    /// The stored bytes of some records.
    pub fn records(&self, numbers: Range<u64>) -> Result<Vec<u8>> {
        Ok(self
            .file
            .read(numbers.start * RECORD_BYTES, ((numbers.end - numbers.start) * RECORD_BYTES) as usize)?)
    }

    /// The first epoch with at least `size` nodes, or the count if there is none.
    pub fn first_reaching(&self, size: u64) -> Result<u64> {
        let mut numbers =
            if size > self.last.end.size { self.count()..self.count() } else { 0..self.last.number };
        while !numbers.is_empty() {
            let middle = numbers.start.midpoint(numbers.end);
            if self.get(middle)?.end.size < size { numbers.start = middle + 1 } else { numbers.end = middle }
        }
        Ok(numbers.start)
    }

    /// The newest epoch with at most `size` nodes.
    pub fn newest_within(&self, size: u64) -> Result<Sealed> {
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

    /// The bytes of a new record.
    pub(super) fn record(
        folder: &Folder,
        key: &SecretKey,
        number: u64,
        end: Position,
        root: Hash,
    ) -> Vec<u8> {
        let (time, log) = ((folder.env.clock)(), folder.config.id);
        let tree_signature = key.sign_tree(TreeSize(end.size), root);
        let sealed = Sealed {
            number,
            time,
            end,
            root,
            key_id: key.public.id(),
            tree_signature,
            record_signature: [0; 64],
        };
        with_checksum(
            &[&log.0],
            [&sealed.signed_fields()[..], &key.sign(&sealed.message(&folder.config.birth()))].concat(),
        )
    }
}

fn read(file: &File, log: LogId, number: u64) -> Result<Sealed> {
    let offset = number.saturating_mul(RECORD_BYTES);
    let sealed = Sealed::decode(&file.read(offset, RECORD_BYTES as usize)?, log)
        .filter(|sealed| sealed.number == number);
    let cause = || format!("the record of epoch {number} is damaged or missing");
    sealed.ok_or_else(|| Damage::new(&file.path, offset, Affected::None, cause()).into())
}

//! The fixed-size signed record of an epoch.

use bytes::Buf;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ages::Stamp;
use crate::{
    error::{EpochTime, Result},
    log::{config::FixedSettings, folder::Folder, secret_key::SecretKey},
    merkle::{hash::Hash, size::TreeSize},
    node::Time,
    segment::{
        LogId, Position,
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

/// An epoch that is not signed yet. Signing is deterministic, so whoever signs it with the same key gets the same record.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnsignedEpoch {
    pub number: u64,
    pub time: Time,
    pub end: Position,
    pub root: Hash,
}

impl UnsignedEpoch {
    /// Returns the epoch that follows `previous`, or epoch 0 if that is `None`, dated now.
    pub fn after(folder: &Folder, previous: Option<&EpochRecord>, end: Position, root: Hash) -> Self {
        Self {
            number: previous.map_or(0, |previous| previous.number + 1),
            time: (folder.env.clock)(),
            end,
            root,
        }
    }

    pub fn tree(&self) -> (TreeSize, Hash) {
        (TreeSize(self.end.size), self.root)
    }
}

impl EpochRecord {
    /// Builds and signs the record of an epoch, as the successor of `previous`.
    pub(crate) fn sign(
        folder: &Folder,
        key: &SecretKey,
        previous: Option<&Self>,
        UnsignedEpoch { number, time, end, root }: UnsignedEpoch,
    ) -> Result<Self> {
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

    /// Returns the number, time and size in a record of the log `log`, or `None` if the record is not intact. It is much
    /// faster than decoding the record.
    pub fn stamp_in(record: &[u8], log: LogId) -> Option<Stamp> {
        let rest = &mut checked(&[&log.0], record, RECORD_BYTES as usize)?;
        let sealed = EpochTime { epoch: rest.get_u64_le(), time: Time(rest.get_i64_le()) };
        Some(Stamp { sealed, size: Position::decode(rest)?.size })
    }

    /// Returns the digest and signature of this epoch, which show a verifier that its key belongs to the log.
    pub fn voucher(&self, log: &FixedSettings, previous: Option<&Self>) -> [u8; 96] {
        let (fields, signature) = self.record[..SIGNED_BYTES].split_at(FIELD_BYTES);
        [&digest(log, previous, fields), signature].concat().try_into().expect("the lengths are fixed")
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

//! Steps made ready to commit. All the work that needs no lock happens here, on the caller's thread.

use std::sync::Arc;

use super::sender::Sender;
use crate::{
    error::Result,
    log::{env::Env, folder::Folder},
    masking::apply::Masks,
    node::{
        Content, Field, NodeId, Payloads, Precondition, Seed, Step, hash::Digest, header::adopted_by,
        invalid::Invalid, lanes, remains::Cover,
    },
    segment::fields::{put_sized, take_sized},
};

/// Steps that are ready to commit: encoded end to end in one buffer, with their seeds generated and their content
/// hashes computed.
#[derive(Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    encoded_steps: Vec<EncodedStep>,
    digests: Vec<Digest>,
    /// Each step's [`Cover`] (its nonce and payload commitments) if the log is encrypted, and otherwise empty.
    covers: Vec<Cover>,
    /// The ids that copied nodes claim to have, each with its step's position in the batch.
    claimed_ids: Vec<(usize, NodeId)>,
    /// Whether any step is a record that a log wrote about itself.
    has_records: bool,
    /// Whether any step is a copied node with an erased payload.
    pub has_erased: bool,
    /// Whether any step has a writer.
    pub has_writers: bool,
}

struct EncodedStep {
    start: usize,
    /// The byte lengths of the header, the three payloads, the parents' names, and the salts and commitments that
    /// replace a seed. No value is empty, so 0 means absent.
    lengths: [u32; 6],
    seed: Seed,
    given: Given,
}

/// What the sequencer must know about a step: which optional fields the step supplied itself, its precondition, and
/// whether a masking rule matched it.
#[derive(Clone, Copy)]
pub(crate) struct Given {
    pub parents: bool,
    pub time: bool,
    pub seed: bool,
    pub precondition: Precondition,
    /// Whether a masking rule matched text in the step. The text was replaced, unless the step is a copied node.
    pub matches_mask: bool,
}

/// A reference to one encoded and hashed step in a [`Batch`].
#[derive(Clone, Copy)]
pub(crate) struct Prepared<'a> {
    batch: &'a Batch,
    position: usize,
}

/// Collects steps into a [`Batch`].
pub(crate) struct BatchBuilder<'a> {
    env: &'a Env,
    is_reproducible: bool,
    is_encrypted: bool,
    pub masks: Arc<Masks>,
    sender: Option<&'a Sender>,
    batch: Batch,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(folder: &'a Folder, expected_bytes: usize) -> Result<Self> {
        let is_reproducible = folder.config.reproducible;
        let is_encrypted = folder.secrecy.is_encrypted();
        Ok(Self {
            is_reproducible,
            is_encrypted,
            masks: folder.masks()?,
            ..Self::plain(&folder.env, expected_bytes)
        })
    }

    /// Returns a builder that applies no log's settings or masking rules, for steps that are sent to a server.
    pub fn plain(env: &'a Env, expected_bytes: usize) -> Self {
        let batch = Batch { bytes: Vec::with_capacity(expected_bytes), ..Batch::default() };
        Self { env, is_reproducible: false, is_encrypted: false, masks: Arc::default(), sender: None, batch }
    }

    /// Returns a builder that treats every step as sent by `sender`, if there is one.
    pub fn sent_by(self, sender: Option<&'a Sender>) -> Self {
        Self { sender, ..self }
    }

    #[inline]
    pub fn push(&mut self, step: &Step<'_>) -> Result<(), Invalid> {
        match self.sender {
            Some(sender) => self.push_admitted(&sender.admit(step)?),
            None => self.push_admitted(step),
        }
    }

    #[inline]
    fn push_admitted(&mut self, step: &Step<'_>) -> Result<(), Invalid> {
        step.check()?;
        if self.masks.is_empty() || step.precondition == Precondition::Own {
            return self.encode(step, false);
        }
        if step.is_copy() {
            return self.encode(step, self.masks.find_any(step));
        }
        match self.masks.apply(step)? {
            Some(masked) => masked.check().and_then(|()| self.encode(&masked, true)),
            None => self.encode(step, false),
        }
    }

    fn encode(&mut self, step: &Step<'_>, matches_mask: bool) -> Result<(), Invalid> {
        self.batch.has_records |= step.header.is_record();
        self.batch.has_erased |= step.remains.is_some();
        self.batch.has_writers |= step.header.writer.is_some();
        let is_copy = step.is_copy();
        let reproducible = self.is_reproducible;
        let Batch { bytes, encoded_steps, claimed_ids, .. } = &mut self.batch;
        let start = bytes.len();
        let time = step.header.time.or_else(|| (!is_copy && !reproducible).then(&*self.env.clock));
        step.header.encode_at(time, bytes);
        let mut lengths = [(bytes.len() - start) as u32, 0, 0, 0, 0, 0];
        for (field, length) in Field::ALL.into_iter().zip(&mut lengths[1..]) {
            let Some(value) = &step.payloads[field] else { continue };
            *length = value.as_msgpack().len() as u32;
            match reproducible && !is_copy {
                true => bytes.extend_from_slice(value.sorted()?.as_msgpack()),
                false => bytes.extend_from_slice(value.as_msgpack()),
            }
        }
        let parents_start = bytes.len();
        for parent in step.parents.iter().flatten() {
            put_sized(bytes, parent.as_bytes());
        }
        lengths[4] = (bytes.len() - parents_start) as u32;

        let remnants_start = bytes.len();
        for remains in step.remains.iter() {
            remains.encode_fields(bytes);
        }
        lengths[5] = (bytes.len() - remnants_start) as u32;
        let seed = step.seed.unwrap_or(Seed(step.remains.as_ref().map_or([0; 16], |remains| remains.nonce)));

        claimed_ids.extend(step.id.map(|id| (encoded_steps.len(), id)));
        let given = Given {
            parents: step.parents.is_some(),
            time: step.header.time.is_some(),
            seed: is_copy,
            precondition: step.precondition,
            matches_mask,
        };
        encoded_steps.push(EncodedStep { start, lengths, seed, given });
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.batch.stored_bytes()
    }

    pub fn finish(self) -> Batch {
        self.seeded()()
    }

    /// Draws the steps' seeds, and returns a function that hashes the batch and may run on any thread.
    pub fn seeded(self) -> impl FnOnce() -> Batch + Send + use<> {
        let mut batch = self.batch;
        if !self.is_reproducible {
            let mut seeds = vec![[0; 16]; batch.encoded_steps.len()];
            (self.env.random)(seeds.as_flattened_mut());
            for (encoded, seed) in
                batch.encoded_steps.iter_mut().zip(seeds).filter(|(encoded, _)| !encoded.given.seed)
            {
                encoded.seed = Seed(seed);
            }
        }
        let is_encrypted = self.is_encrypted;
        move || {
            let contents: Vec<_> = batch.steps().map(Prepared::content).collect();
            (batch.digests, batch.covers) = if is_encrypted {
                lanes::digests_and_covers(&contents)
            } else {
                (lanes::content_digests(&contents), Vec::new())
            };
            batch
        }
    }
}

impl Batch {
    /// Returns the size of the encoded steps.
    #[cfg(feature = "net")]
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn len(&self) -> usize {
        self.encoded_steps.len()
    }

    /// Returns roughly how many bytes the batch adds to a segment.
    pub fn stored_bytes(&self) -> u64 {
        (self.bytes.len() + 56 * self.len() + size_of_val(&self.covers[..])) as u64
    }

    /// Returns how many adopted nodes must still follow an adoption record after this batch, given that `owed` were
    /// outstanding before the batch.
    pub fn owed_after(&self, owed: u64) -> u64 {
        if owed == 0 && !self.has_records {
            return 0;
        }
        self.steps()
            .fold(owed, |owed, step| owed.checked_sub(1).unwrap_or_else(|| adopted_by(step.content().header)))
    }

    /// Drops the first `count` steps.
    pub fn skip(&mut self, count: usize) {
        self.encoded_steps.drain(..count);
        self.digests.drain(..count);
        self.covers.drain(..count.min(self.covers.len()));
        self.claimed_ids.retain(|&(position, _)| position >= count);
        for (position, _) in self.claimed_ids.iter_mut() {
            *position -= count;
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = Prepared<'_>> {
        (0..self.len()).map(|position| Prepared { batch: self, position })
    }
}

impl<'a> Prepared<'a> {
    #[inline]
    fn parts(self) -> [&'a [u8]; 6] {
        let encoded = &self.batch.encoded_steps[self.position];
        let mut rest = &self.batch.bytes[encoded.start..];
        encoded.lengths.map(|length| rest.split_off(..length as usize).unwrap_or_default())
    }

    #[inline]
    pub fn content(self) -> Content<'a> {
        let [header, payloads @ .., _, remnants] = self.parts();
        let payloads = Payloads(payloads.map(|payload| (!payload.is_empty()).then_some(payload)));
        Content { header, seed: self.batch.encoded_steps[self.position].seed, payloads, remnants }
    }

    /// Returns the keys or ids that the step gave as its parents.
    #[inline]
    pub fn parent_names(self) -> impl Iterator<Item = &'a [u8]> {
        let [.., mut names, _] = self.parts();
        std::iter::from_fn(move || take_sized(&mut names))
    }

    pub fn given(self) -> Given {
        self.batch.encoded_steps[self.position].given
    }

    pub fn digest(self) -> &'a Digest {
        &self.batch.digests[self.position]
    }

    pub fn cover(self) -> Option<&'a Cover> {
        self.batch.covers.get(self.position)
    }

    /// Returns the step as the caller gave it, without the fields that the log filled in.
    #[cfg(feature = "net")]
    pub fn step(self) -> Result<Step<'a>, Invalid> {
        let content @ Content { header, seed, payloads, remnants } = self.content();
        let given = self.given();
        let mut header = crate::node::Header::decode(header)?;
        header.time = header.time.filter(|_| given.time);
        Ok(Step {
            header,
            parents: given.parents.then(|| self.parent_names().map(String::from_utf8_lossy).collect()),
            payloads: Payloads(payloads.0.map(|stored| stored.map(crate::node::Value::built))),
            seed: (given.seed && remnants.is_empty()).then_some(seed),
            remains: content.remains().map(Box::new),
            id: self.claimed_id(),
            precondition: given.precondition,
        })
    }

    pub fn claimed_id(self) -> Option<NodeId> {
        let ids = &self.batch.claimed_ids;
        ids.binary_search_by_key(&self.position, |&(position, _)| position).ok().map(|found| ids[found].1)
    }
}

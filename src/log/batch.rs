//! Steps made ready to commit. All the work that needs no lock happens here, on the caller's thread.

use super::folder::Folder;
use crate::{
    node::{
        Field, Invalid, NodeId, Payloads, Seed, Step, Terms,
        hash::{Content, Digest},
        lanes,
    },
    segment::fields::{put_sized, take_sized},
};

/// Steps, encoded end to end, with their seeds drawn and their content hashed.
#[derive(Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    drafts: Vec<Draft>,
    digests: Vec<Digest>,
    /// The ids that copies claim, by position.
    claimed_ids: Vec<(usize, NodeId)>,
}

struct Draft {
    start: usize,
    /// Of the header, the three payloads and the parents' names. No value is empty, so 0 means absent.
    lengths: [u32; 5],
    seed: Seed,
    given: Given,
}

/// Which of the fields that the log can fill in the step gave itself.
#[derive(Clone, Copy)]
pub(super) struct Given {
    pub parents: bool,
    pub time: bool,
    pub seed: bool,
    pub terms: Terms,
}

/// One step of a batch.
#[derive(Clone, Copy)]
pub(super) struct Prepared<'a> {
    batch: &'a Batch,
    position: usize,
}

/// Collects steps into a [`Batch`].
pub(crate) struct BatchBuilder<'a> {
    folder: &'a Folder,
    batch: Batch,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(folder: &'a Folder, expected_bytes: usize) -> Self {
        Self { folder, batch: Batch { bytes: Vec::with_capacity(expected_bytes), ..Batch::default() } }
    }

    pub fn push(&mut self, step: &Step<'_>) -> Result<(), Invalid> {
        step.check()?;
        let (is_copy, reproducible) = (step.seed.is_some(), self.folder.config.reproducible);
        let Batch { bytes, drafts, claimed_ids, .. } = &mut self.batch;
        let start = bytes.len();
        let time = step.header.time.or_else(|| (!is_copy && !reproducible).then(&*self.folder.env.clock));
        step.header.encode_at(time, bytes);
        let mut lengths = [(bytes.len() - start) as u32, 0, 0, 0, 0];
        for (field, length) in Field::ALL.into_iter().zip(&mut lengths[1..]) {
            let Some(value) = &step.payloads[field] else { continue };
            *length = value.as_msgpack().len() as u32;
            match reproducible && !is_copy {
                true => bytes.extend_from_slice(value.sorted()?.as_msgpack()),
                false => bytes.extend_from_slice(value.as_msgpack()),
            }
        }
        let parents_start = bytes.len();
        step.parents.iter().flatten().for_each(|parent| put_sized(bytes, parent.as_bytes()));
        lengths[4] = (bytes.len() - parents_start) as u32;

        claimed_ids.extend(step.id.map(|id| (drafts.len(), id)));
        let given = Given {
            parents: step.parents.is_some(),
            time: step.header.time.is_some(),
            seed: is_copy,
            terms: step.terms,
        };
        drafts.push(Draft { start, lengths, seed: step.seed.unwrap_or(Seed([0; 16])), given });
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.batch.stored_bytes()
    }

    pub fn finish(self) -> Batch {
        let mut batch = self.batch;
        if !self.folder.config.reproducible {
            let mut seeds = vec![[0; 16]; batch.drafts.len()];
            (self.folder.env.random)(seeds.as_flattened_mut());
            for (draft, seed) in batch.drafts.iter_mut().zip(seeds).filter(|(draft, _)| !draft.given.seed) {
                draft.seed = Seed(seed);
            }
        }
        batch.digests = lanes::content_digests(&batch.steps().map(Prepared::content).collect::<Vec<_>>());
        batch
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.drafts.len()
    }

    /// About what it adds to a segment.
    pub fn stored_bytes(&self) -> u64 {
        (self.bytes.len() + 56 * self.len()) as u64
    }

    /// Drops the first `count` steps.
    pub fn skip(&mut self, count: usize) {
        self.drafts.drain(..count);
        self.digests.drain(..count);
        self.claimed_ids.retain(|&(position, _)| position >= count);
        self.claimed_ids.iter_mut().for_each(|(position, _)| *position -= count);
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = Prepared<'_>> {
        (0..self.len()).map(|position| Prepared { batch: self, position })
    }
}

impl<'a> Prepared<'a> {
    #[inline]
    fn parts(self) -> [&'a [u8]; 5] {
        let draft = &self.batch.drafts[self.position];
        let mut rest = &self.batch.bytes[draft.start..];
        draft.lengths.map(|length| rest.split_off(..length as usize).unwrap_or_default())
    }

    #[inline]
    pub fn content(self) -> Content<'a> {
        let [header, payloads @ .., _] = self.parts();
        let payloads = Payloads(payloads.map(|payload| (!payload.is_empty()).then_some(payload)));
        Content { header, seed: self.batch.drafts[self.position].seed, payloads }
    }

    /// The keys or ids that the step gave as its parents.
    #[inline]
    pub fn parent_names(self) -> impl Iterator<Item = &'a [u8]> {
        let [.., mut names] = self.parts();
        std::iter::from_fn(move || take_sized(&mut names))
    }

    pub fn given(self) -> Given {
        self.batch.drafts[self.position].given
    }

    pub fn digest(self) -> &'a Digest {
        &self.batch.digests[self.position]
    }

    pub fn claimed_id(self) -> Option<NodeId> {
        let ids = &self.batch.claimed_ids;
        ids.binary_search_by_key(&self.position, |&(position, _)| position).ok().map(|found| ids[found].1)
    }
}

//! The result of a check that has passed.

use std::ops::Range;

use serde::Serialize;

use crate::{
    merkle::{hash::Hash, size::TreeSize},
    node::Index,
    verify::{
        Checkpoint, Citation, Citations, Cosignature, Discrepancy, OutsideTime, Times, Verdict, VerifierKey,
        VerifyError, VerifyOptions,
    },
};

/// The keys, checkpoint and cosignatures that a passed check rests on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Basis {
    /// Whether the result speaks for the log, as every one does but the proof of a fork.
    pub verified: bool,
    /// The kind of thing that was checked, in one word, such as `log` or `segment`.
    pub what: &'static str,
    /// The key that signed the checkpoint.
    pub key: VerifierKey,
    /// The checkpoint's tree size.
    pub size: TreeSize,
    /// The checkpoint's root hash.
    pub root: Hash,
    /// The size of the old checkpoint, if one was given.
    pub since: Option<TreeSize>,
    /// The witnesses' cosignatures, if a policy was checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witnesses: Option<Vec<Cosignature>>,
    /// The keys that were given, and signed nothing that was checked.
    pub unused_keys: Vec<VerifierKey>,
    /// The log's earlier keys that signed a part of what was checked, and were not given.
    pub keys_not_given: Vec<VerifierKey>,
    /// The other logs' steps that the evidence cites and proves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Cited>,
    /// The indexes of the citations whose proofs do not hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub false_citations: Vec<Index>,
    /// The number of citations that were not checked.
    #[serde(skip)]
    pub unchecked_citations: u64,
}

/// A cited step, and whether the verifier trusts the key that signed it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cited {
    /// The step, and the key that signed it.
    #[serde(flatten)]
    pub citation: Citation,
    /// Whether that key is among those that the verifier gave.
    pub key_given: bool,
}

impl Basis {
    /// Describes a check that rests on `checkpoint`, which `key` signed. `others` are the keys that signed other parts of
    /// what was checked. It fails if the checkpoint does not meet the policy.
    pub(crate) fn new(
        what: &'static str,
        (key, checkpoint): (&VerifierKey, &Checkpoint),
        others: &[VerifierKey],
        options: &VerifyOptions,
    ) -> Result<Self, VerifyError> {
        let trusted = options.trusted_keys();
        let old = options.since.as_ref().and_then(|since| since.verify(&trusted).ok());
        let is_used = |given: &VerifierKey| {
            given == key || others.contains(given) || old.as_ref().is_some_and(|old| old.key() == given)
        };
        Ok(Self {
            verified: true,
            what,
            key: key.clone(),
            size: checkpoint.size(),
            root: checkpoint.root(),
            since: options.since.as_ref().map(Checkpoint::size),
            witnesses: options.policy.as_ref().map(|policy| policy.check(checkpoint)).transpose()?,
            unused_keys: options.keys.iter().filter(|given| !is_used(given)).cloned().collect(),
            keys_not_given: others
                .iter()
                .filter(|other| !trusted.is_empty() && !trusted.contains(other))
                .cloned()
                .collect(),
            citations: Vec::new(),
            false_citations: Vec::new(),
            unchecked_citations: 0,
        })
    }

    /// Adds the evidence's citations. A key that signed a cited step is not unused.
    pub(crate) fn citing(mut self, citations: Citations, options: &VerifyOptions) -> Self {
        let trusted = options.trusted_keys();
        self.unused_keys.retain(|given| citations.proven.iter().all(|citation| citation.key != *given));
        let cited = |citation: Citation| Cited { key_given: trusted.contains(&citation.key), citation };
        Self {
            citations: citations.proven.into_iter().map(cited).collect(),
            false_citations: citations.false_ones,
            unchecked_citations: citations.unchecked,
            ..self
        }
    }
}

/// The result of checking a proof, checkpoint, bundle or cold file that has passed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proven {
    /// The keys, checkpoint and cosignatures that the result rests on.
    pub basis: Basis,
    /// The statement that the file proves. For a cold file, this is the file's checkpoint.
    pub verdict: Verdict,
    /// When the newest node that the verdict is about existed. For a period, this is its end.
    pub dated: Dated,
    /// The nodes that the file is proven to hold, if it is a cold file.
    pub segment: Option<ColdContents>,
}

/// What is known of when a node, and so all that came before it, existed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Dated {
    /// The claimed time, the time of sealing and the earliest trusted outside time.
    #[serde(flatten)]
    pub times: Times,
    /// The witnesses or the timestamp authority whose clock gave the outside time.
    pub outside_by: Option<String>,
    /// Each way in which the times disagree.
    pub discrepancies: Vec<Discrepancy>,
    /// Whether the evidence has outside times that the verifier had no means to check.
    pub unchecked: bool,
}

impl Dated {
    /// Joins a node's own `times` with the earliest of some trusted outside times.
    pub(crate) fn new(times: Times, outside: &[OutsideTime], unchecked: bool) -> Self {
        let earliest = outside.iter().min_by_key(|outside| outside.time);
        let times = Times { outside: earliest.map(|earliest| earliest.time), ..times };
        let outside_by = earliest.map(|earliest| earliest.by.clone());
        Self { times, outside_by, discrepancies: times.discrepancies().collect(), unchecked }
    }
}

/// What a cold file is proven to hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColdContents {
    /// The indexes of the file's nodes.
    pub nodes: Range<u64>,
    /// The number of erased payloads. Each is covered by an erasure record that a trusted key signed.
    pub erased: u64,
    /// Whether the payloads are encrypted and the secret was unavailable, so that only their checksums were checked.
    pub is_locked: bool,
}

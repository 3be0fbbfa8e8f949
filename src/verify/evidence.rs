//! Checking a file without knowing beforehand what it is.

use std::str::FromStr;

use super::{
    bundle::Bundle,
    checkpoint::Checkpoint,
    consistency::{self, ConsistencyProof},
    error::VerifyError,
    fork::{self, ForkProof},
    inclusion::{self, InclusionProof},
    key::Trusted,
    lines::{Lines, decimal},
    state::{self, StateProof},
    verdict::Verdict,
};

/// A proof, checkpoint or bundle of any kind, parsed but not yet verified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// A proof that a node is in the log.
    Inclusion(Box<InclusionProof>),
    /// A proof that the log only grew between two checkpoints.
    Consistency(ConsistencyProof),
    /// A signed statement that the log had a certain size and root.
    Checkpoint(Checkpoint),
    /// A proof that the log's key signed two conflicting histories.
    Fork(Box<ForkProof>),
    /// A proof of what a run, tag or page was at a snapshot.
    State(Box<StateProof>),
    /// A proof that some nodes are a whole run, a node with all its causes, or an ancestor and its descendant.
    Bundle(Box<Bundle>),
}

impl Evidence {
    /// Parses a bundle, or any other kind of evidence as UTF-8 text, without verifying it. It fails if the input is of
    /// no known kind, is too large or malformed, or is a period's bundle, which a
    /// [`PeriodFile`](super::PeriodFile) reads.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, VerifyError> {
        match Bundle::is_start(bytes) {
            true => Ok(Self::Bundle(Bundle::from_bytes(bytes)?.into())),
            false => String::from_utf8_lossy(bytes).parse(),
        }
    }

    /// Returns whether a file that starts with these bytes is a proof of a node, of a state or of growth.
    pub fn is_start_of_proof(bytes: &[u8]) -> bool {
        let starts = [inclusion::FIRST_LINE, state::FIRST_LINE, consistency::FIRST_WORD];
        starts.iter().any(|start| bytes.starts_with(start.as_bytes()))
    }

    /// Returns the checkpoint on which the evidence rests, not yet verified. For a fork, this is the larger checkpoint.
    pub fn checkpoint(&self) -> &Checkpoint {
        match self {
            Self::Inclusion(proof) => proof.checkpoint(),
            Self::Consistency(proof) => &proof.checkpoint,
            Self::Checkpoint(checkpoint) => checkpoint,
            Self::Fork(proof) => &proof.larger,
            Self::State(proof) => proof.checkpoint(),
            Self::Bundle(bundle) => bundle.checkpoint(),
        }
    }

    /// Verifies the evidence against `keys`. If `since` is given, success also means that the evidence's checkpoint
    /// extends `since`. It fails if the evidence does not verify, if a consistency proof has no `since`, or if the
    /// evidence cannot show that its checkpoint extends `since`.
    pub fn verify(&self, keys: impl Trusted, since: Option<&Checkpoint>) -> Result<Verdict, VerifyError> {
        let verdict = match (self, since) {
            (Self::Consistency(proof), Some(old)) => return proof.verify(&keys, old).map(Verdict::Extended),
            (Self::Consistency(proof), None) => return Err(VerifyError::NeedsOldCheckpoint(proof.old_size)),
            (Self::Fork(proof), None) => Verdict::Forked(proof.verify(&keys)?),
            (Self::Fork(_), Some(_)) => return Err(VerifyError::NeedsConsistencyProof),
            (Self::Inclusion(proof), _) => Verdict::Included(proof.verify(&keys)?.into()),
            (Self::State(proof), _) => Verdict::Stated(proof.verify(&keys)?.into()),
            (Self::Bundle(bundle), _) => Verdict::Bundled(bundle.verify(&keys)?.into()),
            (Self::Checkpoint(checkpoint), _) => Verdict::Signed(checkpoint.verify(&keys)?),
        };
        if let Some(old) = since {
            ConsistencyProof::check_trivial(old, self.checkpoint(), &keys)?;
        }
        Ok(verdict)
    }
}

impl FromStr for Evidence {
    type Err = VerifyError;

    /// Parses any kind of evidence but a bundle, without verifying it. It fails if the text is of no known kind, or is
    /// too large or not in its form. None of that says anything against a log.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        parse(text).map_err(|error| match error {
            VerifyError::Malformed(cause) => VerifyError::Garbled(cause),
            other => other,
        })
    }
}

fn parse(text: &str) -> Result<Evidence, VerifyError> {
    const FIRST_LINES: [&str; 3] = [fork::FIRST_LINE, state::FIRST_LINE, inclusion::FIRST_LINE];
    let mut lines = Lines::new(text)?;
    let first = lines.next().unwrap_or_default();
    let has_other_version = |known: &&str| {
        first
            .strip_prefix(known.trim_end_matches(char::is_numeric))
            .is_some_and(|rest| decimal(rest).is_some())
    };
    match (first, lines.next()) {
        _ if first.starts_with(consistency::FIRST_WORD) => text.parse().map(Evidence::Consistency),
        (_, Some(second)) if decimal(second).is_some() => text.parse().map(Evidence::Checkpoint),
        (fork::FIRST_LINE, _) => Ok(Evidence::Fork(Box::new(text.parse()?))),
        (state::FIRST_LINE, _) => Ok(Evidence::State(Box::new(text.parse()?))),
        (inclusion::FIRST_LINE, _) => Ok(Evidence::Inclusion(Box::new(text.parse()?))),
        _ if Bundle::is_start(first.as_bytes()) => {
            Err(VerifyError::Garbled("a bundle is not text, and this one was saved as text"))
        }
        _ if FIRST_LINES.iter().any(has_other_version) => Err(VerifyError::NewerFormat),
        _ if FIRST_LINES.iter().any(|known| text.contains(known)) => {
            Err(VerifyError::Garbled("there is a proof in it, but not on lines of its own from the start"))
        }
        _ => Err(VerifyError::Unrecognised),
    }
}

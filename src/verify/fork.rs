//! Proof that one key signed two histories.

use std::{fmt, str::FromStr};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint, write_hashes_and_checkpoint},
    error::VerifyError,
    key::Trusted,
    lines::Lines,
};
use crate::merkle::{self, hash::Hash, subtrees::Subtrees};

pub(super) const FIRST_LINE: &str = "stepseal fork v1";

/// An unverified claim that a log has forked: the larger checkpoint's tree does not start with the smaller checkpoint's
/// tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForkProof {
    /// The smaller of the two conflicting checkpoints. The two may have the same size.
    pub smaller: Checkpoint,
    /// The larger of the two conflicting checkpoints. The two may have the same size.
    pub larger: Checkpoint,
    /// The root that the larger tree has at the smaller checkpoint's size.
    prefix: Hash,
    /// The consistency proof from `prefix` to the larger tree.
    hashes: Vec<Hash>,
}

/// Two checkpoints, signed by one key, that cannot both be true.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenFork {
    /// The smaller of the two conflicting checkpoints. The two may have the same size.
    pub smaller: VerifiedCheckpoint,
    /// The larger of the two conflicting checkpoints. The two may have the same size.
    pub larger: VerifiedCheckpoint,
}

impl ForkProof {
    /// Builds the proof that two checkpoints conflict, or returns `None` if `larger` extends `smaller`. `tree` is the
    /// tree of `larger`, and is not read if the sizes are equal. It fails if `tree` cannot supply a hash.
    ///
    /// # Panics
    /// If `smaller` covers more nodes than `larger`.
    pub fn between<T: Subtrees + ?Sized>(
        smaller: &Checkpoint,
        larger: &Checkpoint,
        tree: &T,
    ) -> Result<Option<Self>, T::Error> {
        let prefix =
            if smaller.size() == larger.size() { larger.root() } else { merkle::root(tree, smaller.size())? };
        if prefix == smaller.root() {
            return Ok(None);
        }
        let hashes = merkle::prove_consistency(tree, smaller.size(), larger.size())?;
        Ok(Some(Self { smaller: smaller.clone(), larger: larger.clone(), prefix, hashes }))
    }

    /// Verifies that the log has forked. It fails unless the same trusted key signed both checkpoints, and the proof
    /// shows that the larger tree does not start with the smaller tree.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenFork, VerifyError> {
        let larger = self.larger.verify_any_origin(&keys)?;
        let smaller = self.smaller.verify_any_origin(larger.key())?;
        if smaller.origin() != larger.origin() {
            return Err(VerifyError::NoFork("the two checkpoints are of different logs"));
        }
        if merkle::check_consistency(&self.hashes, (smaller.size(), self.prefix), larger.tree()).is_err() {
            return Err(VerifyError::NoFork("its hashes do not lead to the larger checkpoint's root"));
        }
        if self.prefix == smaller.root() {
            return Err(VerifyError::NoFork("the larger checkpoint extends the smaller"));
        }
        Ok(ProvenFork { smaller, larger })
    }
}

impl FromStr for ForkProof {
    type Err = VerifyError;

    /// Parses a fork proof without verifying it. It fails if the text is too large or malformed.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let mut lines = Lines::new(text)?;
        let prefix = lines
            .next()
            .filter(|&first| first == FIRST_LINE)
            .and_then(|_| Hash::from_base64(lines.after("prefix ")?));
        let prefix =
            prefix.ok_or(VerifyError::Malformed("a fork's second line is `prefix` and a base64 hash"))?;
        let hashes = lines.hashes()?;
        let mut empty_lines = 0;
        // A checkpoint has one empty line of its own.
        let larger = Checkpoint::read(lines.by_ref().take_while(|line| {
            empty_lines += usize::from(line.is_empty());
            empty_lines < 2
        }))?;
        Ok(Self { smaller: Checkpoint::read(lines)?, larger, prefix, hashes })
    }
}

impl fmt::Display for ForkProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{FIRST_LINE}\nprefix {}", self.prefix)?;
        write_hashes_and_checkpoint(&self.hashes, &self.larger, f)?;
        write!(f, "\n{}", self.smaller)
    }
}

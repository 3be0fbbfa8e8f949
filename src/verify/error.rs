//! Why evidence is not accepted.

use crate::{
    merkle::{BadProof, size::TreeSize},
    node::invalid::Invalid,
};

/// Why something was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The text is not a verifier key.
    #[error("not a verifier key: {0}")]
    BadKey(&'static str),
    /// The text is no kind of evidence.
    #[error("this is no proof, checkpoint or bundle")]
    Unrecognised,
    /// The text starts as a proof or checkpoint, but breaks its format.
    #[error("malformed: {0}")]
    Malformed(&'static str),
    /// The proof's node breaks the node format.
    #[error("the node in the proof is malformed: {0}")]
    Node(#[from] Invalid),
    /// The checkpoint is another log's.
    #[error("the checkpoint is of the log {origin:?}, but the key is for {expected:?}")]
    OtherLog {
        /// The log that the checkpoint names.
        origin: String,
        /// The log that the key names.
        expected: String,
    },
    /// The checkpoint has no signature by the key.
    #[error(
        "the checkpoint is not signed by this key; if the log's key was rotated, give the old and the new one"
    )]
    Unsigned,
    /// A payload is gone by a record that another key signed.
    #[error("payloads were erased under another key; if the log's key was rotated, give the later one too")]
    UnknownEraser,
    /// The key's signature does not match.
    #[error("the checkpoint's signature is wrong: it was changed after signing")]
    BadSignature,
    /// The inclusion proof does not hold.
    #[error("the proof does not show that what it holds is in the log: {0}")]
    NotIncluded(BadProof),
    /// The consistency proof does not hold.
    #[error("the proof does not show that the log extends the old checkpoint: {0}")]
    NotConsistent(BadProof),
    /// The consistency proof starts somewhere else than the old checkpoint.
    #[error("the proof starts at size {proof}, but the old checkpoint has size {checkpoint}")]
    OtherStart {
        /// Where the proof starts.
        proof: TreeSize,
        /// The old checkpoint's size.
        checkpoint: TreeSize,
    },
    /// A consistency proof was given without the checkpoint that it starts from.
    #[error("a consistency proof is checked against the checkpoint of size {0} that you kept")]
    NeedsOldCheckpoint(TreeSize),
    /// An old checkpoint was given with evidence that cannot connect to it.
    #[error("only a consistency proof can show that this checkpoint extends the old one")]
    NeedsConsistencyProof,
    /// The evidence of a fork does not hold.
    #[error("this does not show a fork: {0}")]
    NoFork(&'static str),
    /// A claim about a snapshot's state does not hold.
    #[error("the proof does not show what the snapshot holds: {0}")]
    NotStated(&'static str),
    /// A bundle's nodes are in the log, but are not what it claims.
    #[error("the bundle's nodes are not what it claims: {0}")]
    NotWhole(&'static str),
    /// The text is not a policy.
    #[error("line {0} of the policy {1}")]
    BadPolicy(usize, &'static str),
    /// A witness's signature does not match.
    #[error("the cosignature of {0:?} is wrong: it was changed after signing")]
    BadCosignature(String),
    /// Too few of a policy's witnesses have cosigned.
    #[error("too few witnesses have cosigned the checkpoint for the policy's quorum; it has {0} of them")]
    NoQuorum(usize),
}

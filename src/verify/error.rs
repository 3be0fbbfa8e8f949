//! Why evidence is not accepted.

use crate::{
    merkle::{BadProof, size::TreeSize},
    node::invalid::Invalid,
};

/// The reason why a key, policy, checkpoint, proof or bundle was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The text is not a verifier key.
    #[error("not a verifier key: {0}")]
    BadKey(&'static str),
    /// The input is not any known kind of proof, checkpoint or bundle.
    #[error("this is no proof, checkpoint or bundle")]
    Unrecognised,
    /// A proof, checkpoint or bundle breaks its format.
    #[error("malformed: {0}")]
    Malformed(&'static str),
    /// The proof's node breaks the node format.
    #[error("the node in the proof is malformed: {0}")]
    Node(#[from] Invalid),
    /// The checkpoint belongs to a different log than the expected one.
    #[error("the checkpoint is of the log {origin:?}, but the key is for {expected:?}")]
    OtherLog {
        /// The log that the checkpoint names.
        origin: String,
        /// The log that the key names.
        expected: String,
    },
    /// The checkpoint has no signature by a trusted key.
    #[error(
        "the checkpoint is not signed by this key; if the log's key was rotated, give the old and the new one"
    )]
    Unsigned,
    /// A payload was erased by a record that no trusted key signed.
    #[error("payloads were erased under another key; if the log's key was rotated, give the later one too")]
    UnknownEraser,
    /// A trusted key's signature does not match the checkpoint.
    #[error("the checkpoint's signature is wrong: it was changed after signing")]
    BadSignature,
    /// The inclusion proof does not hold.
    #[error("the proof does not show that what it holds is in the log: {0}")]
    NotIncluded(BadProof),
    /// The consistency proof does not hold.
    #[error("the proof does not show that the log extends the old checkpoint: {0}")]
    NotConsistent(BadProof),
    /// The consistency proof starts at a different size than the old checkpoint has.
    #[error("the proof starts at size {proof}, but the old checkpoint has size {checkpoint}")]
    OtherStart {
        /// The tree size at which the proof starts.
        proof: TreeSize,
        /// The old checkpoint's size.
        checkpoint: TreeSize,
    },
    /// A consistency proof was given without the checkpoint that it starts from.
    #[error("a consistency proof is checked against the checkpoint of size {0} that you kept")]
    NeedsOldCheckpoint(TreeSize),
    /// An old checkpoint was given, but this kind of evidence cannot show that the log extends it.
    #[error("only a consistency proof can show that this checkpoint extends the old one")]
    NeedsConsistencyProof,
    /// The evidence of a fork does not hold.
    #[error("this does not show a fork: {0}")]
    NoFork(&'static str),
    /// A claim about a snapshot's state does not hold.
    #[error("the proof does not show what the snapshot holds: {0}")]
    NotStated(&'static str),
    /// A bundle's nodes are in the log, but are not what the bundle claims.
    #[error("the bundle's nodes are not what it claims: {0}")]
    NotWhole(&'static str),
    /// The text is not a valid policy. The fields are the line number and the problem.
    #[error("line {0} of the policy {1}")]
    BadPolicy(usize, &'static str),
    /// The cosignature of the named witness does not match the checkpoint.
    #[error("the cosignature of {0:?} is wrong: it was changed after signing")]
    BadCosignature(String),
    /// Too few of a policy's witnesses have cosigned. The field is the number that have.
    #[error("too few witnesses have cosigned the checkpoint for the policy's quorum; it has {0} of them")]
    NoQuorum(usize),
}

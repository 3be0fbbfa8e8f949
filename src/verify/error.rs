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
    /// A file is not in the form of any evidence, as after a mail program or an editor has changed it. This says
    /// nothing against the log.
    #[error(
        "{0}; if the file came in the text of a mail, or was edited or cut short, get it again as an attachment"
    )]
    Garbled(&'static str),

    /// The evidence is in a newer format.
    #[error("it is in the format of a newer Stepseal; upgrade Stepseal to check it")]
    NewerFormat,

    /// Reading a file failed. The string is the cause.
    #[error("it cannot be read: {0}")]
    Unreadable(String),

    /// What was asked cannot be done with this evidence. The string says why.
    #[error("{0}")]
    Unsuitable(String),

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
    /// The epoch that ends a period is not signed by any of the trusted keys.
    #[error(
        "the period was sealed under another key; if the log's key was rotated, give the earlier one too"
    )]
    UnknownSealer,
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

    /// A file of timestamp authorities' root certificates is not one.
    #[error("it holds no certificates, in PEM or DER, that can be the roots of a timestamp authority")]
    BadRoots,

    /// An RFC 3161 timestamp does not hold.
    #[error("a timestamp is refused: {0}")]
    BadTimestamp(&'static str),

    /// Timestamp authorities were given, and none has dated the evidence.
    #[error("no timestamp covers it; the log's owner can get one and make the file again")]
    NoTimestamp,

    /// The record of when nodes were sealed, or seen by others, is not of this history.
    #[error("the record of when the nodes were sealed or seen does not hold: {0}")]
    BadTimes(&'static str),

    /// A period bundle's nodes are not all and only those that the log has in the period.
    #[error("the file does not hold exactly the log's nodes of the period: {0}")]
    NotThePeriod(&'static str),

    /// Some nodes between two period bundles are in neither. The fields are the first and the last of those.
    #[error("the periods leave a gap: the nodes @{0} to @{1} are in none of the files")]
    Gap(u64, u64),
}

impl VerifyError {
    /// Returns whether the check could not be made, because of what it was given. Any other error means that the
    /// evidence is not what it claims to be.
    pub fn is_inconclusive(&self) -> bool {
        matches!(
            self,
            Self::BadKey(_)
                | Self::BadPolicy(..)
                | Self::BadRoots
                | Self::Unrecognised
                | Self::Garbled(_)
                | Self::NewerFormat
                | Self::Unreadable(_)
                | Self::Unsuitable(_)
                | Self::NeedsOldCheckpoint(_)
                | Self::NeedsConsistencyProof
        )
    }
}

impl From<std::io::Error> for VerifyError {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

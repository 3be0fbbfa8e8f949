//! What can go wrong, each with what to do about it.

use std::path::PathBuf;

use crate::{
    disk::error::DiskError,
    log::COMMIT_NODES,
    merkle::size::TreeSize,
    node::{Field, Index, NodeId, invalid::Invalid},
    segment::{self, Damage},
    verify::{ForkProof, VerifierKey, error::VerifyError},
};

/// The result of an operation on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a log failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Disk(Box<DiskError>),
    /// A user's file, as opposed to one of the log's.
    #[error(transparent)]
    Unreadable(Box<DiskError>),
    #[error(transparent)]
    Damaged(Box<Damage>),
    #[error("the index file {} is wrong: {cause}; `stepseal repair` rebuilds it", file.display())]
    BadIndex { file: PathBuf, cause: &'static str },
    #[error("the same tree came out differently when computed twice; this machine's memory may be faulty")]
    BadMemory,
    #[error("there is no log at {}; `stepseal init`, `append` or `import` creates one", .0.display())]
    NoLog(PathBuf),
    #[error("there is a log at {} already", .0.display())]
    Exists(PathBuf),
    #[error("{} holds other files; choose a new or empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} has format {format}, from a newer Stepseal; upgrade to open it", file.display())]
    NewerFormat { file: PathBuf, format: u32 },
    #[error("{0}")]
    BadSetting(String),
    #[error(
        "the log's signing key is not at {}, so it can be read but not added to; \
         bring it with `stepseal key import`, set STEPSEAL_KEY_DIR to its folder, \
         or if it is lost for good and this folder is the primary, go on under a new one with `stepseal key rotate`", .0.display()
    )]
    KeyMissing(PathBuf),
    #[error(
        "{} has no signing key, and nothing shows that it is the log's primary; to go on from it without affecting \
         the primary, run `stepseal migrate NEW`. Only if it is the primary, or is to replace a lost one, \
         run `stepseal promote` first", .0.display()
    )]
    NotPromoted(PathBuf),
    #[error(
        "{} is a copy ({reason}), so it does not append, sign, erase or archive; write to the primary, or go on from \
         here in a new log with `stepseal migrate NEW`. Only if the primary is lost for good, \
         `stepseal promote` makes this folder the primary", dir.display()
    )]
    Copy { dir: PathBuf, reason: String },
    #[error(
        "the archive at {url} is written by {owner}, so this folder only reads it; to go on apart from that one, run \
         `stepseal migrate NEW`, or in a replica name another URL. Only if this folder has taken its place, as after a move to another disk, \
         run `stepseal promote`"
    )]
    ArchiveClaimed { url: String, owner: String },
    #[error(
        "nothing was promoted, since {name} could not be asked whether this folder is behind: {cause}\n\
         If it is gone for good, waive it with `--without {name}`."
    )]
    Unasked { name: String, cause: Box<Error> },
    #[error(
        "{0} is encrypted and this log is not, so its payloads would be stored here in clear text; \
         adopt into a log made with `stepseal init --encrypt`, or give `--allow-unencrypted`"
    )]
    WouldDecrypt(String),
    #[error(
        "{} should hold the last checkpoint that the key signed, and is missing or damaged; if no other \
         copy of this log has been written to, save the output of `stepseal checkpoint` there", .0.display()
    )]
    LastCheckpointMissing(PathBuf),
    #[error(
        "this log ({size} nodes) does not extend a checkpoint that its key signed ({signed} nodes, in {}), \
         so it is an old copy or was cut short or rewritten, and adding to it would fork its history; \
         catch up with `stepseal repair --from NEWER_COPY_OR_ARCHIVE`, or use the newest copy. \
         If there is none, go on in a new log with `stepseal migrate NEW`", file.display()
    )]
    Behind { size: TreeSize, signed: TreeSize, file: PathBuf },
    #[error(
        "the log is encrypted, and its secret is not at {}, so only headers and proofs can be read; \
         copy that file from your backup, or bring it with `stepseal key import`", .0.display()
    )]
    Locked(PathBuf),
    #[error("{} is not this log's secret; put the right one there, or remove it to read only headers", .0.display())]
    WrongSecret(PathBuf),
    #[error("this writer stopped after an earlier failure, and the log must be opened again: {0}")]
    Stopped(Box<Error>),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// `position` counts the commit's steps from 0.
    #[error("{refusal}")]
    Refused { position: usize, refusal: Refusal },
    #[error("no node has the id, index, key, run or tag {0:?}; `stepseal log` lists them")]
    NoNode(String),
    #[error("there is no run {0:?}; `stepseal runs` lists them")]
    NoRun(String),
    #[error("{name:?} names more than one node; use one of these ids:{}", list(candidates))]
    Ambiguous { name: String, candidates: Vec<(Index, NodeId, &'static str)> },
    #[error("{0}")]
    BadRequest(String),
    /// A program that the caller gave to settle a merge or to replay steps.
    #[error("the command failed: {0}")]
    Command(String),
    #[error("there is no epoch {asked}; the latest is {latest}")]
    NoEpoch { asked: u64, latest: u64 },
    #[error("the log has only {size} nodes, not {asked}")]
    BeyondEnd { asked: TreeSize, size: TreeSize },
    #[error("node @{index} is not under the checkpoint of size {size}; use a later one")]
    NotCovered { index: Index, size: TreeSize },
    #[error("the old checkpoint (size {old}) is newer than the one to prove against (size {new})")]
    Backwards { old: TreeSize, new: TreeSize },
    #[error("the log was cut short: its key signed a checkpoint of {signed} nodes, and it has {size}")]
    CutShort { signed: TreeSize, size: TreeSize },
    #[error(
        "the log was rewritten: its first {0} nodes are not those under the checkpoint that its key signed"
    )]
    Rewritten(TreeSize),
    #[error("this log has no archive yet; name a folder or s3://BUCKET/PREFIX")]
    NoArchive,
    #[error("there is no archive at {0}: it has no archive.json; check the URL")]
    NotArchive(String),
    #[error("{0} is not this log's; each log needs a place of its own")]
    OtherArchive(String),
    #[error(
        "this replica is a backup of the one that archives to {0}; \
         give it an archive of its own or, if it has taken that one's place, name the same URL again"
    )]
    InheritedArchive(String),
    #[error("{} is an unfinished copy; run the same `stepseal restore`, `backup` or `migrate` again", .0.display())]
    Unfinished(PathBuf),
    #[error("this is not what `stepseal key export` wrote: {0}")]
    BadKeyExport(&'static str),
    #[error(
        "the log's last epoch is signed by {0}, which is not a key that you gave; \
         if its owner confirms that the key was rotated to this, give it too"
    )]
    UntrustedKey(Box<VerifierKey>),
    #[error("{0} is a copy of another log")]
    OtherLog(String),
    #[error(
        "this log has nodes that {0} lacks, and lacks some that it has; nothing was taken from it. \
         Go on in the copy that was signed last, and keep this one's nodes in a new log with `stepseal migrate NEW`"
    )]
    Diverged(String),
    #[error("{} is a replica, which only `stepseal pull` adds to; write to the log that it follows", .0.display())]
    Replica(PathBuf),
    #[error("{} is no replica; `stepseal clone` makes one, and `stepseal adopt` takes in another log's nodes", .0.display())]
    NoReplica(PathBuf),
    /// What another log, or its server, gave does not hold.
    #[error("{place} gave what its signed checkpoint does not bear out: {cause}")]
    BadPeer { place: String, cause: String },
    #[error("the log has forked: its key signed two histories, of {} and of {} nodes", .0.smaller.size(), .0.larger.size())]
    Forked(Box<ForkProof>),
    #[error("{place} has gone back: it shows {size} nodes, after a checkpoint of {seen}")]
    RolledBack { place: String, size: TreeSize, seen: TreeSize },
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    #[error("{0} has no checkpoint; is that where the log is served or published?")]
    NoCheckpoint(String),
    #[error("the snapshot @{0} is false: the nodes that it speaks of do not give the state that it claims")]
    FalseSnapshot(Index),
    #[error("there is no page {0:?}; `stepseal page list` lists them")]
    NoPage(String),
    #[error(
        "nothing was written, since what the log now has for {} cannot be merged with your change; \
         compare yours with `stepseal page get`, and settle it with `stepseal page put` or `stepseal page rm`",
        listed(.0)
    )]
    PageConflict(Vec<String>),
    #[error("the log lacks what was written in {}; record that with `stepseal page sync`, or move it away", listed(.0))]
    UnrecordedEdits(Vec<String>),
    #[error("the {} of node @{index} was erased, by {record}", field.name())]
    Erased { index: Index, field: Field, record: NodeId },
    #[error(
        "nothing was erased: the run {run:?} is under a legal hold, which `stepseal show @{record}` explains"
    )]
    Held { run: String, record: Index },
    #[error(
        "the erasure is recorded and the log no longer gives that content, but copies of it are left:\n{0}\n\
         Once that is mended, run `stepseal erase --finish`."
    )]
    Unerased(String),

    /// A server's or a witness's own account of why a request failed.
    #[error("{message}")]
    Remote { message: String, fault: Fault },
    #[error("{0}")]
    RemoteDamage(String),
    #[error(transparent)]
    Verify(#[from] VerifyError),
}

fn list(candidates: &[(Index, NodeId, &str)]) -> String {
    candidates.iter().map(|(index, id, how)| format!("\n  {id}  @{index}, by {how}")).collect()
}

/// Why a well-formed step does not fit the log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Refusal {
    #[error("the parent {0:?} is not a key or id in the log; a parent must come before its children")]
    UnknownParent(String),
    #[error("the key {key:?} is taken by a node with a different {differs}; give this step its own key")]
    KeyTaken { key: String, differs: &'static str },
    #[error("the node does not hash to its \"id\" {0}, so it was changed after it was exported")]
    WrongId(NodeId),
    #[error("a commit holds at most {COMMIT_NODES} nodes; split it")]
    CommitTooLarge,
    #[error("the node claims to be one of this log's own records, which only the log itself writes")]
    ActsOnThisLog,
    #[error("there is a run {0:?} already; choose another name")]
    RunExists(String),
    #[error("the run {0:?} has moved on meanwhile; try again")]
    HeadMoved(String),
    #[error(
        "an adoption record and the nodes that it counts must be copies that are appended together, all new or all not"
    )]
    BrokenAdoption,
    #[error(
        "{0:?} is another log's, and was adopted; to go on from it, `stepseal fork` it or name it as a parent"
    )]
    AdoptedName(String),
    #[error("the node is a version of a page, and writing one needs a token with the roles append and audit")]
    PageNeedsPayloads,
    /// In a server's words.
    #[error("{0}")]
    Remote(String),
}

/// Whose problem an error is. Fronts turn this into an exit status or a response code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// A check failed: something is not what it claims to be.
    Check,
    /// The request or its input is wrong.
    Input,
    /// The machine or its set-up is.
    System,
}

impl Error {
    /// Whether some stored nodes are unreadable, and others may be read all the same.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::RemoteDamage(_))
    }

    /// Whose problem it is.
    pub fn fault(&self) -> Fault {
        use {Error::*, VerifyError as V};
        match self {
            Verify(
                V::BadKey(_)
                | V::BadPolicy(..)
                | V::Unrecognised
                | V::NeedsOldCheckpoint(_)
                | V::NeedsConsistencyProof,
            ) => Fault::Input,
            Remote { fault, .. } => *fault,
            BadPeer { .. } | RemoteDamage(_) | Forked(_) | RolledBack { .. } => Fault::Check,
            FalseSnapshot(_) | PageConflict(_) | UnrecordedEdits(_) => Fault::Check,
            Unreachable { .. } | NoCheckpoint(_) => Fault::System,
            Copy { .. } | NotPromoted(_) | ArchiveClaimed { .. } | WouldDecrypt(_) => Fault::Input,
            Unasked { .. } => Fault::System,
            Locked(_) | WrongSecret(_) | Unerased(_) => Fault::System,
            Erased { .. } | Held { .. } | Replica(_) | NoReplica(_) | NoPage(_) => Fault::Input,
            Damaged(_)
            | BadIndex { .. }
            | Behind { .. }
            | CutShort { .. }
            | Rewritten(_)
            | OtherArchive(_)
            | UntrustedKey(_)
            | Diverged(_)
            | Verify(_) => Fault::Check,
            Disk(_)
            | BadMemory
            | NewerFormat { .. }
            | KeyMissing(_)
            | LastCheckpointMissing(_)
            | Command(_)
            | Stopped(_) => Fault::System,
            NoLog(_) | Exists(_) | NotEmpty(_) | BadSetting(_) | Invalid(_) | Refused { .. } => Fault::Input,
            Unreadable(_) | NoNode(_) | NoRun(_) | Ambiguous { .. } | NoEpoch { .. } => Fault::Input,
            BadRequest(_) | NoArchive | InheritedArchive(_) | Unfinished(_) | NotArchive(_)
            | BadKeyExport(_) | OtherLog(_) => Fault::Input,
            BeyondEnd { .. } | NotCovered { .. } | Backwards { .. } => Fault::Input,
        }
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Disk(error.into())
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.into())
    }
}

impl From<segment::Error> for Error {
    fn from(error: segment::Error) -> Self {
        match error {
            segment::Error::Disk(error) => error.into(),
            segment::Error::Damaged(damage) => Self::Damaged(damage),
        }
    }
}

fn listed(paths: &[String]) -> String {
    const MOST: usize = 10;
    let more =
        paths.get(MOST..).filter(|rest| !rest.is_empty()).map(|rest| format!("and {} more", rest.len()));
    paths.iter().take(MOST).map(|path| format!("{path:?}")).chain(more).collect::<Vec<_>>().join(", ")
}

pub(crate) fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        result => result.map(Some),
    }
}

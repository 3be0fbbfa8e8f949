//! Keeping a read-only copy of a log up to date.

use std::{collections::VecDeque, ops::Range};

use bytes::Bytes;

use super::{
    peer::{Peer, fork_error},
    pull_note::PullNote,
    replica::{Replica, Resume},
};
use crate::{
    anchors::{self, AnchorStore},
    api::{
        Answers,
        replication::{GetAnchors, GetBirth, GetEpochRecords, GetSegment, GetStandby, PAGE_ANCHORS},
    },
    erasure,
    error::{ConsistencyError, Error, ExchangeError, Fault, FolderError, Result, RoleError},
    log::{
        Location, Progress, ReplicaState,
        config::{FORMAT, FixedSettings},
        epoch::record::{EpochRecord, RECORD_BYTES},
        folder::Folder,
    },
    merkle::size::TreeSize,
    segment::cold::is_cold,
    verify::{Checkpoint, ForkProof, VerifiedCheckpoint, VerifierKey},
    witness,
};

/// A source of a log's stored bytes, from which a replica is filled. Nothing that it gives is believed unchecked.
pub(crate) trait Upstream {
    /// Returns the records of some epochs from the one numbered `from` on, or none if there are no more.
    fn epoch_records(&self, from: u64) -> Result<Vec<u8>>;
    /// Returns a range of the bytes of the hot segment that starts with node `first`, or else its whole cold file.
    fn segment(&self, first: u64, offsets: Range<u64>) -> Result<Vec<u8>>;
    /// Returns the error for data from this source that fails a check.
    fn disbelieve(&self, cause: String) -> Error;
}

impl Upstream for Peer {
    fn epoch_records(&self, from: u64) -> Result<Vec<u8>> {
        self.one(&GetEpochRecords { from })
    }

    fn segment(&self, first: u64, offsets: Range<u64>) -> Result<Vec<u8>> {
        self.one(&GetSegment { first, from: offsets.start, to: offsets.end })
    }

    fn disbelieve(&self, cause: String) -> Error {
        Self::disbelieve(self, cause)
    }
}

/// The result of a pull: the replica's size before it, and its checkpoint after it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pulled {
    /// The number of nodes that the replica had before the pull.
    pub before: TreeSize,
    /// The replica's latest checkpoint after the pull.
    pub checkpoint: Checkpoint,
}

/// Creates a replica of `peer` in the new or empty folder that `log` names, and pulls. If the folder is already a
/// replica, it only pulls.
///
/// It fails if the folder holds other files or a log that is not a replica, if none of `keys` signed the peer's
/// checkpoint, if the peer has a newer format, or if [`pull`] fails.
pub fn clone_log(
    log: &Location,
    peer: &Peer,
    keys: &[VerifierKey],
    progress: Progress<'_>,
) -> Result<Pulled> {
    match log.folder() {
        Err(Error::Folder(FolderError::NoLog(_))) => {
            peer.checkpoint(keys)?;
            let fixed = peer.one(&GetBirth {})?;
            if fixed.format > FORMAT {
                return Err(
                    FolderError::NewerFormat { file: peer.place().into(), format: fixed.format }.into()
                );
            }
            let mut epochs = NewEpochs { peer, fixed: &fixed, keys, last: None, ready: VecDeque::new() };
            epochs.fetch()?;
            let first = epochs.ready.pop_front().ok_or_else(|| peer.disbelieve("it has no epochs"))?;
            Replica::create(
                log,
                fixed.clone(),
                &first,
                ReplicaState { source: peer.place().into(), keys: keys.into() },
            )?;
        }
        Ok(folder) if folder.config.replica.is_none() => {
            return Err(FolderError::Exists(log.dir().into()).into());
        }
        found => drop(found?),
    }
    pull(log, peer, keys, progress)
}

/// Brings a replica up to `peer`'s latest epoch, and erases what the source has erased. Each piece is checked before it
/// is stored, so a pull may be interrupted at any time. The replica also trusts `more_keys` from then on.
///
/// It fails if the folder is not a replica, or if the peer is unreachable, is another log, is not signed by a trusted
/// key, has forked or rolled back, or gives data that does not match its checkpoint.
pub fn pull(
    log: &Location,
    peer: &Peer,
    more_keys: &[VerifierKey],
    progress: Progress<'_>,
) -> Result<Pulled> {
    let folder = log.folder()?;
    let state = folder.config.replica.as_ref().ok_or_else(|| RoleError::NotReplica(log.dir().into()))?;
    let new_keys: Vec<_> = more_keys.iter().filter(|key| !state.keys.contains(key)).cloned().collect();
    let keys = [&state.keys[..], &new_keys].concat();
    let mut note = PullNote::begin(&folder)?;
    let fixed = peer.one(&GetBirth {})?;

    let mut replica = Replica::open(&folder)?;
    let ours = replica.last().checkpoint();
    let theirs = peer.checkpoint_since(&keys, ours.size())?;
    check_follows(log, peer, &theirs, &ours)?;
    if fixed != folder.config.fixed_settings() {
        return Err(ExchangeError::OtherLog(peer.place().into()).into());
    }
    replica.trust(new_keys)?;
    if fixed.format > 1 && folder.config.writers.is_none() {
        // The source may have nodes with writers, which a reader of format 1 would take for damage.
        folder.change_locked_config(|config| config.writers = Some(false))?;
    }
    learn_standby(&folder, peer)?;
    note.answered(&folder, theirs.size());
    fill(&mut replica, peer, (&fixed, &keys), theirs.size(), progress)?;
    if theirs.is_cosigned() {
        witness::keep_source_checkpoint(&folder, &theirs)?;
    }
    let checkpoint = replica.last().checkpoint();
    drop(replica);
    pull_anchors(log, peer)?;
    if erasure::is_unfinished(log)? {
        erasure::finish(log)?;
    }
    Ok(Pulled { before: ours.size(), checkpoint })
}

/// Fetches, checks and stores the epochs that a replica lacks, with their nodes, until it has at least `size` nodes. One of
/// `keys` must have signed the source's last epoch.
pub(crate) fn fill(
    replica: &mut Replica,
    peer: &dyn Upstream,
    (fixed, keys): (&FixedSettings, &[VerifierKey]),
    size: TreeSize,
    progress: Progress<'_>,
) -> Result<()> {
    let mut epochs =
        NewEpochs { peer, fixed, keys, last: Some(replica.last().clone()), ready: VecDeque::new() };
    while replica.last().end.size < size.0 {
        progress(replica.last().end.size, size.0);
        pull_segment(replica, &mut epochs)?;
    }
    Ok(())
}

/// Notes which standby store the source seals through, so that the replica is never promoted past it. The caller must hold
/// the write lock.
fn learn_standby(folder: &Folder, peer: &Peer) -> Result<()> {
    let standby = match peer.one(&GetStandby {}) {
        // A server of format 1 has no such route.
        Err(error) if error.fault() == Fault::Input => None,
        standby => standby?.url,
    };
    if standby != folder.config.standby {
        folder.change_locked_config(|config| config.standby = standby)?;
    }
    Ok(())
}

/// Copies the source's cosignatures and timestamps of earlier hours.
fn pull_anchors(log: &Location, peer: &Peer) -> Result<()> {
    let reader = log.reader()?;
    // An hour's last cosignature is stored only when the next one comes, and so after a few that are larger.
    let recent = AnchorStore::open(&reader.folder)?.recent()?;
    let mut from = recent.iter().rev().nth(4).map_or(0, |known| known.checkpoint.size().0);
    loop {
        let page = match peer.one(&GetAnchors { from }) {
            // A server of format 1 has no such route.
            Err(error) if error.fault() == Fault::Input => return Ok(()),
            page => anchors::decode(reader.id(), &page?)
                .ok_or_else(|| peer.disbelieve("its anchors are damaged"))?,
        };
        let next = page
            .last()
            .map(|last| last.checkpoint.size().0)
            .filter(|&last| page.len() == PAGE_ANCHORS && last > from);
        anchors::keep(&reader, page)?;
        match next.filter(|&next| next <= reader.size().0) {
            Some(next) => from = next,
            None => return Ok(()),
        }
    }
}

fn check_follows(log: &Location, peer: &Peer, theirs: &VerifiedCheckpoint, ours: &Checkpoint) -> Result<()> {
    if theirs.size() >= ours.size() {
        return peer.check_extends(theirs, ours);
    }
    let gone_back = || {
        Error::Consistency(ConsistencyError::RolledBack {
            place: peer.place().into(),
            size: theirs.size(),
            seen: ours.size(),
        })
    };
    Err(ForkProof::between(theirs, ours, &log.reader()?)?
        .map_or_else(gone_back, |proof| fork_error(proof, theirs.key())))
}

/// Fetches, checks and stores the segment of the next epoch to pull, at least as far as the fetched epochs cover it.
fn pull_segment(replica: &mut Replica, epochs: &mut NewEpochs<'_>) -> Result<()> {
    let peer = epochs.peer;
    let blame = |error: Error| match error {
        Error::Damaged(damage) => peer.disbelieve(damage.cause),
        error @ (Error::Consistency(ConsistencyError::Rewritten(_)) | Error::Invalid(_)) => {
            peer.disbelieve(error.to_string())
        }
        error => error,
    };
    if epochs.ready.is_empty() {
        epochs.fetch()?;
    }
    let first = epochs.ready[0].end.segment;
    let count = epochs.ready.iter().take_while(|epoch| epoch.end.segment == first).count();
    let bytes = match replica.move_to(first)? {
        Resume::From(from) => Bytes::from(peer.segment(first, from..epochs.ready[count - 1].end.offset)?),
        Resume::Cold(cold) => cold,
    };
    match is_cold(&bytes) {
        true => replica.keep_cold(bytes, |size| epochs.through(size), blame),
        false => replica.keep_hot(bytes, &epochs.ready.drain(..count).collect::<Vec<_>>(), blame),
    }
}

/// A queue that fetches and verifies the peer's epoch records that come after the replica's last epoch.
struct NewEpochs<'a> {
    peer: &'a dyn Upstream,
    fixed: &'a FixedSettings,
    keys: &'a [VerifierKey],
    last: Option<EpochRecord>,
    /// The fetched epochs that are not stored yet. A trusted key has signed the last, and so vouches for them all.
    ready: VecDeque<EpochRecord>,
}

impl NewEpochs<'_> {
    /// Fetches epochs until the last is signed by a trusted key, which adds at least one to `ready`.
    fn fetch(&mut self) -> Result<()> {
        loop {
            let from = self.last.as_ref().map_or(0, |last| last.number + 1);
            let records = self.peer.epoch_records(from)?;
            for (number, record) in (from..).zip(records.chunks(RECORD_BYTES as usize)) {
                let follows = |epoch: &EpochRecord| {
                    self.last.as_ref().is_none_or(|last| last.end.size < epoch.end.size)
                        && epoch.is_signed(self.fixed, self.last.as_ref())
                };
                let epoch = EpochRecord::decode(record, self.fixed, number).filter(follows);
                self.last = Some(epoch.ok_or_else(|| {
                    self.peer.disbelieve(format!("epoch {number} does not follow the one before"))
                })?);
                self.ready.extend(self.last.clone());
            }
            match &self.last {
                _ if records.is_empty() => {
                    return Err(self
                        .peer
                        .disbelieve("its epochs end before one that a trusted key signed".into()));
                }
                Some(last) if self.keys.contains(&last.key) => return Ok(()),
                _ => {}
            }
        }
    }

    fn through(&mut self, size: u64) -> Result<Vec<EpochRecord>> {
        while self.ready.back().is_none_or(|last| last.end.size < size) {
            self.fetch()?;
        }
        let count = self.ready.partition_point(|epoch| epoch.end.size <= size);
        Ok(self.ready.drain(..count).collect())
    }
}

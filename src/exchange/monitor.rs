//! Monitoring a log as a light client: keeping one checkpoint, and checking that each new one extends it.

use std::{
    cmp::Ordering,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::peer::Peer;
use crate::{
    disk::{Files, OsDisk},
    error::{ConsistencyError, Error, ExchangeError, Result},
    ingest::Input,
    merkle::size::TreeSize,
    verify::{Checkpoint, Policy, VerifiedCheckpoint, VerifierKey, VerifyError},
};

/// How long a monitor waits for the latest checkpoint to be cosigned. A log waits five seconds for a witness.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(6);
const QUORUM_POLL: Duration = Duration::from_millis(150);

/// The result of one check of a log by [`monitor`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seen {
    /// The checkpoint that the state file now holds.
    pub checkpoint: VerifiedCheckpoint,
    /// The checkpoint that the state file held before, if any. `checkpoint` extends or equals it.
    pub before: Option<VerifiedCheckpoint>,
}

/// Checks a log's latest checkpoint against the one in the file `state`, and stores the later of the two in that file.
/// The first call creates the file. The name of the log's key need not be its origin, to which the file then holds it.
///
/// It fails if the peer is unreachable, if either checkpoint is not signed by one of `keys`, or if the log has forked
/// or rolled back.
pub fn monitor(peer: &Peer, keys: &[VerifierKey], state: &Path) -> Result<Seen> {
    check(peer, keys, None, state)
}

/// Does what [`monitor`] does, but stores only a checkpoint that has the policy's quorum of witnesses. The policy's log keys
/// are trusted too.
///
/// It fails as [`monitor`] does, or if the latest checkpoint still lacks the quorum after a few seconds. A log publishes each
/// checkpoint before its witnesses have answered.
pub fn monitor_with_policy(peer: &Peer, keys: &[VerifierKey], policy: &Policy, state: &Path) -> Result<Seen> {
    let keys = [keys, policy.logs()].concat();
    let start = Instant::now();
    loop {
        match check(peer, &keys, Some(policy), state) {
            Err(Error::Verify(VerifyError::NoQuorum { .. })) if start.elapsed() < QUORUM_TIMEOUT => {
                thread::sleep(QUORUM_POLL)
            }
            seen => return seen,
        }
    }
}

fn check(peer: &Peer, keys: &[VerifierKey], policy: Option<&Policy>, state: &Path) -> Result<Seen> {
    let read = || {
        Ok::<_, Error>(Input::open(state)?.read_evidence()?.parse::<Checkpoint>()?.verify_any_origin(keys)?)
    };
    let not_ours = |error: Error| {
        Error::from(ExchangeError::BadMonitorState { file: state.into(), cause: error.to_string() })
    };
    let before = state.exists().then(read).transpose().map_err(not_ours)?;
    let latest = peer
        .unverified_checkpoint(before.as_ref().map_or(TreeSize(0), |kept| kept.size()))?
        .verify_any_origin(keys)?;
    if let Some(kept) = before.as_ref().filter(|kept| kept.origin() != latest.origin()) {
        let cause =
            format!("it is of the log {:?}, and the checkpoint is of {:?}", kept.origin(), latest.origin());
        return Err(ExchangeError::BadMonitorState { file: state.into(), cause }.into());
    }
    match before.as_ref().map(|kept| (kept, latest.size().cmp(&kept.size()))) {
        None => drop(peer.tree(&latest)?),
        // A cache may serve an old checkpoint. That is no fault while the tiles of the newer one are still there.
        Some((kept, Ordering::Less)) => {
            return match peer.check_extends(kept, &latest) {
                Err(Error::Exchange(ExchangeError::BadPeer { place, .. })) => {
                    Err(ConsistencyError::RolledBack { place, size: latest.size(), seen: kept.size() }.into())
                }
                checked => checked.map(|()| Seen { checkpoint: kept.clone(), before: before.clone() }),
            };
        }
        Some((kept, _)) => peer.check_extends(&latest, kept)?,
    }
    // A fork is reported whatever the witnesses say, so this comes last.
    if let Some(policy) = policy {
        policy.check(&latest)?;
    }
    if before.as_ref().is_none_or(|kept| kept.size() < latest.size()) {
        Files(Arc::new(OsDisk)).replace(state, latest.to_string().as_bytes())?;
    }
    Ok(Seen { checkpoint: latest, before })
}

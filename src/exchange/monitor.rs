//! Monitoring a log as a light client: keeping one checkpoint, and checking that each new one extends it.

use std::{cmp::Ordering, path::Path, sync::Arc};

use super::peer::Peer;
use crate::{
    disk::{Files, OsDisk},
    error::{ConsistencyError, Error, ExchangeError, Result},
    ingest::Input,
    verify::{Checkpoint, VerifiedCheckpoint, VerifierKey},
};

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
    let read = || {
        Ok::<_, Error>(Input::open(state)?.read_evidence()?.parse::<Checkpoint>()?.verify_any_origin(keys)?)
    };
    let not_ours = |error: Error| {
        Error::from(ExchangeError::BadMonitorState { file: state.into(), cause: error.to_string() })
    };
    let before = state.exists().then(read).transpose().map_err(not_ours)?;
    let latest = peer.unverified_checkpoint()?.verify_any_origin(keys)?;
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
    if before.as_ref().is_none_or(|kept| kept.size() < latest.size()) {
        Files(Arc::new(OsDisk)).replace(state, latest.to_string().as_bytes())?;
    }
    Ok(Seen { checkpoint: latest, before })
}

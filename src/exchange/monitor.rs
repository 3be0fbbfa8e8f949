//! The light client at work: it keeps one checkpoint, and holds each new one to it.

use std::{cmp::Ordering, path::Path, sync::Arc};

use super::peer::Peer;
use crate::{
    disk::{Files, OsDisk},
    error::{ConsistencyError, Error, ExchangeError, Result},
    ingest::Input,
    verify::{Checkpoint, VerifiedCheckpoint, VerifierKey},
};

/// What a look at a log has shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    /// The checkpoint that is kept now.
    pub checkpoint: VerifiedCheckpoint,
    /// The one that was kept before, which that extends or is.
    pub before: Option<VerifiedCheckpoint>,
}

/// Checks a log's latest checkpoint against the one in the file `state`, and then keeps the later of the two.
pub fn monitor(peer: &Peer, keys: &[VerifierKey], state: &Path) -> Result<Seen> {
    let read = || Ok::<_, Error>(Input::open(state)?.read_evidence()?.parse::<Checkpoint>()?.verify(keys)?);
    let not_ours = |error: Error| {
        Error::from(ExchangeError::BadMonitorState { file: state.into(), cause: error.to_string() })
    };
    let before = state.exists().then(read).transpose().map_err(not_ours)?;
    let latest = peer.checkpoint(keys)?;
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

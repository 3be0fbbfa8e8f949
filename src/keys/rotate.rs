//! Rotating a log's signing key.
//!
//! The node that names the new key is the point of no return: whichever writer seals it signs with that key.

use super::transfer::export_of;
use crate::{
    error::{KeyError, Result, StandbyError},
    log::{
        Location, Rotated,
        role::Primary,
        write::{
            batch::BatchBuilder,
            engine::Engine,
            sequencer::{CommitRequest, OnRefusal},
            signer::ROTATION,
        },
    },
    node::{Precondition, Step},
    verify::Checkpoint,
};

/// The options for [`rotate_with`].
#[derive(Clone, Copy, Default)]
pub struct RotateOptions<'a> {
    /// The public bytes of the key in the [agent](crate::log::Env::agent) to switch to. With `None`, a new key is generated.
    pub agent_key: Option<&'a [u8; 32]>,
    /// A checkpoint kept from earlier, which the log must extend.
    pub since: Option<&'a Checkpoint>,
    /// A function that stores the new key, in the form of [`export`](super::export), before the log commits to it. A log
    /// with a standby store needs one, since a takeover needs that key.
    pub export: Option<Export<'a>>,
}

type Export<'a> = &'a dyn Fn(&str) -> Result<()>;

/// Generates a new signing key, records its public half in a node, and seals with it. The old key need not be
/// available.
///
/// It fails in a copy or a replica, and in a log that does not extend `since` or the last checkpoint in the key folder.
/// Without the old key, the key folder must name this folder as the primary, as it does after a promotion. A log with a
/// standby store needs [`rotate_with`].
pub fn rotate(log: &Location, since: Option<&Checkpoint>) -> Result<Rotated> {
    rotate_with(log, &RotateOptions { since, ..RotateOptions::default() })
}

/// Rotates the signing key as [`rotate`] does, to a new key or to one in the agent.
///
/// It fails as [`rotate`] does, if exporting does, if the agent does not sign with that key deterministically, or if the
/// agent's key is or was a log's.
pub fn rotate_with(log: &Location, options: &RotateOptions<'_>) -> Result<Rotated> {
    let folder = log.folder()?;
    if let Some(public) = options.agent_key
        && folder.epochs()?.keys()?.iter().any(|earlier| earlier.bytes() == public)
    {
        return Err(KeyError::AgentKeyUsed.into());
    }
    let key = folder.keys()?.new_key(folder.config.key.origin(), options.agent_key, &log.env)?;
    let step =
        Step::new(ROTATION).run(&*folder.own_run).name(hex::encode(key.public.bytes())).on(Precondition::Own);
    let mut batch = BatchBuilder::new(&folder, 0)?;
    batch.push(&step)?;
    log.outside_key_dir()?;
    let primary = Primary::of(folder.clone())?;
    match options.export {
        Some(export) => {
            let (size, root) = folder.epochs()?.last.tree();
            export(&export_of(&folder, &key, &key.checkpoint(&log.env, size, root)?)?)?;
        }
        None if folder.config.standby.is_some() => return Err(StandbyError::RotationNeedsExport.into()),
        None => {}
    }
    let record = CommitRequest::new(vec![batch.finish()], OnRefusal::DropAll);
    let old_key = Engine::rotate(&primary, &key, record, options.since)?;
    log.update_standby()?;
    let epochs = folder.epochs()?;
    let first = epochs.key_changes().ok().and_then(|mut changes| changes.pop());
    let epoch = first.filter(|first| first.key == key.public).unwrap_or(epochs.last).epoch();
    Ok(Rotated { key: key.public, old_key, epoch })
}

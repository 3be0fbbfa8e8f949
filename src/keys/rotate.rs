//! Rotating a log's signing key.
//!
//! The node that names the new key is the point of no return: whichever writer seals it signs with that key.

use crate::{
    error::{KeyError, Result},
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

/// Generates a new signing key, records its public half in a node, and seals with it. The old key need not be
/// available.
///
/// It fails in a copy or a replica, and in a log that does not extend `since` or the last checkpoint in the key folder.
/// Without the old key, the key folder must name this folder as the primary, as it does after a promotion.
pub fn rotate(log: &Location, since: Option<&Checkpoint>) -> Result<Rotated> {
    rotate_to(log, None, since)
}

/// Switches the log to the key in the [agent](crate::log::Env::agent) that has these public bytes.
///
/// It fails as [`rotate`] does, if the agent does not sign with that key deterministically, or if the key is or was a
/// log's.
pub fn rotate_to_agent(log: &Location, public: &[u8; 32], since: Option<&Checkpoint>) -> Result<Rotated> {
    if log.folder()?.epochs()?.keys()?.iter().any(|earlier| earlier.bytes() == public) {
        return Err(KeyError::AgentKeyUsed.into());
    }
    rotate_to(log, Some(public), since)
}

fn rotate_to(log: &Location, in_agent: Option<&[u8; 32]>, since: Option<&Checkpoint>) -> Result<Rotated> {
    let folder = log.folder()?;
    let key = folder.keys()?.new_key(folder.config.key.origin(), in_agent, &log.env)?;
    let step =
        Step::new(ROTATION).run(&*folder.own_run).name(hex::encode(key.public.bytes())).on(Precondition::Own);
    let mut batch = BatchBuilder::new(&folder, 0)?;
    batch.push(&step)?;
    log.outside_key_dir()?;
    Engine::rotate(
        &Primary::of(folder.clone())?,
        key,
        CommitRequest::new(vec![batch.finish()], OnRefusal::DropAll),
        since,
    )
}

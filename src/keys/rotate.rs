//! Rotating a log's signing key.
//!
//! The node that names the new key is the point of no return: whichever writer seals it signs with that key.

use crate::{
    error::Result,
    log::{
        Location, Rotated,
        role::Primary,
        secret_key::SecretKey,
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
    let folder = log.folder()?;
    let key = SecretKey::new(folder.config.key.origin(), &log.env.random_bytes())?;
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

//! Going on under a new signing key.
//!
//! The node that names the new key is the point of no return: whichever writer seals it signs with that key.

use super::{
    Epoch, Log, Result,
    batch::BatchBuilder,
    engine::Engine,
    index::entry::Name,
    role::Primary,
    sequencer::{OnRefusal, Request},
    signer::SecretKey,
    view::View,
};
use crate::{
    node::{Header, Step, Terms},
    segment::{Depth, Source},
    verify::{Checkpoint, VerifierKey},
};

const ROTATION: &str = "stepseal.rotation";

/// What rotating the key has done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rotated {
    /// The key that signs from now on.
    pub key: VerifierKey,
    /// The one before it, whose secret half is deleted.
    pub old_key: VerifierKey,
    /// The first epoch under the new key.
    pub epoch: Epoch,
}

impl Log {
    /// Makes a new signing key, records that in a node, and seals with it. The old key need not be at hand.
    ///
    /// It fails in a copy or a replica, and in a log that does not extend `since` or the last checkpoint in the key
    /// folder. Without the old key, the key folder must name this folder as the primary, as it does after a promotion.
    pub fn rotate_key(&self, since: Option<&Checkpoint>) -> Result<Rotated> {
        let folder = self.folder()?;
        let key = SecretKey::new(folder.config.key.origin(), &self.env.random_bytes())?;
        let step =
            Step::new(ROTATION).run(&*folder.own_run).name(hex::encode(key.public.bytes())).on(Terms::Own);
        let mut batch = BatchBuilder::new(&folder, 0)?;
        batch.push(&step)?;
        self.outside_key_dir()?;
        Engine::rotate(
            &Primary::of(folder.clone())?,
            key,
            Request::new(vec![batch.finish()], OnRefusal::DropAll),
            since,
        )
    }
}

impl View {
    /// The key for the next epoch: the last one's, unless a rotation is not sealed yet.
    pub(super) fn signing_key(&self) -> Result<VerifierKey> {
        let last = &self.epochs().last;
        let records = self.find_name(Name::run(Source::LOCAL, self.folder.own_run.as_bytes()))?;
        for index in
            records.map(|first| self.members(first)).transpose()?.iter().flat_map(|all| all.iter().rev())
        {
            if index < last.end.size {
                break;
            }
            let frame = self.frame(index, Depth::Heads)?;
            let header = Header::decode(frame.head(index)?.header)?;
            let named = header.name.filter(|_| header.kind == ROTATION);
            if let Some(key) = named.and_then(|name| last.key.sibling(&hex::FromHex::from_hex(&*name).ok()?))
            {
                return Ok(key);
            }
        }
        Ok(last.key.clone())
    }
}

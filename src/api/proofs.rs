//! The requests for checkpoints and proofs, which are returned as text that parses as [`Evidence`].

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    anchors::with_times,
    error::Result,
    log::Role,
    merkle::size::TreeSize,
    node::Field,
    tokens::Rights,
    verify::{Checkpoint, Evidence},
    witness,
};

/// A request for a signed checkpoint, with its cosignatures.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetCheckpoint {
    /// The log size that the checkpoint must state, by default the latest sealed size. If no epoch ended at this size,
    /// a checkpoint is signed now.
    pub size: Option<u64>,
}

impl Call for GetCheckpoint {
    const PATH: &str = "/v1/checkpoint";
    type Item = String;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        let checkpoint = match self.size {
            Some(size) => at.log.checkpoint_of_size(at.reader, TreeSize(size))?,
            None => at.target(None, at.reader.latest_epoch().checkpoint.size())?,
        };
        emit.one(witness::with_cosignatures(at.reader, checkpoint)?.to_string())
    }
}

/// A request for an inclusion proof, which shows that a node is in the log.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProveNode {
    /// The node to prove.
    pub node: String,
    /// The payloads to reveal in the proof.
    #[serde(default)]
    pub reveal: Vec<Field>,
    /// The checkpoint to prove against, as an epoch number or a checkpoint's text. The default is a checkpoint that
    /// covers the node, and the log is sealed first if necessary.
    pub at: Option<String>,
}

impl Call for ProveNode {
    const PATH: &str = "/v1/proof";
    type Item = String;

    fn needs(&self) -> Rights {
        if self.reveal.is_empty() { Rights::HEADERS } else { Rights::PAYLOADS }
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        let index = at.reader.resolve(&self.node)?;
        let target = at.target(self.at.as_deref(), at.reader.size_to_prove(index)?)?;
        let target = with_times(at.reader, target, TreeSize(index.0 + 1))?;
        emit.one(at.reader.prove(index, &self.reveal, &target)?.to_string())
    }
}

/// A request for a consistency proof, which shows that the log only grew since an old checkpoint.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProveSince {
    /// The text of the old checkpoint.
    pub since: String,
    /// The new checkpoint, as an epoch number or a checkpoint's text. The default is a checkpoint that covers every
    /// node or, in a copy or a replica, the latest checkpoint.
    pub at: Option<String>,
}

impl Call for ProveSince {
    const PATH: &str = "/v1/consistency";
    type Item = String;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        let covering = match at.reader.role()? {
            Role::Primary => at.reader.size(),
            Role::Copy | Role::Replica => at.reader.latest_epoch().checkpoint.size(),
        };
        let old = checkpoint_in(&self.since)?;
        let target = at.target(self.at.as_deref(), covering)?;
        emit.one(at.reader.prove_since(&old, &target)?.to_string())
    }
}

pub(super) fn checkpoint_in(text: &str) -> Result<Checkpoint> {
    Ok(text.parse::<Evidence>()?.checkpoint().without_times())
}

impl Local<'_> {
    /// Returns the checkpoint to prove against: the one that `named` gives as an epoch number or as text, or else the
    /// best-cosigned one of at least `covering` nodes. In the second case the log is sealed and the witnesses and the timestamp authority are asked
    /// first, if necessary.
    pub(crate) fn target(&self, named: Option<&str>, covering: TreeSize) -> Result<Checkpoint> {
        let reader = self.reader;
        if let Some(named) = named {
            let checkpoint = named
                .parse()
                .map_or_else(|_| checkpoint_in(named), |number| Ok(reader.epoch(number)?.checkpoint))?;
            return witness::with_cosignatures(reader, checkpoint);
        }
        if reader.latest_epoch().checkpoint.size() < covering {
            match self.writer {
                Some(writer) => writer.seal().map(drop),
                None => self.log.checkpoint_covering(reader, covering).map(drop),
            }?;
            reader.refresh()?;
        }
        if witness::list(reader)?
            .iter()
            .any(|(_, last)| last.as_ref().is_none_or(|last| last.size() < covering))
            && reader.role()? != Role::Copy
        {
            (self.ask_witnesses)(reader);
        }
        if witness::timestamped_size(reader)?.is_some_and(|size| size < covering) {
            (self.ask_timestamp)(reader);
        }
        witness::best_cosigned(reader, covering, reader.latest_epoch().checkpoint)
    }
}

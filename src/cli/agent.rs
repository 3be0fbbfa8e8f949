//! The option that keeps a log's signing key in `ssh-agent`.

use std::path::Path;

use super::failure::Outcome;
use crate::{ingest::Input, keys, log::Location};

#[derive(clap::Args)]
pub struct AgentOption {
    /// Sign with an Ed25519 key in ssh-agent, given by its comment or its .pub file [default: the only unused one]
    #[arg(long, value_name = "KEY")]
    ssh_agent: Option<Option<String>>,
}

impl AgentOption {
    /// Returns the public bytes of the key that the user chose, or `None` if the option was not given.
    pub fn key(self, log: &Location) -> Outcome<Option<[u8; 32]>> {
        let wanted = match self.ssh_agent {
            None => return Ok(None),
            Some(Some(file)) if Path::new(&file).is_file() => {
                Some(Input::open(file.as_ref())?.read_evidence()?)
            }
            Some(comment) => comment,
        };
        Ok(Some(keys::choose_agent_key(log, wanted.as_deref())?))
    }
}

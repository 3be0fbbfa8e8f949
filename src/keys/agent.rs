//! Choosing which of an agent's keys is to sign for a log.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    disk::Files,
    error::{KeyError, Result},
    log::{AgentKey, Location, key_folder::agent_keys_in},
};

/// Returns the public bytes of one of the agent's Ed25519 keys. `wanted` is that key's comment, or the text of its `.pub`
/// file. Without it, the agent must have exactly one such key that no log in the key folder signs with.
///
/// It fails if the agent cannot be reached, or unless exactly one key fits.
pub fn choose_agent_key(log: &Location, wanted: Option<&str>) -> Result<[u8; 32]> {
    let mut keys = log.env.agent.keys().map_err(|error| KeyError::Agent(error.to_string()))?;
    let used = agent_keys_in(&Files(log.env.disk.clone()), log.outside_key_dir()?)?;
    keys.retain(|key| match wanted {
        Some(wanted) => {
            let encoded = BASE64_STANDARD.encode(key.ssh_blob());
            key.comment == wanted || wanted.split_whitespace().any(|word| word == encoded)
        }
        None => !used.contains(&key.public),
    });
    let problem = match (&keys[..], wanted) {
        ([AgentKey { public, .. }], _) => return Ok(*public),
        ([], Some(_)) => "the agent has no such Ed25519 key".into(),
        ([], None) => "the agent has no Ed25519 key that is not a log's already".into(),
        _ => {
            let comments: Vec<_> = keys.iter().map(|key| format!("{:?}", key.comment)).collect();
            format!("the agent has several keys that fit, so name one: {}", comments.join(", "))
        }
    };
    Err(KeyError::AgentKeyChoice(problem).into())
}

/// Returns whether an agent holds the log's signing key. It fails if the log or its key folder cannot be read.
pub fn is_in_agent(log: &Location) -> Result<bool> {
    Ok(log.key_folder()?.secret(&log.key()?)?.is_some_and(|key| key.is_in_agent()))
}

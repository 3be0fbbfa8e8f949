//! Storing tokens. Each token has one file that holds its hash, so revoking a token takes effect at once.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rights::TokenRole;

#[cfg(feature = "net")]
use super::rights::Rights;
use crate::{
    disk::absent_as_none,
    error::{LookupError, Result, SettingError},
    log::{config::to_json, folder::Folder, layout::TOKENS},
    node::{Time, Value},
};

const PREFIX: &str = "stepseal_";
const MAX_NAME_BYTES: usize = 256;
/// The room for the allowed agents in the header of a token's record.
const MAX_AGENT_BYTES: usize = 960;
const MAX_FILE_BYTES: usize = 16 << 10;

/// The description of a bearer token, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    /// The token's id, which is the part of it that is not secret.
    pub id: String,
    /// The roles that decide what the token allows.
    pub roles: Vec<TokenRole>,
    /// An optional label, such as the name of the token's owner.
    pub name: Option<String>,
    /// The only agent names that the token's steps may have. An empty list allows any.
    #[serde(default)]
    pub agents: Vec<String>,
    /// The time at which the token was created.
    pub created: Time,
}

/// A newly created token with its secret. Only a hash is stored, so the secret cannot be retrieved again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewToken {
    /// The secret token, which goes after `Bearer` in an `Authorization` header.
    pub token: String,
    /// The public id under which the token is listed.
    pub id: String,
}

/// The contents of a token's file.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    #[serde(flatten)]
    pub about: Token,
    /// The token's hash. A token has 256 random bits, so a fast hash is enough.
    #[serde(with = "hex")]
    pub blake3: [u8; 32],
    /// Whether the token's nodes name it as their writer, which they do once the log has a record of it.
    #[serde(default)]
    pub is_writer: bool,
}

/// What a valid token allows, and whose it is.
#[cfg(feature = "net")]
pub(crate) struct Grant {
    pub id: String,
    pub rights: Rights,
    pub sender: crate::log::write::sender::Sender,
}

fn token_path(folder: &Folder, id: &str) -> Option<PathBuf> {
    is_id(id).then(|| folder.path(TOKENS).join(id))
}

fn stored_token(folder: &Folder, id: &str) -> Result<Option<Stored>> {
    let Some(path) = token_path(folder, id) else { return Ok(None) };
    let json = absent_as_none(folder.files.read(&path, MAX_FILE_BYTES))?;
    Ok(json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
}

/// Returns what a token grants, or `None` if the token is unknown or revoked.
#[cfg(feature = "net")]
pub(crate) fn grant_of(folder: &Folder, token: &str) -> Result<Option<Grant>> {
    // Comparing hashes takes the same time wherever they differ.
    let stored =
        stored_token(folder, id_in(token))?.filter(|stored| blake3::hash(token.as_bytes()) == stored.blake3);
    Ok(stored.map(|Stored { about: Token { id, roles, agents, .. }, is_writer, .. }| {
        let rights = roles.into_iter().map(TokenRole::rights).fold(Rights::default(), Rights::with);
        let writer = is_writer.then(|| id.clone());
        let sender =
            crate::log::write::sender::Sender { writer, agents, is_admin: rights.allow(Rights::ALL) };
        Grant { id, rights, sender }
    }))
}

/// Returns the id in a text that has the form of a token, whether or not there is such a token.
#[cfg(feature = "net")]
pub(crate) fn claimed_id(token: &str) -> Option<&str> {
    Some(id_in(token)).filter(|id| token.starts_with(PREFIX) && is_id(id))
}

fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns a token's id, given the token or the id.
fn id_in(token: &str) -> &str {
    token.strip_prefix(PREFIX).and_then(|rest| rest.split('_').next()).unwrap_or(token)
}

/// Draws a new token, and returns it with the contents of its file. It fails if `roles` is empty, if `name` or `agents`
/// are too long, or if an administrator's token is to be limited, since that could create one with no limit.
pub(super) fn draw(
    folder: &Folder,
    roles: &[TokenRole],
    name: Option<&str>,
    agents: &[String],
) -> Result<(NewToken, Stored)> {
    if roles.is_empty() || name.is_some_and(|name| name.len() > MAX_NAME_BYTES) {
        return Err(SettingError::InvalidToken(MAX_NAME_BYTES).into());
    }
    if agents.iter().map(|agent| agent.len() + 1).sum::<usize>() > MAX_AGENT_BYTES
        || agents.iter().any(|agent| agent.is_empty() || agent.contains(char::is_control))
        || !agents.is_empty() && roles.contains(&TokenRole::Admin)
    {
        return Err(SettingError::InvalidTokenAgents(MAX_AGENT_BYTES).into());
    }
    let id = hex::encode(folder.env.random_bytes::<6>());
    let token = format!("{PREFIX}{id}_{}", hex::encode(folder.env.random_bytes::<32>()));
    let roles = TokenRole::ALL.into_iter().filter(|role| roles.contains(role)).collect();
    let created = (folder.env.clock)();
    let about = Token { id: id.clone(), roles, name: name.map(Into::into), agents: agents.into(), created };
    let stored = Stored { about, blake3: blake3::hash(token.as_bytes()).into(), is_writer: false };
    Ok((NewToken { token, id }, stored))
}

pub(super) fn save(folder: &Folder, stored: &Stored) -> Result<()> {
    folder.files.create_dirs(&folder.path(TOKENS))?;
    Ok(folder.files.replace(&folder.path(TOKENS).join(&stored.about.id), &to_json(stored)?)?)
}

/// Returns the file of every token that is in force, oldest first.
pub(super) fn all_stored(folder: &Folder) -> Result<Vec<Stored>> {
    let mut tokens = Vec::new();
    for id in absent_as_none(folder.files.list(&folder.path(TOKENS)))?.unwrap_or_default() {
        tokens.extend(stored_token(folder, &id)?);
    }
    tokens.sort_by_key(|token| token.about.created);
    Ok(tokens)
}

/// Returns every token that is in force, oldest first.
pub(crate) fn list(folder: &Folder) -> Result<Vec<Token>> {
    Ok(all_stored(folder)?.into_iter().map(|stored| stored.about).collect())
}

/// Deletes a token's file, given the token or its id, and returns its description. It fails if there is no such token.
pub(super) fn remove(folder: &Folder, token: &str) -> Result<Token> {
    let id = id_in(token.trim());
    let (stored, path) = stored_token(folder, id)?.zip(token_path(folder, id)).ok_or(LookupError::NoToken)?;
    folder.files.discard(&path)?;
    Ok(stored.about)
}

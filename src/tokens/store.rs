//! Storing tokens. Each token has one file that holds its hash, so revoking a token takes effect at once.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rights::TokenRole;

#[cfg(feature = "net")]
use super::rights::Rights;
use crate::{
    disk::absent_as_none,
    error::{LookupError, Result, SettingError},
    log::{config::to_json, folder::Folder},
    node::{Time, Value},
};

const TOKENS: &str = "tokens";
const PREFIX: &str = "stepseal_";
const MAX_NAME_BYTES: usize = 256;
const MAX_FILE_BYTES: usize = 4 << 10;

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

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    pub about: Token,
    /// The token's hash. A token has 256 random bits, so a fast hash is enough.
    #[serde(with = "hex")]
    pub blake3: [u8; 32],
}

fn token_path(folder: &Folder, id: &str) -> Option<PathBuf> {
    (id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| folder.path(TOKENS).join(id))
}

fn stored_token(folder: &Folder, id: &str) -> Result<Option<Stored>> {
    let Some(path) = token_path(folder, id) else { return Ok(None) };
    let json = absent_as_none(folder.files.read(&path, MAX_FILE_BYTES))?;
    Ok(json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
}

/// Returns the rights that a token grants, or `None` if the token is unknown or revoked.
#[cfg(feature = "net")]
pub(crate) fn rights_of(folder: &Folder, token: &str) -> Result<Option<Rights>> {
    // Comparing hashes takes the same time wherever they differ.
    let stored =
        stored_token(folder, id_in(token))?.filter(|stored| blake3::hash(token.as_bytes()) == stored.blake3);
    Ok(stored.map(|stored| {
        stored.about.roles.into_iter().map(TokenRole::rights).fold(Rights::default(), Rights::with)
    }))
}

/// Returns a token's id, given the token or the id.
fn id_in(token: &str) -> &str {
    token.strip_prefix(PREFIX).and_then(|rest| rest.split('_').next()).unwrap_or(token)
}

/// Creates a token, and stores its hash. It fails if `roles` is empty or `name` is too long.
pub(crate) fn create(folder: &Folder, roles: &[TokenRole], name: Option<&str>) -> Result<NewToken> {
    if roles.is_empty() || name.is_some_and(|name| name.len() > MAX_NAME_BYTES) {
        return Err(SettingError::InvalidToken(MAX_NAME_BYTES).into());
    }
    let id = hex::encode(folder.env.random_bytes::<6>());
    let token = format!("{PREFIX}{id}_{}", hex::encode(folder.env.random_bytes::<32>()));
    let roles = TokenRole::ALL.into_iter().filter(|role| roles.contains(role)).collect();
    let about = Token { id: id.clone(), roles, name: name.map(Into::into), created: (folder.env.clock)() };
    let stored = to_json(&Stored { about, blake3: blake3::hash(token.as_bytes()).into() })?;
    folder.files.create_dirs(&folder.path(TOKENS))?;
    folder.files.replace(&folder.path(TOKENS).join(&id), &stored)?;
    Ok(NewToken { token, id })
}

/// Returns every token that is in force, oldest first.
pub(crate) fn list(folder: &Folder) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    for id in absent_as_none(folder.files.list(&folder.path(TOKENS)))?.unwrap_or_default() {
        tokens.extend(stored_token(folder, &id)?.map(|stored| stored.about));
    }
    tokens.sort_by_key(|token| token.created);
    Ok(tokens)
}

/// Revokes a token, given the token or its id, and returns its description. It fails if there is no such token.
pub(crate) fn revoke(folder: &Folder, token: &str) -> Result<Token> {
    let id = id_in(token.trim());
    let (stored, path) = stored_token(folder, id)?.zip(token_path(folder, id)).ok_or(LookupError::NoToken)?;
    // Emptying the file is durable, whereas only removing it could be undone by a power cut.
    folder.files.replace(&path, &[])?;
    folder.files.remove(&path)?;
    Ok(stored.about)
}

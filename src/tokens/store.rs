//! Each token is one file that holds its hash, so revoking one takes effect at once.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rights::{Rights, TokenRole};
use crate::{
    disk::absent_as_none,
    error::Result,
    log::folder::Folder,
    node::{Time, Value},
};

pub(crate) const TOKENS: &str = "tokens";
pub(crate) const PREFIX: &str = "stepseal_";
pub(crate) const MAX_NAME_BYTES: usize = 256;
const MAX_FILE_BYTES: usize = 4 << 10;

/// What is known of a token, which is not the token itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// The part of it that is not secret.
    pub id: String,
    /// What it is for.
    pub roles: Vec<TokenRole>,
    /// Whose it is.
    pub name: Option<String>,
    /// When it was made.
    pub created: Time,
}

/// A token that was just made. It cannot be had again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewToken {
    /// What goes after `Bearer`.
    pub token: String,
    /// What it is listed as.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    #[serde(flatten)]
    pub about: Token,
    /// A token has 256 random bits, so a fast hash is enough.
    #[serde(with = "hex")]
    pub blake3: [u8; 32],
}

pub(crate) fn token_path(folder: &Folder, id: &str) -> Option<PathBuf> {
    (id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| folder.path(TOKENS).join(id))
}

pub(crate) fn stored_token(folder: &Folder, id: &str) -> Result<Option<Stored>> {
    let Some(path) = token_path(&folder, id) else { return Ok(None) };
    let json = absent_as_none(folder.files.read(&path, MAX_FILE_BYTES))?;
    Ok(json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
}

/// What a token allows, if it is one.
#[cfg(feature = "net")]
pub(crate) fn rights_of(folder: &Folder, token: &str) -> Result<Option<Rights>> {
    // Comparing hashes takes the same time wherever they differ.
    let stored =
        stored_token(&folder, id_in(token))?.filter(|stored| blake3::hash(token.as_bytes()) == stored.blake3);
    Ok(stored.map(|stored| {
        stored.about.roles.into_iter().map(TokenRole::rights).fold(Rights::default(), Rights::with)
    }))
}

/// A token's id, given the token or the id.
pub(crate) fn id_in(token: &str) -> &str {
    token.strip_prefix(PREFIX).and_then(|rest| rest.split('_').next()).unwrap_or(token)
}

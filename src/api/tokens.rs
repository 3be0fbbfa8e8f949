//! The requests that manage tokens.

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    disk::absent_as_none,
    error::{Error, LookupError, Result, SettingError},
    log::config::to_json,
    tokens::{
        self, NewToken, Rights, Token, TokenRole,
        store::{MAX_NAME_BYTES, PREFIX, Stored, TOKENS, id_in},
    },
};

/// Makes a token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    /// What it is for.
    pub roles: Vec<TokenRole>,
    /// Whose it is.
    pub name: Option<String>,
}

impl Call for CreateToken {
    const PATH: &str = "/v1/tokens/create";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = NewToken;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, NewToken>) -> Result<()> {
        let (folder, roles) = (
            &at.reader.folder,
            TokenRole::ALL.into_iter().filter(|role| self.roles.contains(role)).collect(),
        );
        if self.roles.is_empty() || self.name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
            return Err(SettingError::InvalidToken(MAX_NAME_BYTES).into());
        }
        let id = hex::encode(folder.env.random_bytes::<6>());
        let token = format!("{PREFIX}{id}_{}", hex::encode(folder.env.random_bytes::<32>()));
        let about = Token { id: id.clone(), roles, name: self.name.clone(), created: (folder.env.clock)() };
        let stored = to_json(&Stored { about, blake3: blake3::hash(token.as_bytes()).into() })?;
        folder.files.create_dirs(&folder.path(TOKENS))?;
        folder.files.replace(&folder.path(TOKENS).join(&id), &stored)?;
        emit.one(NewToken { token, id })
    }
}

/// Every token that is in force, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Call for ListTokens {
    const PATH: &str = "/v1/tokens";
    const IS_LIST: bool = true;
    type Item = Token;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Token>) -> Result<()> {
        let folder = &at.reader.folder;
        let ids = absent_as_none(folder.files.list(&folder.path(TOKENS)))?.unwrap_or_default();
        let mut tokens = ids
            .iter()
            .filter_map(|id| tokens::stored_token(&folder, id).transpose())
            .collect::<Result<Vec<_>>>()?;
        tokens.sort_by_key(|stored| stored.about.created);
        emit.all(tokens.into_iter().map(|stored| Ok(stored.about)))
    }
}

/// Ends a token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// Its id, or the token itself.
    pub id: String,
}

impl Call for RevokeToken {
    const PATH: &str = "/v1/tokens/revoke";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = Token;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Token>) -> Result<()> {
        let (folder, id) = (&at.reader.folder, id_in(self.id.trim()));
        let Some((stored, path)) = tokens::stored_token(&folder, id)?.zip(tokens::token_path(&folder, id))
        else {
            return Err(LookupError::NoToken.into());
        };
        // Emptying it is durable, where only removing it could be undone by a power cut.
        folder.files.replace(&path, &[])?;
        folder.files.remove(&path)?;
        emit.one(stored.about)
    }
}

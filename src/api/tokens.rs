//! The requests that manage tokens.

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    error::Result,
    tokens::{self, NewToken, Rights, Token, TokenRole},
};

/// A request to create an access token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CreateToken {
    /// The roles that the token grants.
    pub roles: Vec<TokenRole>,
    /// A label that says whose token it is.
    pub name: Option<String>,
    /// The only agent names that the token may write. By default it may write any.
    #[serde(default)]
    pub agents: Vec<String>,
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
        emit.one(tokens::create(at.log, at.writer, &self.roles, self.name.as_deref(), &self.agents)?)
    }
}

/// A request for every token that is in force, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListTokens {}

impl Call for ListTokens {
    const PATH: &str = "/v1/tokens";
    const IS_LIST: bool = true;
    type Item = Token;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Token>) -> Result<()> {
        emit.all(tokens::list(&at.reader.folder)?.into_iter().map(Ok))
    }
}

/// A request to revoke a token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RevokeToken {
    /// The token's id, or the token itself.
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
        emit.one(tokens::revoke(at.log, at.writer, &self.id)?)
    }
}

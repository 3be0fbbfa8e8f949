//! Managing a server's tokens.

use crate::{
    api::call::Answers,
    api::tokens::{CreateToken, ListTokens, RevokeToken},
    error::Result,
    service::backend::Backend,
    tokens::{NewToken, Token, TokenRole},
};

/// A handle for managing the access tokens of the server of a [`Service`](crate::Service)'s log. A server requires an
/// admin token.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(pub(in crate::service) &'a Backend);

impl Tokens<'_> {
    /// Creates an access token with these roles. Its secret cannot be retrieved again. It fails if `roles` is empty or
    /// `name` is too long.
    pub fn create(&self, roles: &[TokenRole], name: Option<&str>) -> Result<NewToken> {
        self.create_for(&[], roles, name)
    }

    /// Creates an access token whose steps may have only these agent names, or any if there are none. It fails as
    /// [`Self::create`] does, if the names are too long, or if a limited token is to have the role admin.
    pub fn create_for(&self, agents: &[String], roles: &[TokenRole], name: Option<&str>) -> Result<NewToken> {
        self.0.one(&CreateToken { roles: roles.into(), name: name.map(Into::into), agents: agents.into() })
    }

    /// Returns every token that is in force, oldest first. It fails if the log cannot be read.
    pub fn list(&self) -> Result<Vec<Token>> {
        self.0.all(&ListTokens {})
    }

    /// Revokes a token at once, given the token or its id, and returns its description. It fails if there is no such
    /// token.
    pub fn revoke(&self, id: &str) -> Result<Token> {
        self.0.one(&RevokeToken { id: id.into() })
    }
}

//! Managing a server's tokens.

use crate::{
    api::call::Answers,
    api::tokens::{CreateToken, ListTokens, RevokeToken},
    error::Result,
    service::backend::Backend,
    tokens::{NewToken, Token, TokenRole},
};

/// The tokens that let callers in at the server of a [`Service`](crate::Service)'s log. A server asks for an admin token.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(pub(in crate::service) &'a Backend);

impl Tokens<'_> {
    /// Makes a token with these roles. It cannot be had again. It fails if no role is given.
    pub fn create(&self, roles: &[TokenRole], name: Option<&str>) -> Result<NewToken> {
        self.0.one(&CreateToken { roles: roles.into(), name: name.map(Into::into) })
    }

    /// Returns every token that is in force, oldest first. It fails if the log cannot be read.
    pub fn list(&self) -> Result<Vec<Token>> {
        self.0.all(&ListTokens {})
    }

    /// Ends a token at once, given it or its id. It fails if there is no such token.
    pub fn revoke(&self, id: &str) -> Result<Token> {
        self.0.one(&RevokeToken { id: id.into() })
    }
}

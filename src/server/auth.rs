//! Checking a request's bearer token against what the request needs.

use axum::http::{HeaderMap, StatusCode};

use super::shared::Shared;
use crate::{
    http::{headers::bearer, problem::Problem},
    tokens::{self, Rights},
};

impl Shared {
    /// Returns the rights of the request's token. It fails with status 401 if the token is missing, unknown or revoked,
    /// and with 403 if its rights do not include `needed`.
    pub fn authorise(&self, headers: &HeaderMap, needed: Rights) -> Result<Rights, Problem> {
        let rights = bearer(headers)
            .map(|token| tokens::rights_of(&self.folder, token))
            .transpose()
            .map_err(Problem::interrupted)?;
        match rights {
            Some(Some(rights)) if rights.allow(needed) => Ok(rights),
            Some(Some(rights)) => {
                let error = format!("this needs a token with the role {needed}, and this one has {rights}");
                Err(Problem::new(StatusCode::FORBIDDEN, error))
            }
            Some(None) => Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown or was revoked")),
            None => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a bearer token; the log's owner creates those",
            )),
        }
    }
}

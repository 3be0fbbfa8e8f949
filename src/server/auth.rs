//! Checking a request's bearer token against what the request needs.

use axum::http::{HeaderMap, StatusCode};

use super::shared::Shared;
use crate::{
    http::{headers::bearer, problem::Problem, shares::Share},
    tokens::{self, Grant, Rights},
};

impl Shared {
    /// Checks a request's token as [`Self::authorise`] does, and counts the request against that token's share of the
    /// connections until the returned share is dropped.
    pub async fn admit(&self, headers: &HeaderMap, needed: Rights) -> Result<(Grant, Share), Problem> {
        let grant = self.authorise(headers, needed)?;
        let share = self.requests.take_one(&grant.id).await?;
        Ok((grant, share))
    }

    /// Returns what the request's token grants. It fails with status 401 if the token is missing, unknown or revoked,
    /// and with 403 if its rights do not include `needed`.
    pub fn authorise(&self, headers: &HeaderMap, needed: Rights) -> Result<Grant, Problem> {
        let grant = bearer(headers)
            .map(|token| tokens::grant_of(&self.folder, token))
            .transpose()
            .map_err(Problem::interrupted)?;
        match grant {
            Some(Some(grant)) if grant.rights.allow(needed) => Ok(grant),
            Some(Some(Grant { rights, .. })) => {
                let error = format!("this needs a token with the role {needed}, and this one has {rights}");
                Err(Problem::new(StatusCode::FORBIDDEN, error))
            }
            Some(None) if self.folder.current_config().is_ok_and(|config| config.replica.is_some()) => {
                Err(Problem::new(
                    StatusCode::UNAUTHORIZED,
                    "the token is unknown or was revoked; this is a replica, which has tokens of its own",
                ))
            }
            Some(None) => Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown or was revoked")),
            None => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a bearer token; the log's owner creates those",
            )),
        }
    }
}

//! Errors as HTTP responses, and their conversion to and from the library's errors.

use crate::node::Invalid;
use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};

use super::media_types::JSON;
use crate::{
    error::{ConsistencyError, Error, Fault, LookupError, NetworkError, PageError, Refusal, RoleError},
    node::Value,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    pub error: String,
    fault: Fault,
    /// The position in the batch of the node that was refused, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    /// Whether the error is damage to some nodes only, so that a list can continue after it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    damage: bool,
    /// The serialised [`Error`], from which this library's client rebuilds the same variant. Other clients ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Box<Value<'static>>>,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        let is_ours = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        Self {
            status,
            error: error.into(),
            fault: if is_ours { Fault::System } else { Fault::Input },
            position: None,
            damage: false,
            detail: None,
        }
    }

    /// Returns a 429 problem. Nothing was done, so the request can simply be sent again.
    pub fn busy() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "the server is busy; try again")
    }

    /// Returns a 503 problem, for a request that may or may not have been carried out.
    pub fn interrupted<E>(_: E) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the server could not finish the request; try again")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match (&error, error.fault()) {
            (
                Error::Lookup(LookupError::NoNode(_))
                | Error::Lookup(LookupError::NoPage(_))
                | Error::Lookup(LookupError::NoRun(_))
                | Error::Lookup(LookupError::NoEpoch { .. }),
                _,
            ) => StatusCode::NOT_FOUND,
            (
                Error::Refused {
                    refusal: Refusal::KeyTaken { .. } | Refusal::HeadMoved(_) | Refusal::RunExists(_),
                    ..
                },
                _,
            ) => StatusCode::CONFLICT,
            (
                Error::Role(RoleError::Replica(_))
                | Error::Role(RoleError::Copy { .. })
                | Error::Page(PageError::Conflict(_))
                | Error::Consistency(ConsistencyError::Rewritten(_))
                | Error::Consistency(ConsistencyError::CutShort { .. }),
                _,
            ) => StatusCode::CONFLICT,
            (
                Error::Refused { refusal: Refusal::PageNeedsPayloads | Refusal::Forbidden(_), .. }
                | Error::Invalid(Invalid::Forbidden(_)),
                _,
            ) => StatusCode::FORBIDDEN,
            (Error::Verify(_), _) | (_, Fault::Input) => StatusCode::BAD_REQUEST,
            // OTLP exporters drop a batch on 500, but retry it on 503.
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let position = if let Error::Refused { position, .. } = error { Some(position) } else { None };
        Self {
            status,
            error: error.to_string(),
            fault: error.fault(),
            position,
            damage: error.is_damage(),
            detail: Value::encode(&error).ok().map(Box::new),
        }
    }
}

impl From<Problem> for Error {
    fn from(Problem { error, fault, position, damage, detail, .. }: Problem) -> Self {
        // A newer server may have variants that this release lacks.
        if let Some(Ok(error)) = detail.as_ref().map(|detail| detail.decode()) {
            return error;
        }
        match position {
            Some(position) => Self::Refused { position, refusal: Refusal::Malformed(error) },
            None if damage => NetworkError::Damage(error).into(),
            None => NetworkError::Reported { message: error, fault }.into(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let json = Value::encode(&self).map(|value| format!("{value}\n")).unwrap_or_default();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(header::RETRY_AFTER, "1")])
            }
            _ => None,
        };
        (self.status, advice, [(header::CONTENT_TYPE, JSON)], json).into_response()
    }
}

//! Giving a program a recorded response.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
};

use super::{body::bytes_of, capture::ResponseMeta};
use crate::{
    error::Result,
    node::Value,
    proxy::call::{Interruption, Outcome},
};

/// How much longer than in the recording a replay waits for the program to give up on an answer.
const EXTRA_PATIENCE: Duration = Duration::from_secs(5);

/// A recorded response.
pub(super) struct Playback {
    /// The status, or `None` if the program left before there was one.
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub chunks: Vec<Bytes>,
    /// If the response is incomplete, the time after which its connection is broken.
    pub breaks_after: Option<Duration>,
}

impl Playback {
    /// Returns the response of an outcome, or `None` if that was too large to store. It fails if the outcome is no response's.
    pub fn of(outcome: &Outcome) -> Result<Option<Self>> {
        let ResponseMeta { http, stream, .. } = outcome.meta.decode()?;
        let chunks: Vec<Bytes> = match stream {
            Some(events) => events.texts()?.into_iter().map(Into::into).collect(),
            None => outcome.output.iter().map(|body| bytes_of(body).into()).collect(),
        };
        let parse = |(name, text): &(String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(text).ok()?))
        };
        let mut headers: HeaderMap = http.headers.iter().filter_map(parse).collect();
        let seconds = outcome.meta.get("seconds").as_ref().and_then(Value::as_f64).unwrap_or_default();
        let breaks_after = http.interrupted_by.map(|side| match side {
            Interruption::Upstream => Duration::ZERO,
            Interruption::Client => Duration::try_from_secs_f64(seconds).unwrap_or_default() + EXTRA_PATIENCE,
        });
        if let ([whole], None) = (&chunks[..], breaks_after) {
            headers.insert(header::CONTENT_LENGTH, whole.len().into());
        }
        let status = http.status.and_then(|status| StatusCode::from_u16(status).ok());
        Ok((!http.too_large).then_some(Self { status, headers, chunks, breaks_after }))
    }
}

//! Watching a response go by, and making a call's outcome of it.

use axum::http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};

use super::{
    body::{MAX_READ_BYTES, MAX_RESPONSE_BYTES, decoded, stand_in, text_of, value_of},
    events::{Events, StoredEvents},
};
use crate::{
    error::Result,
    history::{ModelUsage, assemble_stream},
    import::part::Part,
    node::Value,
    proxy::{
        call::{Call, Interruption, LLM_CALL, Outcome},
        secrets::is_secret,
    },
};

/// What a step's `meta` has of a response.
#[derive(Serialize, Deserialize)]
pub(super) struct ResponseMeta {
    #[serde(flatten, skip_deserializing)]
    usage: ModelUsage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Value<'static>>,
    pub http: Head,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<StoredEvents>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Head {
    /// The status, or `None` if the program left before there was one.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupted_by: Option<Interruption>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub too_large: bool,
}

/// A response, as far as it has arrived.
#[derive(Default)]
pub(super) struct Capture {
    status: Option<StatusCode>,
    headers: HeaderMap,
    length: usize,
    hasher: blake3::Hasher,
    bytes: Vec<u8>,
    events: Events,
}

impl Capture {
    pub fn new(status: StatusCode, headers: HeaderMap) -> Self {
        Self { status: Some(status), headers, ..Self::default() }
    }

    pub fn is_stream(&self) -> bool {
        text_of(&self.headers, header::CONTENT_TYPE).starts_with("text/event-stream")
    }

    fn is_plain_stream(&self) -> bool {
        self.is_stream() && !self.headers.contains_key(header::CONTENT_ENCODING)
    }

    /// Takes the next part of the body, and returns whether a client that has it knows the response to be over.
    pub fn feed(&mut self, chunk: &[u8]) -> bool {
        self.length += chunk.len();
        self.hasher.update(chunk);
        let is_whole = text_of(&self.headers, header::CONTENT_LENGTH).parse() == Ok(self.length);
        match self.is_plain_stream() {
            _ if self.length > MAX_READ_BYTES => is_whole,
            true => self.events.feed(chunk) || is_whole,
            false => {
                self.bytes.extend_from_slice(chunk);
                is_whole
            }
        }
    }

    /// Returns the outcome of `call`. It fails if the response is nested too deeply.
    pub fn outcome(mut self, call: &Call, interrupted_by: Option<Interruption>) -> Result<Outcome> {
        let plain = decoded(&self.bytes, &self.headers);
        let is_stream = self.is_stream() && plain.is_some();
        let mut output = match &plain {
            Some(plain) if is_stream => {
                self.events.feed(plain);
                let each = || self.events.data.iter().map(Value::borrowed);
                Some(assemble_stream(each()).map_or_else(|| Value::list(each()), Ok)?)
            }
            _ => (self.length > 0).then(|| value_of(plain.as_deref().unwrap_or(&self.bytes))),
        };
        let mut stream = is_stream.then(|| self.events.stored()).transpose()?;
        let is_over = |value: &Value<'_>| value.as_msgpack().len() > MAX_RESPONSE_BYTES;
        let has_too_much = self.length > MAX_READ_BYTES || output.as_ref().is_some_and(is_over);
        let too_large = has_too_much || is_over(&Value::encode(&stream)?);
        stream.take_if(|_| too_large);
        if has_too_much {
            output = Some(stand_in(self.length, self.hasher.finalize())?);
        }

        let is_kept = |(name, text): &(String, String)| {
            let is_of_the_wire = name == "content-length" || name == "content-encoding" && plain.is_some();
            !is_of_the_wire && !is_secret(name, text)
        };
        let headers = self
            .headers
            .iter()
            .map(|(name, text)| (name.to_string(), String::from_utf8_lossy(text.as_bytes()).into()));
        let meta = ResponseMeta {
            usage: match &*call.kind {
                LLM_CALL => ModelUsage::of(&call.input, output.as_ref().unwrap_or(&Value::null())),
                _ => ModelUsage::default(),
            },
            error: self.error(Part::from(&output), interrupted_by),
            http: Head {
                status: self.status.map(|status| status.as_u16()),
                headers: headers.filter(is_kept).collect(),
                interrupted_by,
                too_large,
            },
            stream,
        };
        Ok(Outcome { has_failed: meta.error.is_some(), output, meta: Value::encode(&meta)? })
    }

    /// Returns what went wrong, if anything did.
    fn error(&self, output: Part<'_>, interrupted_by: Option<Interruption>) -> Option<Value<'static>> {
        let message_in = |report: Part<'_>| {
            let error = report.get("response").or(report).get("error").or(report);
            error.get("message").or(error).text().map(String::from)
        };
        let message = match (self.status, self.events.failure(), interrupted_by) {
            (Some(status), ..) if status.as_u16() >= 400 => {
                let said = message_in(output).filter(|_| output.is_map());
                said.map_or(status.to_string(), |said| format!("{status}: {said}"))
            }
            (_, Some(event), _) => {
                message_in(Part::from(event)).unwrap_or("the stream reported an error".into())
            }
            (.., Some(Interruption::Upstream)) => "the connection broke before the answer was whole".into(),
            (.., Some(Interruption::Client)) => "the program stopped waiting for the answer".into(),
            _ => return None,
        };
        Some(message.into())
    }
}

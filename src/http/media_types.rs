//! The media types that the server and its client use.

pub(crate) const JSON: &str = "application/json";
pub(crate) const JSON_LINES: &str = "application/x-ndjson";
pub(crate) const MESSAGE_PACK: &str = "application/vnd.msgpack";

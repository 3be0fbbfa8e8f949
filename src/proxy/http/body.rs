//! The stored form of a request's or a response's body.

use std::{borrow::Cow, io::Read};

use axum::http::{HeaderMap, header};

use crate::{error::Result, node::Value};

/// The most that is stored of a request, and of a response. A node must hold both, and a stream's events too.
pub(super) const MAX_REQUEST_BYTES: usize = 32 << 20;
pub(super) const MAX_RESPONSE_BYTES: usize = 15 << 20;
/// The most bytes of a response that are kept, or of any body that are decompressed, to find out what is stored.
pub(super) const MAX_READ_BYTES: usize = 256 << 20;

pub(super) fn text_of(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Returns as much of a body as its `Content-Encoding` lets be decoded, or `None` if that is unknown.
pub(super) fn decoded<'a>(bytes: &'a [u8], headers: &HeaderMap) -> Option<Cow<'a, [u8]>> {
    let decoder: Box<dyn Read> = match text_of(headers, header::CONTENT_ENCODING) {
        "" | "identity" => return Some(bytes.into()),
        "gzip" => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(bytes)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(bytes).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    // A stream that was cut short still has its beginning.
    let _ = decoder.take(MAX_READ_BYTES as u64).read_to_end(&mut plain);
    Some(plain.into())
}

/// Returns a body as a value: parsed if it is a JSON object or list, and otherwise as text or bytes.
pub(super) fn value_of(bytes: &[u8]) -> Value<'static> {
    let Ok(text) = str::from_utf8(bytes) else { return Value::bytes(bytes) };
    let text = Value::from(text);
    text.opened().unwrap_or(text.into_owned())
}

/// Returns the body that [`value_of`] was given, but for the spacing and spelling of JSON.
pub(super) fn bytes_of(value: &Value<'_>) -> Vec<u8> {
    let plain = value.as_bytes().or(value.as_str().map(str::as_bytes));
    plain.map_or_else(|| value.to_string().into(), Vec::from)
}

/// Returns what stands for a body that is too large to store: its length and its hash.
pub(super) fn stand_in(length: usize, hash: blake3::Hash) -> Result<Value<'static>> {
    Ok(Value::map([("too_large", (length as u64).into()), ("blake3", hash.to_string().into())])?)
}

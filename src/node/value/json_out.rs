//! From a stored value to JSON that loses nothing and cannot act on a terminal.

use std::fmt::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    payload_value::Value,
    token::{self, Token},
};
use crate::node::text::acts_on_terminal;

pub(crate) const BYTES_TAG: &str = "$bytes";

/// Whether a value's JSON uses `$bytes` tags, which it does if the value holds raw bytes.
///
/// With tags, bytes are written as `{"$bytes": BASE64}`, and a key that starts with `$` gets a second `$`. The node's
/// JSON lists the payloads that use tags, so a user's value is never mistaken for a tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tags {
    Unused,
    Used,
}

impl Value<'_> {
    /// Appends the value as JSON, on one line or indented from the given level. Returns whether the JSON uses `$bytes`
    /// tags for raw bytes.
    pub(crate) fn write_json(&self, indent: Option<usize>, out: &mut String) -> Tags {
        let mut rest = self.as_msgpack();
        let mut tokens = std::iter::from_fn(|| token::next(&mut rest).ok());
        let tags =
            if tokens.any(|token| matches!(token, Token::Bytes(_))) { Tags::Used } else { Tags::Unused };
        write_value(&mut self.as_msgpack(), tags, indent, out).expect("a `Value` is well formed");
        tags
    }
}

fn write_value(rest: &mut &[u8], tags: Tags, indent: Option<usize>, out: &mut String) -> fmt::Result {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| fmt::Error);
    match token::next(rest).map_err(|_| fmt::Error)? {
        Token::Null => out.push_str("null"),
        Token::Bool(value) => write!(out, "{value}")?,
        Token::Unsigned(value) => write!(out, "{value}")?,
        Token::Signed(value) => write!(out, "{value}")?,
        Token::Float(f64::INFINITY) => out.push_str("Infinity"),
        Token::Float(f64::NEG_INFINITY) => out.push_str("-Infinity"),
        // The debug form is the shortest that reads back the same, and never looks like an integer.
        Token::Float(value) => write!(out, "{value:?}")?,
        Token::Text(bytes) => write_text(text(bytes)?, out),
        Token::Bytes(bytes) => write!(out, r#"{{"{BYTES_TAG}":"{}"}}"#, BASE64_STANDARD.encode(bytes))?,
        Token::Extension(_, digits) => out.push_str(text(digits)?),
        token @ (Token::List(count) | Token::Map(count)) => {
            let is_map = matches!(token, Token::Map(_));
            let inner = indent.map(|level| level + 1);
            out.push(if is_map { '{' } else { '[' });
            for n in 0..count {
                out.push_str(if n == 0 { "" } else { "," });
                new_line(inner, out);
                if is_map {
                    let key = token::value(rest).ok().and_then(token::text).ok_or(fmt::Error)?;
                    match tags == Tags::Used && key.starts_with('$') {
                        true => write_text(&format!("${key}"), out),
                        false => write_text(key, out),
                    }
                    out.push_str(if indent.is_some() { ": " } else { ":" });
                }
                write_value(rest, tags, inner, out)?;
            }
            new_line(indent.filter(|_| count > 0), out);
            out.push(if is_map { '}' } else { ']' });
        }
    }
    Ok(())
}

fn new_line(indent: Option<usize>, out: &mut String) {
    if let Some(level) = indent {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", level));
    }
}

pub(crate) fn write_text(mut text: &str, out: &mut String) {
    // Every character that needs an escape starts with one of these bytes.
    let suspect = |byte| matches!(byte, 0..0x20 | b'"' | b'\\' | 0x7f | 0xc2 | 0xe2);
    out.push('"');
    while let Some(at) = text.bytes().position(suspect) {
        out.push_str(&text[..at]);
        let mut after = text[at..].chars();
        match after.next().unwrap_or_default() {
            c @ ('"' | '\\' | '\n' | '\r' | '\t') => out.extend(c.escape_default()),
            c if acts_on_terminal(c) => _ = write!(out, "\\u{:04x}", u32::from(c)),
            c => out.push(c),
        }
        text = after.as_str();
    }
    out.push_str(text);
    out.push('"');
}

//! From a stored value to JSON that loses nothing and cannot act on a terminal.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use wide::u8x16;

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
    pub(crate) fn write_json(&self, indent: Option<usize>, out: &mut Vec<u8>) -> Tags {
        let start = out.len();
        if write_value(&mut self.as_msgpack(), Tags::Unused, indent, out).is_some() {
            return Tags::Unused;
        }
        out.truncate(start);
        write_value(&mut self.as_msgpack(), Tags::Used, indent, out).expect("a `Value` is well formed");
        Tags::Used
    }
}

/// Returns the JSON that `write` appends to a buffer, as a string.
pub(crate) fn json_string(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut json = Vec::new();
    write(&mut json);
    String::from_utf8(json).expect("a value's texts are UTF-8")
}

/// Appends the value at the front of `rest`. Returns `None` if it is malformed, or has bytes and `tags` are unused.
#[inline(always)]
fn write_value(rest: &mut &[u8], tags: Tags, indent: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
    let whole = *rest;
    match token::next(rest).ok()? {
        Token::Text(text) => write_quoted(&whole[whole.len() - rest.len() - text.len()..], text.len(), out),
        other => write_other(other, rest, tags, indent, out)?,
    }
    Some(())
}

fn write_other(
    token: Token<'_>,
    rest: &mut &[u8],
    tags: Tags,
    indent: Option<usize>,
    out: &mut Vec<u8>,
) -> Option<()> {
    match token {
        Token::Null => out.extend_from_slice(b"null"),
        Token::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Token::Unsigned(value) => write_integer(value, out),
        Token::Signed(value) => write_integer(value, out),
        Token::Float(f64::INFINITY) => out.extend_from_slice(b"Infinity"),
        Token::Float(f64::NEG_INFINITY) => out.extend_from_slice(b"-Infinity"),
        // Both forms are the shortest that reads back the same, and never look like an integer. The first is faster,
        // but spells an exponent differently.
        Token::Float(value) if (1e-4..1e15).contains(&value.abs()) => {
            out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes())
        }
        Token::Float(value) => write!(out, "{value:?}").ok()?,
        Token::Bytes(bytes) if tags == Tags::Used => {
            write!(out, r#"{{"{BYTES_TAG}":"{}"}}"#, BASE64_STANDARD.encode(bytes)).ok()?
        }
        Token::Bytes(_) | Token::Text(_) => return None,
        Token::Extension(_, digits) => out.extend_from_slice(digits),
        Token::List(count) | Token::Map(count) => {
            let is_map = matches!(token, Token::Map(_));
            let inner = indent.map(|level| level + 1);
            out.push(if is_map { b'{' } else { b'[' });
            for n in 0..count {
                if n > 0 {
                    out.push(b',');
                }
                new_line(inner, out);
                if is_map {
                    let start = out.len();
                    write_value(rest, tags, None, out)?;
                    if tags == Tags::Used && out[start + 1] == b'$' {
                        out.insert(start + 1, b'$');
                    }
                    out.push(b':');
                    if indent.is_some() {
                        out.push(b' ');
                    }
                }
                write_value(rest, tags, inner, out)?;
            }
            new_line(indent.filter(|_| count > 0), out);
            out.push(if is_map { b'}' } else { b']' });
        }
    }
    Some(())
}

pub(crate) fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
fn new_line(indent: Option<usize>, out: &mut Vec<u8>) {
    if let Some(level) = indent {
        out.push(b'\n');
        out.resize(out.len() + 2 * level, b' ');
    }
}

pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    write_quoted(text.as_bytes(), text.len(), out);
}

/// The number of bytes of a text that are searched for escapes at once.
const BLOCK: usize = 32;

/// Appends the first `length` bytes of `bytes`, which are UTF-8, as a JSON string.
///
/// Most texts are short, or have an escape every few bytes. So each stretch between escapes is copied at one fixed length, from
/// beyond the text if need be, and the excess is dropped.
#[inline]
fn write_quoted(bytes: &[u8], length: usize, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut at = 0;
    while at < length {
        let mut padded;
        let block = match bytes[at..].first_chunk::<{ 2 * BLOCK }>() {
            Some(block) => block,
            None => {
                padded = [0; 2 * BLOCK];
                padded[..bytes.len() - at].copy_from_slice(&bytes[at..]);
                &padded
            }
        };
        let end = BLOCK.min(length - at);
        // The end of the block counts as one more stop.
        let mut stops = suspects(block) | 1 << end;
        let mut from = 0;
        loop {
            let stop = stops.trailing_zeros() as usize;
            let kept = out.len() + stop - from;
            out.extend_from_slice(&block[from..][..BLOCK]);
            out.truncate(kept);
            from = stop;
            if stop < end {
                from += write_suspect(&block[stop..], out);
            }
            if from >= end {
                break;
            }
            stops = stops >> from << from;
        }
        at += from;
    }
    out.push(b'"');
}

/// Returns a mask of the bytes in the first [`BLOCK`] with which a character that needs an escape may start.
#[inline(always)]
fn suspects(block: &[u8; 2 * BLOCK]) -> u64 {
    block[..BLOCK].as_chunks().0.iter().rfold(0, |later, half| {
        let bytes = u8x16::from_array(*half);
        let is = |byte| bytes.simd_eq(u8x16::splat(byte));
        let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        later << 16
            | u64::from((is_control | is(b'"') | is(b'\\') | is(0x7f) | is(0xc2) | is(0xe2)).to_bitmask())
    })
}

/// Appends the character that `bytes` start with, as an escape if it needs one, and returns its length.
#[inline(always)]
fn write_suspect(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    let letter = match bytes[0] {
        same @ (b'"' | b'\\') => same,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        _ => return write_rare(bytes, out),
    };
    out.extend_from_slice(&[b'\\', letter]);
    1
}

fn write_rare(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    let own = &bytes[..(bytes[0].leading_ones() as usize).max(1)];
    match str::from_utf8(own).ok().and_then(|text| text.chars().next()) {
        Some(c) if acts_on_terminal(c) => _ = write!(out, "\\u{:04x}", u32::from(c)),
        _ => out.extend_from_slice(own),
    }
    own.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_escaped_alike_wherever_a_block_ends() {
        let pieces = [
            ("", ""),
            ("\"", "\\\""),
            ("\\\n", "\\\\\\n"),
            ("€£", "€£"),
            ("\u{202e}", "\\u202e"),
            ("\u{85}\0", "\\u0085\\u0000"),
        ];
        for (first, second) in pieces.into_iter().flat_map(|first| pieces.map(|second| (first, second))) {
            for (before, between) in
                (0..70).flat_map(|before| [0, 1, 29, 30, 31, 32].map(|between| (before, between)))
            {
                let [a, b] = [before, between].map(|count| "a".repeat(count));
                let text = format!("{a}{}{b}{}", first.0, second.0);
                let expected = format!("\"{a}{}{b}{}\"", first.1, second.1);
                assert_eq!(json_string(|out| write_text(&text, out)), expected);
                let followed = text.clone() + &"\"\n".repeat(40);
                assert_eq!(json_string(|out| write_quoted(followed.as_bytes(), text.len(), out)), expected);
            }
        }
    }

    #[test]
    fn a_float_reads_back_the_same_and_is_as_short_as_its_debug_form() {
        let edges = [1e-4, 9.999e-5, 1e15, 999_999_999_999_999.9, 1.0, -100.0, 0.0, 1e300];
        let spread = (1..20_000).map(|n| f64::from(n).sin() * 10f64.powi(n % 24 - 6));
        for float in spread.flat_map(|float| [float, f64::from(float as f32)]).chain(edges) {
            let json = Value::from(float).to_string();
            assert_eq!((json.parse(), json.len()), (Ok(float), format!("{float:?}").len()), "{json}");
        }
    }
}

//! From any MessagePack encoding of a value to the stored one.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    builder::Builder,
    json_out::BYTES_TAG,
    token::{self, BIG_INTEGER, TIMESTAMP, Token},
};
use crate::node::invalid::Invalid;

/// Whether a map such as `{"$bytes": "aGk="}` is read as an ordinary map or as a tag that stands for raw bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Markers {
    AreMaps,
    /// A `{"$bytes": BASE64}` map is read as raw bytes, and a key that starts with `$$` loses one `$`. This reverses
    /// what JSON output does.
    AreTags,
}

/// Copies one value from `rest` to `out` in stored form. It fails if the value is malformed, cannot be stored, or is
/// nested more than `room` levels deep.
pub(crate) fn copy(
    rest: &mut &[u8],
    out: &mut Builder,
    room: usize,
    markers: Markers,
) -> Result<(), Invalid> {
    let token = token::next(rest)?;
    if markers == Markers::AreTags && matches!(token, Token::Map(1)) && token::text(rest) == Some(BYTES_TAG) {
        token::next(rest)?;
        let bytes = token::text(token::value(rest)?).and_then(|text| BASE64_STANDARD.decode(text).ok());
        out.bytes(&bytes.ok_or_else(|| Invalid::field(BYTES_TAG, "in a tagged payload must hold base64"))?);
        return Ok(());
    }
    match token {
        Token::Null => out.null(),
        Token::Bool(value) => out.bool(value),
        Token::Unsigned(value) => out.unsigned(value),
        Token::Signed(value) => out.signed(value),
        Token::Float(value) => out.float(value),
        Token::Text(text) => out.text(utf8(text)?),
        Token::Bytes(bytes) => out.bytes(bytes),
        Token::List(_) | Token::Map(_) if room == 0 => return Err(Invalid::TooDeep),
        Token::List(items) => {
            let list = out.open();
            for _ in 0..items {
                copy(rest, out, room - 1, markers)?;
            }
            out.close_list(list, items as usize);
        }
        Token::Map(entries) => {
            let map = out.open();
            for _ in 0..entries {
                let key = key(rest)?;
                out.key(if markers == Markers::AreTags && key.starts_with("$$") { &key[1..] } else { key });
                copy(rest, out, room - 1, markers)?;
            }
            out.close_map(map);
        }
        Token::Extension(BIG_INTEGER, digits) if is_decimal(digits) => out.decimal(utf8(digits)?),
        Token::Extension(TIMESTAMP, _) => return Err(Invalid::Unsupported("a MessagePack timestamp".into())),
        Token::Extension(kind, _) => {
            return Err(Invalid::Unsupported(format!("MessagePack extension type {kind}")));
        }
    }
    Ok(())
}

pub(crate) fn key<'a>(rest: &mut &'a [u8]) -> Result<&'a str, Invalid> {
    match token::next(rest)? {
        Token::Text(key) => utf8(key),
        _ => Err(Invalid::Shape("a map's key must be text".into())),
    }
}

fn utf8(text: &[u8]) -> Result<&str, Invalid> {
    simdutf8::basic::from_utf8(text).map_err(|_| Invalid::MessagePack("a string is not UTF-8"))
}

fn is_decimal(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    matches!(digits.first(), Some(b'1'..=b'9')) && digits.iter().all(u8::is_ascii_digit)
}

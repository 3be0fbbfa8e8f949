//! Reading MessagePack one token at a time, without allocating.

use rmp::Marker;

use crate::node::{invalid::Invalid, limits};

/// The MessagePack extension type of an integer that does not fit in 64 bits. The data is the number in decimal.
pub const BIG_INTEGER: i8 = b'I' as i8;
/// The extension type that MessagePack defines for timestamps.
pub(crate) const TIMESTAMP: i8 = -1;

/// One MessagePack token of a [`Value`](crate::Value): a scalar, or the start of a list or map.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "they are MessagePack's types")]
// With a one-byte tag, a token is copied in unaligned pieces, and reading it back stalls the processor.
#[repr(u64)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    /// The bytes of a string. In a `Value`, they are always UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// The start of a list, with the number of items that follow.
    List(u32),
    /// The start of a map, with the number of key-value pairs that follow.
    Map(u32),
    /// An extension's type and data. In a `Value`, the type is always [`BIG_INTEGER`].
    Extension(i8, &'a [u8]),
}

impl Token<'_> {
    /// Returns the number of values that this list or map holds directly, counting a map's keys, or 0 for a scalar.
    pub(crate) fn children(self) -> u64 {
        match self {
            Self::List(items) => items.into(),
            Self::Map(entries) => 2 * u64::from(entries),
            _ => 0,
        }
    }
}

/// The reason why the next token cannot be read. The type is one byte, since every token's result has room for it.
#[derive(Clone, Copy)]
pub(crate) enum Unreadable {
    Truncated,
    TooLarge,
    Reserved,
}

impl From<Unreadable> for Invalid {
    fn from(cause: Unreadable) -> Self {
        match cause {
            Unreadable::Truncated => Self::Truncated,
            Unreadable::TooLarge => Self::TooLarge,
            Unreadable::Reserved => Self::MessagePack("the byte 0xc1 starts no value"),
        }
    }
}

/// Reads the next token, and fails if the token is truncated or invalid. Most tokens are text, so that case is inlined.
#[inline(always)]
pub(crate) fn next<'a>(rest: &mut &'a [u8]) -> Result<Token<'a>, Unreadable> {
    take_usual_text(rest).map_or_else(|| next_of_any_type(rest), |text| Ok(Token::Text(text)))
}

/// Consumes the next token if it is a whole text of under 64 KiB, and returns its bytes.
#[inline(always)]
fn take_usual_text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = match **rest {
        [marker @ 0xa0..=0xbf, ref after @ ..] => (usize::from(marker & 0x1f), after),
        [0xd9, length, ref after @ ..] => (length.into(), after),
        [0xda, high, low, ref after @ ..] => (u16::from_be_bytes([high, low]).into(), after),
        _ => return None,
    };
    let text;
    (text, *rest) = after.split_at_checked(length)?;
    Some(text)
}

/// Reads a token that must be text or `null`. Returns `None` if it is anything else.
#[inline(always)]
pub(crate) fn optional_text<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    if let [0xc0, after @ ..] = *rest {
        *rest = after;
        return Some(None);
    }
    match next(rest) {
        Ok(Token::Text(text)) => Some(Some(text)),
        _ => None,
    }
}

fn next_of_any_type<'a>(rest: &mut &'a [u8]) -> Result<Token<'a>, Unreadable> {
    use Marker::*;
    let marker = Marker::from_u8(fixed::<1>(rest)?[0]);
    let length = match marker {
        FixStr(n) | FixArray(n) | FixMap(n) => n.into(),
        Str8 | Bin8 | Ext8 => fixed::<1>(rest)?[0].into(),
        Str16 | Bin16 | Ext16 | Array16 | Map16 => u16::from_be_bytes(fixed(rest)?).into(),
        Str32 | Bin32 | Ext32 | Array32 | Map32 => u32::from_be_bytes(fixed(rest)?),
        FixExt1 => 1,
        FixExt2 => 2,
        FixExt4 => 4,
        FixExt8 => 8,
        FixExt16 => 16,
        _ => 0,
    };
    Ok(match marker {
        Null => Token::Null,
        True | False => Token::Bool(marker == True),
        FixPos(n) => Token::Unsigned(n.into()),
        U8 => Token::Unsigned(u8::from_be_bytes(fixed(rest)?).into()),
        U16 => Token::Unsigned(u16::from_be_bytes(fixed(rest)?).into()),
        U32 => Token::Unsigned(u32::from_be_bytes(fixed(rest)?).into()),
        U64 => Token::Unsigned(u64::from_be_bytes(fixed(rest)?)),
        FixNeg(n) => Token::Signed(n.into()),
        I8 => Token::Signed(i8::from_be_bytes(fixed(rest)?).into()),
        I16 => Token::Signed(i16::from_be_bytes(fixed(rest)?).into()),
        I32 => Token::Signed(i32::from_be_bytes(fixed(rest)?).into()),
        I64 => Token::Signed(i64::from_be_bytes(fixed(rest)?)),
        F32 => Token::Float(f32::from_be_bytes(fixed(rest)?).into()),
        F64 => Token::Float(f64::from_be_bytes(fixed(rest)?)),
        FixStr(_) | Str8 | Str16 | Str32 => Token::Text(take(rest, length)?),
        Bin8 | Bin16 | Bin32 => Token::Bytes(take(rest, length)?),
        FixArray(_) | Array16 | Array32 => Token::List(length),
        FixMap(_) | Map16 | Map32 => Token::Map(length),
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            Token::Extension(i8::from_be_bytes(fixed(rest)?), take(rest, length)?)
        }
        Reserved => return Err(Unreadable::Reserved),
    })
}

#[inline]
fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Unreadable> {
    let Some((bytes, after)) = rest.split_first_chunk() else { return Err(Unreadable::Truncated) };
    *rest = after;
    Ok(*bytes)
}

#[inline]
fn take<'a>(rest: &mut &'a [u8], length: u32) -> Result<&'a [u8], Unreadable> {
    match rest.split_off(..length as usize) {
        Some(bytes) => Ok(bytes),
        // Report an oversized length at once, so that a stream need not be read to its end first.
        None if length as usize > limits::PAYLOAD_BYTES => Err(Unreadable::TooLarge),
        None => Err(Unreadable::Truncated),
    }
}

/// Consumes one whole value from the front of `rest`, and returns its bytes. It fails if a token cannot be read.
#[inline]
pub(crate) fn value<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Unreadable> {
    let whole = *rest;
    let mut pending = 1u64;
    while pending > 0 {
        pending -= 1;
        if take_usual_text(rest).is_some() {
            continue;
        }
        let children = match **rest {
            [marker @ (0..=0x9f | 0xc0), ref after @ ..] => {
                *rest = after;
                match marker {
                    0x80..=0x8f => 2 * u64::from(marker & 0xf),
                    0x90..=0x9f => u64::from(marker & 0xf),
                    _ => 0,
                }
            }
            _ => next_of_any_type(rest)?.children(),
        };
        pending = pending.saturating_add(children);
    }
    Ok(&whole[..whole.len() - rest.len()])
}

#[inline]
pub(crate) fn text(mut value: &[u8]) -> Option<&str> {
    let Ok(Token::Text(bytes)) = next(&mut value) else { return None };
    utf8(bytes)
}

#[inline]
fn utf8(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok()
}

#[inline]
pub(crate) fn items(mut list: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let Ok(Token::List(count)) = next(&mut list) else { return None };
    Some((0..count).map_while(move |_| value(&mut list).ok()))
}

/// Returns the value under `key` in a map, or `None` if there is none or `map` is not a map.
#[inline]
pub(crate) fn get<'a>(map: &'a [u8], key: &str) -> Option<&'a [u8]> {
    encoded_entries(map)?.find(|&(name, _)| name == key.as_bytes()).map(|(_, value)| value)
}

pub(crate) fn entries(map: &[u8]) -> Option<impl Iterator<Item = (&str, &[u8])>> {
    Some(encoded_entries(map)?.map_while(|(key, value)| Some((utf8(key)?, value))))
}

/// Returns the entries of a map with their keys as bytes, or `None` if `map` is not a map.
#[inline(always)]
pub(crate) fn encoded_entries(mut map: &[u8]) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
    let count = match *map {
        [marker @ 0x80..=0x8f, ref entries @ ..] => {
            map = entries;
            u32::from(marker & 0xf)
        }
        [0xde | 0xdf, ..] => match next(&mut map) {
            Ok(Token::Map(count)) => count,
            _ => return None,
        },
        _ => return None,
    };
    Some((0..count).map_while(
        #[inline(always)]
        move |_| Some((optional_text(&mut map)??, value(&mut map).ok()?)),
    ))
}

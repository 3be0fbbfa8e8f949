//! Checking that bytes are the stored form of a value, which is its canonical encoding.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use wide::u8x16;

use super::{
    builder::Builder,
    msgpack_in::{self, Markers},
};
use crate::node::{invalid::Invalid, limits};

/// Fails unless `bytes` are the canonical MessagePack encoding of one value. An audit does this for every payload, so
/// common values are only scanned, and not encoded again.
#[inline]
pub(crate) fn check(bytes: &[u8]) -> Result<(), Invalid> {
    if matches!(after_usual(bytes, limits::NESTING), Some([])) { Ok(()) } else { check_by_writing(bytes) }
}

/// Checks `bytes` by the definition of the stored form: encoding the value again must give the same bytes.
fn check_by_writing(bytes: &[u8]) -> Result<(), Invalid> {
    let mut written = Builder::default();
    msgpack_in::copy(&mut &*bytes, &mut written, limits::NESTING, Markers::AreMaps)?;
    if written.written() == bytes {
        Ok(())
    } else {
        Err(Invalid::MessagePack("a value is not in its stored form"))
    }
}

/// Scans the first value, as the fast path of [`check`], and returns the bytes after it. Returns `None` if that value
/// is not canonically encoded, or holds a NaN or an uncommon size or number.
#[inline(always)]
fn after_usual(bytes: &[u8], room: usize) -> Option<&[u8]> {
    match *bytes {
        [0xa0..=0xbf | 0xd9 | 0xda, ..] => {
            let mut rest = bytes;
            take_text(&mut rest).map(|_| rest)
        }
        [0xc4, length, ref rest @ ..] => rest.get(length.into()..),
        [0xc5, high @ 1..=255, low, ref rest @ ..] => rest.get(u16::from_be_bytes([high, low]).into()..),
        [0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3, ref rest @ ..]
        | [0xcc, 128..=255, ref rest @ ..]
        | [0xcd, 1..=255, _, ref rest @ ..] => Some(rest),
        [0xce, ref rest @ ..] => {
            let (number, rest) = rest.split_first_chunk()?;
            (u32::from_be_bytes(*number) >> 16 > 0).then_some(rest)
        }
        [0xcf, ref rest @ ..] => {
            let (number, rest) = rest.split_first_chunk()?;
            (u64::from_be_bytes(*number) >> 32 > 0).then_some(rest)
        }
        [0xd0, 0x80..=0xdf, ref rest @ ..] => Some(rest),
        [0xd1, high, low, ref rest @ ..] => {
            (i16::from_be_bytes([high, low]) < i8::MIN.into()).then_some(rest)
        }
        [0xcb, ref rest @ ..] => {
            let (number, rest) = rest.split_first_chunk()?;
            (!f64::from_be_bytes(*number).is_nan()).then_some(rest)
        }
        [marker @ 0x80..=0x8f, ref rest @ ..] => {
            after_map(rest, usize::from(marker & 0xf), room.checked_sub(1)?)
        }
        [marker @ 0x90..=0x9f, ref rest @ ..] => {
            after_list(rest, (marker & 0xf).into(), room.checked_sub(1)?)
        }
        [0xdc, high, low, ref rest @ ..] if high > 0 || low > 15 => {
            after_list(rest, u16::from_be_bytes([high, low]), room.checked_sub(1)?)
        }
        [0xde, high, low, ref rest @ ..] if high > 0 || low > 15 => {
            after_large_map(rest, u16::from_be_bytes([high, low]), room.checked_sub(1)?)
        }
        _ => None,
    }
}

/// Consumes a text of under 64 KiB that is in its stored form, and returns its UTF-8. Returns `None` for anything else.
#[inline(always)]
pub(crate) fn take_text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, bytes) = match **rest {
        [marker @ 0xa0..=0xbf, ref bytes @ ..] => (usize::from(marker & 0x1f), bytes),
        [0xd9, length @ 32..=255, ref bytes @ ..] => (length.into(), bytes),
        [0xda, high @ 1..=255, low, ref bytes @ ..] => (u16::from_be_bytes([high, low]).into(), bytes),
        _ => return None,
    };
    let text;
    (text, *rest) = bytes.split_at_checked(length)?;
    (starts_with_ascii(bytes, length) || simdutf8::basic::from_utf8(text).is_ok()).then_some(text)
}

/// Returns whether the first `length` of `bytes` are ASCII. Most texts are short, and then this takes no loop.
#[inline(always)]
fn starts_with_ascii(bytes: &[u8], length: usize) -> bool {
    match bytes.first_chunk() {
        Some(&block) if length <= 16 => u8x16::from_array(block).to_bitmask() & ((1 << length) - 1) == 0,
        _ => bytes[..length].is_ascii(),
    }
}

fn after_list(mut rest: &[u8], count: u16, room: usize) -> Option<&[u8]> {
    for _ in 0..count {
        rest = after_usual(rest, room)?;
    }
    Some(rest)
}

fn after_map(entries: &[u8], count: usize, room: usize) -> Option<&[u8]> {
    let mut rest = entries;
    let mut key_offsets = [0u32; 15];
    // Each key sets one bit, and only a key whose bit is set already can be a repeat.
    let mut seen = 0u64;
    for n in 0..count {
        let offset = (entries.len() - rest.len()).try_into().ok()?;
        let mut value = rest;
        take_text(&mut value)?;
        let key = &rest[..rest.len() - value.len()];
        let bit = 1 << (key[0].wrapping_mul(11).wrapping_add(key[key.len() - 1]) % 64);
        let is_at = |&earlier: &u32| entries[earlier as usize..].starts_with(key);
        if seen & bit != 0 && key_offsets[..n].iter().any(is_at) {
            return None;
        }
        seen |= bit;
        key_offsets[n] = offset;
        rest = after_usual(value, room)?;
    }
    Some(rest)
}

/// Scans a map with too many keys to compare each pair. Two keys with one hash are left to [`check_by_writing`].
fn after_large_map(mut rest: &[u8], count: u16, room: usize) -> Option<&[u8]> {
    let mut hashes = Vec::with_capacity(rest.len().min(count.into()));
    for _ in 0..count {
        hashes.push(FixedState::default().hash_one(take_text(&mut rest)?));
        rest = after_usual(rest, room)?;
    }
    hashes.sort_unstable();
    hashes.is_sorted_by(|a, b| a < b).then_some(rest)
}

#[cfg(all(test, feature = "cold"))]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Value;

    #[test]
    fn looking_takes_only_what_writing_would() {
        let long = |length| "é".repeat(length);
        let samples = [
            r#"{"a": 1, "b": [null, true, -32, 128, 256, 65536, 4294967296], "c": {"a": 1.7e308}}"#.into(),
            format!(r#"["{}", "{}", ""]"#, long(16), long(128)),
            format!("{:?}", [0; 16]),
            format!(r#"{{"é": -33, "{0}a": -129, "{0}b": 0}}"#, long(16)),
            format!("{:?}", ('a'..='p').map(|key| (key.to_string(), 1)).collect::<BTreeMap<_, _>>()),
            "[".repeat(limits::NESTING) + "0" + &"]".repeat(limits::NESTING),
        ];
        for sample in samples {
            let stored = Value::from_json(&sample).expect("it is JSON").as_msgpack().to_vec();
            assert_eq!(after_usual(&stored, limits::NESTING), Some(&[][..]), "{sample}");
            for (at, byte) in (0..stored.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let changed = [&stored[..at], &[byte], &stored[at + 1..]].concat();
                for bytes in [&changed[..], &changed[..changed.len() - 1]] {
                    assert_eq!(check(bytes), check_by_writing(bytes), "{bytes:x?}");
                }
            }
        }
    }
}

//! Checking that bytes are the stored form of a value, which is its canonical encoding.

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
    let (length, rest) = match *bytes {
        [marker @ 0xa0..=0xbf, ref rest @ ..] => (usize::from(marker & 0x1f), rest),
        [0xd9, length @ 32..=255, ref rest @ ..] => (length.into(), rest),
        [0xda, high @ 1..=255, low, ref rest @ ..] => (u16::from_be_bytes([high, low]).into(), rest),
        [0xc4, length, ref rest @ ..] => return rest.get(length.into()..),
        [0xc5, high @ 1..=255, low, ref rest @ ..] => {
            return rest.get(u16::from_be_bytes([high, low]).into()..);
        }
        [0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3, ref rest @ ..]
        | [0xcc, 128..=255, ref rest @ ..]
        | [0xcd, 1..=255, _, ref rest @ ..] => return Some(rest),
        [0xce, ref rest @ ..] => {
            return rest
                .split_first_chunk()
                .filter(|(n, _)| u32::from_be_bytes(**n) >> 16 > 0)
                .map(|split| split.1);
        }
        [0xcf, ref rest @ ..] => {
            return rest
                .split_first_chunk()
                .filter(|(n, _)| u64::from_be_bytes(**n) >> 32 > 0)
                .map(|split| split.1);
        }
        [0xcb, ref rest @ ..] => {
            return rest
                .split_first_chunk()
                .filter(|(n, _)| !f64::from_be_bytes(**n).is_nan())
                .map(|split| split.1);
        }
        [marker @ 0x80..=0x8f, ref rest @ ..] => {
            return after_map(rest, usize::from(marker & 0xf), room.checked_sub(1)?);
        }
        [marker @ 0x90..=0x9f, ref rest @ ..] => {
            return after_list(rest, (marker & 0xf).into(), room.checked_sub(1)?);
        }
        [0xdc, high, low, ref rest @ ..] if high > 0 || low > 15 => {
            return after_list(rest, u16::from_be_bytes([high, low]), room.checked_sub(1)?);
        }
        _ => return None,
    };
    let (text, rest) = rest.split_at_checked(length)?;
    (text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok()).then_some(rest)
}

fn after_list(items: &[u8], count: u16, room: usize) -> Option<&[u8]> {
    (0..count).try_fold(items, |rest, _| after_usual(rest, room))
}

fn after_map(mut rest: &[u8], count: usize, room: usize) -> Option<&[u8]> {
    let mut keys = [&[][..]; 15];
    for n in 0..count {
        let marker = rest.first().filter(|marker| matches!(marker, 0xa0..=0xbf))?;
        let (key, value) = rest.split_at_checked(1 + usize::from(marker & 0x1f))?;
        if !key[1..].is_ascii() || keys[..n].contains(&key) {
            return None;
        }
        (keys[n], rest) = (key, after_usual(value, room)?);
    }
    Some(rest)
}

#[cfg(all(test, feature = "cold"))]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn looking_takes_only_what_writing_would() {
        let long = |length| "é".repeat(length);
        let samples = [
            r#"{"a": 1, "b": [null, true, -32, 128, 256, 65536, 4294967296], "c": {"a": 1.7e308}}"#.into(),
            format!(r#"["{}", "{}", ""]"#, long(16), long(128)),
            format!("{:?}", [0; 16]),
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

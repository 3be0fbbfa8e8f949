//! The usual JSON strings, read many bytes at a time. Each function declines what it is not sure of.

use wide::u8x16;

const BLOCK: usize = 64;

/// One bit for each quote, backslash and control code.
#[inline(always)]
fn stops(bytes: &[u8; 16]) -> u64 {
    let bytes = u8x16::from_array(*bytes);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (is_control | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'))).to_bitmask().into()
}

/// The string from `start` up to its closing quote, if it has no escape.
#[inline(always)]
pub(super) fn plain(json: &str, start: usize) -> Option<&str> {
    let mut at = start;
    loop {
        match stops(json.as_bytes().get(at..)?.first_chunk()?) {
            0 => at += 16,
            found => {
                let end = at + found.trailing_zeros() as usize;
                return json.get(start..end).filter(|_| json.as_bytes()[end] == b'"');
            }
        }
    }
}

/// The UTF-8 of the string at `start`, made in `room`, and where the JSON goes on. It declines `\u`.
///
/// Tool arguments are JSON in a string, with an escape every few bytes. So the stretches between escapes are all
/// copied at one fixed length, and what is too much is written over.
pub(super) fn unescape<'a>(json: &str, start: usize, room: &'a mut Vec<u8>) -> Option<(&'a [u8], usize)> {
    let (mut at, mut length) = (start, 0);
    loop {
        let block: &[u8; 2 * BLOCK + 1] = json.as_bytes().get(at..)?.first_chunk()?;
        if room.len() < length + 2 * BLOCK {
            room.resize(length + 16 * BLOCK, 0);
        }
        let quarters = block[..BLOCK].as_chunks().0.iter();
        let (mut left, mut from) = (quarters.rfold(0, |all, quarter| all << 16 | stops(quarter)), 0);
        loop {
            room[length..][..BLOCK].copy_from_slice(&block[from..][..BLOCK]);
            if left == 0 {
                break;
            }
            let stop = left.trailing_zeros() as usize;
            length += stop - from;
            room[length] = match block[stop] {
                b'"' => return Some((&room[..length], at + stop + 1)),
                b'\\' => Some(ESCAPED[usize::from(block[stop + 1])]).filter(|&byte| byte != 0)?,
                _ => return None,
            };
            (length, from, left) = (length + 1, stop + 2, left & !(0b11 << stop));
        }
        length += BLOCK.saturating_sub(from);
        at += BLOCK.max(from);
    }
}

/// What each byte stands for after a backslash, or 0.
const ESCAPED: [u8; 256] = {
    let (spelt, meant, mut table, mut n) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t", [0; 256], 0);
    while n < spelt.len() {
        table[spelt[n] as usize] = meant[n];
        n += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_declined_is_what_jiter_reads() {
        let usual = ["", "é", r#"\""#, r"\\", r"\n", r"\/\b\f\r\t", r#"\\\\\""#];
        let pieces = usual.into_iter().chain([r"\u0041", r"\x", "\n", "\"", "\\"]);
        for (first, second) in
            pieces.clone().flat_map(|first| pieces.clone().map(move |second| (first, second)))
        {
            for (before, between) in
                (0..140).flat_map(|before| [0, 1, 61, 62, 63, 64].map(|between| (before, between)))
            {
                let json =
                    format!("\"{}{first}{}{second}\"{:200}", "a".repeat(before), "b".repeat(between), "");
                let (mut jiter, room) = (jiter::Jiter::new(json.as_bytes()), &mut Vec::new());
                let expected = jiter.next_str().ok().map(Vec::from).map(|text| (text, jiter.current_index()));
                let read = [
                    unescape(&json, 1, room).map(|(text, end)| (text.to_vec(), end)),
                    plain(&json, 1).map(|text| (text.into(), text.len() + 2)),
                ];
                assert!(read.iter().all(|read| read.is_none() || *read == expected), "{json}");
                assert!(read[0].is_some() || !(usual.contains(&first) && usual.contains(&second)), "{json}");
            }
        }
    }
}

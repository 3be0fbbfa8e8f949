//! Fast paths that read common JSON strings many bytes at a time. A path returns `None` for input that it does not
//! handle.

use wide::u8x16;

const BLOCK: usize = 64;

/// Returns a mask with one bit set for each quote, backslash and control code in `bytes`.
#[inline(always)]
fn stops(bytes: &[u8; 16]) -> u64 {
    let bytes = u8x16::from_array(*bytes);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (is_control | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'))).to_bitmask().into()
}

/// Returns the string from `start` up to its closing quote, or `None` if the string has an escape or ends too near the
/// end of `json`.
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

/// Decodes the string at `start` into `room`, and returns its UTF-8 and the offset after its closing quote. Returns
/// `None` for a `\u` escape, for a malformed string, and near the end of `json`.
///
/// Tool arguments are JSON inside a string, with an escape every few bytes. So each stretch between escapes is copied
/// at one fixed length, and the next copy overwrites the excess.
pub(super) fn unescape<'a>(json: &str, start: usize, room: &'a mut Vec<u8>) -> Option<(&'a [u8], usize)> {
    let mut at = start;
    let mut length = 0;
    loop {
        let block: &[u8; 2 * BLOCK + 1] = json.as_bytes().get(at..)?.first_chunk()?;
        if room.len() < length + 2 * BLOCK {
            room.resize(length + 16 * BLOCK, 0);
        }
        let quarters = block[..BLOCK].as_chunks().0.iter();
        let mut left = quarters.rfold(0, |all, quarter| all << 16 | stops(quarter));
        let mut from = 0;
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

/// For each byte, the character that it stands for after a backslash, or 0 if it is not a simple escape.
const ESCAPED: [u8; 256] = {
    let spelt = br#""\/bfnrt"#;
    let meant = b"\"\\/\x08\x0c\n\r\t";
    let mut table = [0; 256];
    let mut n = 0;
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
                let mut jiter = jiter::Jiter::new(json.as_bytes());
                let room = &mut Vec::new();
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

//! Decoding the escapes that text gathers on its way through JSON, Python, URLs, HTML and terminals.

use std::ops::Range;

use html_escape::NAMED_ENTITIES;

use crate::node::colour_code;

/// The length of the longest HTML entity that is recognised.
const MAX_ESCAPE_BYTES: usize = 40;

/// One way of escaping characters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escaping {
    /// The backslash escapes of JSON, Python and C, in which `\xe9` is a byte, as in Python's `bytes`.
    Backslash,
    /// Backslash escapes in which `\xe9` is the character U+00E9, as in Python's `str`.
    BackslashLatin1,
    /// Percent-encoding, as in `%C3%A9`.
    Percent,
    /// The `+` that stands for a space in a form or a query string.
    Plus,
    /// HTML's named and numeric entities.
    Entity,
    /// A terminal's colour and cursor codes, which stand for no text.
    Colour,
}

impl Escaping {
    /// Returns `text` with one layer of these escapes decoded, or `None` if it has none. `note` gets each escape's
    /// range in `text`, and the range of what replaces it in the result.
    pub fn decode(self, text: &[u8], mut note: impl FnMut(Range<usize>, Range<usize>)) -> Option<Vec<u8>> {
        let mut decoded = Vec::new();
        let mut meaning = Vec::new();
        let mut done = 0;
        for start in memchr::memchr_iter(self.first_byte(), text) {
            if start < done {
                continue;
            }
            meaning.clear();
            let Some(length) = self.decode_first(&text[start..], &mut meaning) else { continue };
            if done == 0 {
                decoded.reserve(text.len());
            }
            decoded.extend_from_slice(&text[done..start]);
            note(start..start + length, decoded.len()..decoded.len() + meaning.len());
            decoded.extend_from_slice(&meaning);
            done = start + length;
        }
        if done == 0 {
            return None;
        }
        decoded.extend_from_slice(&text[done..]);
        Some(decoded)
    }

    fn first_byte(self) -> u8 {
        match self {
            Self::Backslash | Self::BackslashLatin1 => b'\\',
            Self::Percent => b'%',
            Self::Plus => b'+',
            Self::Entity => b'&',
            Self::Colour => 0x1b,
        }
    }

    /// Appends the meaning of the escape that `text` starts with, and returns the escape's length.
    fn decode_first(self, text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        match self {
            Self::Backslash | Self::BackslashLatin1 => backslash(text, self == Self::BackslashLatin1, out),
            Self::Percent => {
                out.push(number(text.get(1..3)?, 16)? as u8);
                Some(3)
            }
            Self::Plus if text.get(1) == Some(&b' ') => None,
            Self::Plus => {
                out.push(b' ');
                Some(1)
            }
            Self::Entity => entity(text, out),
            Self::Colour => colour_code(text),
        }
    }
}

fn backslash(text: &[u8], is_latin1: bool, out: &mut Vec<u8>) -> Option<usize> {
    let (byte, length) = match *text.get(1)? {
        same @ (b'\\' | b'"' | b'\'' | b'/') => (same, 2),
        b'n' => (b'\n', 2),
        b'r' => (b'\r', 2),
        b't' => (b'\t', 2),
        b'f' => (0x0c, 2),
        b'v' => (0x0b, 2),
        b'b' => (0x08, 2),
        b'x' => (number(text.get(2..4)?, 16)? as u8, 4),
        b'0'..=b'3' => (number(text.get(1..4)?, 8)? as u8, 4),
        b'U' => return push_char(number(text.get(2..10)?, 16)?, out).map(|()| 10),
        b'u' => return utf16_escape(text, out),
        _ => return None,
    };
    if is_latin1 {
        push_char(byte.into(), out)?
    } else {
        out.push(byte)
    }
    Some(length)
}

/// Decodes `\u00e9`, or a surrogate pair of such escapes.
fn utf16_escape(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let unit = |at: usize| Some(number(text.get(at..at + 6)?.strip_prefix(b"\\u")?, 16)? as u16);
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    push_char(character.into(), out).map(|()| 6 * character.len_utf16())
}

fn entity(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let end = memchr::memchr(b';', &text[..text.len().min(MAX_ESCAPE_BYTES)])?;
    match &text[1..end] {
        [b'#', b'x' | b'X', digits @ ..] => push_char(number(digits, 16)?, out)?,
        [b'#', digits @ ..] => push_char(number(digits, 10)?, out)?,
        name => {
            let place = NAMED_ENTITIES.binary_search_by_key(&name, |&(name, _)| name).ok()?;
            out.extend_from_slice(NAMED_ENTITIES[place].1.as_bytes());
        }
    }
    Some(end + 1)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    u32::from_str_radix(digits, radix).ok()
}

fn push_char(code: u32, out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
    Some(())
}

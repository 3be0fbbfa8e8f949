//! Showing stored text without letting it act on a terminal.

use std::borrow::Cow;

/// Returns whether `c` is a control code, a line or paragraph separator, or a mark that reorders the text around it.
pub(crate) fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` with every character that could act on a terminal written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Each such character has one of these bytes. This test has no branch, and most texts end here.
    let is_suspect = |byte| matches!(byte, 0..0x20 | 0x7f | 0x81 | 0xa8..=0xae | 0xc2);
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) || !text.contains(acts_on_terminal) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts_on_terminal(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// Returns the length of the terminal's colour or cursor code that `text` starts with, if it starts with one.
#[cfg(any(feature = "html", feature = "store"))]
pub(crate) fn colour_code(text: &[u8]) -> Option<usize> {
    const MAX_BYTES: usize = 40;
    // `tput sgr0` also selects the usual character set.
    if text.starts_with(b"\x1b(B") {
        return Some(3);
    }
    let code = text[..text.len().min(MAX_BYTES)].strip_prefix(b"\x1b[")?;
    let end = code.iter().position(|byte| !(b'0'..=b'?').contains(byte))?;
    code[end].is_ascii_alphabetic().then_some(end + 3)
}

/// Returns the first `chars` characters of `text`, followed by an ellipsis if `text` is longer.
pub fn abridged(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns the first 80 characters of `text`, which is enough to recognise it in a message.
pub(crate) fn shortened(text: &str) -> String {
    abridged(text, 80)
}

/// Returns a count with its noun in the singular or plural, such as `1 node` or `2 nodes`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns a name in quotes. If it has letters outside ASCII, which may look like others, their codes are spelled out
/// after it.
pub(crate) fn quoted(name: &str) -> String {
    match name.is_ascii() {
        true => format!("{name:?}"),
        false => format!("{name:?} (spelled \"{}\")", name.escape_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_characters_that_act_on_a_terminal_are_escaped() {
        for character in '\0'..=char::MAX {
            let text = character.to_string();
            assert_eq!(printable(&text) != text, acts_on_terminal(character), "{character:?}");
        }
    }
}

//! Stored text as markup, in the direction in which it is read, and in pieces that a browser lays out quickly.

use std::{borrow::Cow, ops::Range};

use maud::{Markup, html};
use unicode_bidi::{BidiClass, bidi_class};

use crate::node::{acts_on_terminal, colour_code};

/// The most bytes of text that are laid out as one block. The time for a paragraph in two directions grows faster than its length.
pub(crate) const PIECE_BYTES: usize = 16 << 10;
/// The length up to which a part of a line is never cut to make room for the others.
const SHORT_CHARS: usize = 24;

/// Returns stored text with escapes for the characters that would be invisible or would reorder the text around them.
pub(crate) fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match acts_on_terminal(c) && !matches!(c, '\n' | '\r' | '\t') {
            true => shown.extend(c.escape_unicode()),
            false => shown.push(c),
        }
    }
    shown
}

/// Returns a text without a terminal's colour and cursor codes.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return text.into();
    }
    let mut kept = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices('\x1b') {
        if let Some(length) = colour_code(&text.as_bytes()[start..]).or_else(|| link_code(&text[start..])) {
            kept += &text[done..start];
            done = start + length;
        }
    }
    (kept + &text[done..]).into()
}

/// Returns the length of the code that starts or ends a hyperlink in a terminal, if `text` starts with one.
fn link_code(text: &str) -> Option<usize> {
    let address = text.strip_prefix("\x1b]8;")?;
    let end = address.find(char::is_control)?;
    let rest = ["\x07", "\x1b\\"].iter().find_map(|terminator| address[end..].strip_prefix(terminator))?;
    Some(text.len() - rest.len())
}

/// Returns whether a text is read from right to left, or `None` if it has no letters.
///
/// A browser would go by the first letter, and so reverse the clauses of a Hebrew sentence that starts with a flight number. This
/// goes by the share of the words, except in a line of JSON or markup.
fn is_right_to_left(text: &str) -> Option<bool> {
    if text.is_ascii() {
        return text.bytes().any(|byte| byte.is_ascii_alphabetic()).then_some(false);
    }
    let of_letter = |c| match bidi_class(c) {
        BidiClass::L => Some(false),
        BidiClass::R | BidiClass::AL => Some(true),
        _ => None,
    };
    let text = without_colours(text);
    let words: Vec<_> = text.split_whitespace().filter_map(|word| word.chars().find_map(of_letter)).collect();
    let is_code = !*words.first()? && text.trim_start().starts_with(['{', '[', '"', '<']);
    Some(!is_code && 5 * words.iter().filter(|&&is_reversed| is_reversed).count() >= 2 * words.len())
}

/// Returns the value of the attribute `dir` for a text.
pub(crate) fn direction(text: &str) -> &'static str {
    if is_right_to_left(text) == Some(true) { "rtl" } else { "ltr" }
}

/// Renders a name or another short text, so that it neither reorders its neighbours nor is reordered by them.
pub(crate) fn isolated(text: &str) -> Markup {
    html! { bdi dir=(direction(text)) { (plain(text)) } }
}

/// Renders the parts of a line that may be cut short. A part that is read from right to left is cut on its own, at its left.
pub(crate) fn parts_of_line(parts: &[String]) -> Markup {
    let stretches = parts.chunk_by(|one, next| direction(one) == "ltr" && direction(next) == "ltr");
    html! {
        @for stretch in stretches {
            @let text = stretch.concat();
            bdi.gist.short[text.chars().count() <= SHORT_CHARS] dir=(direction(&stretch[0])) { (plain(&text)) }
        }
    }
}

/// Returns the end of the piece of `text` that starts at `start` and has at most `bytes`. If it can, the piece ends with a line, or
/// else with a word.
pub(crate) fn piece_end(text: &str, start: usize, bytes: usize) -> usize {
    let end = text.floor_char_boundary(start + bytes);
    if end == text.len() {
        return end;
    }
    let middle = text.ceil_char_boundary(start.midpoint(end));
    ['\n', ' '].iter().find_map(|&gap| text[middle..end].rfind(gap)).map_or(end, |gap| middle + gap + 1)
}

/// Renders a text of any length, with each line in its own direction, and with the bytes in `marked` highlighted.
pub(crate) fn block(text: &str, marked: Range<usize>) -> Markup {
    let next = |start: usize| (start < text.len()).then(|| start..piece_end(text, start, PIECE_BYTES));
    let pieces = std::iter::successors(next(0), |last| next(last.end));
    let shown = |part: Range<usize>| plain(&without_colours(&text[part]));
    html! {
        div.text.terminal[text.contains('\x1b')] {
            @for piece in pieces {
                div.offscreen[piece.start >= 2 * PIECE_BYTES] {
                    @for (lines, is_reversed) in by_direction(text, piece) {
                        @let [from, to] = [marked.start, marked.end].map(|at| at.clamp(lines.start, lines.end));
                        div dir=[is_reversed.then_some("rtl")] {
                            @if from < to { (shown(lines.start..from)) mark { (shown(from..to)) } (shown(to..lines.end)) }
                            @else { (shown(lines)) }
                        }
                    }
                }
            }
        }
    }
}

/// Splits a piece of `text` into stretches of whole lines, each with whether it is read from right to left.
fn by_direction(text: &str, piece: Range<usize>) -> Vec<(Range<usize>, bool)> {
    let mut stretches: Vec<(Range<usize>, bool)> = Vec::new();
    let mut end = piece.start;
    for line in text[piece].split_inclusive('\n') {
        let is_reversed = is_right_to_left(line);
        end += line.len();
        match stretches.last_mut() {
            Some((lines, last)) if is_reversed.is_none_or(|own| own == *last) => lines.end = end,
            _ => stretches.push((end - line.len()..end, is_reversed == Some(true))),
        }
    }
    stretches
}

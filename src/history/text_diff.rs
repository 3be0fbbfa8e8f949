//! How two long texts differ, for people to read.

use super::align::hunks;
use crate::node::abridged;

/// How many unchanged words stand on each side of a change.
const CONTEXT_WORDS: usize = 6;

/// One line for each stretch that differs, with `[-what went-]` and `{+what came+}` among the words around it.
/// Of each of the two, at most `chars` characters are shown.
pub fn text_diff(before: &str, after: &str, chars: usize) -> Vec<String> {
    let (ours, theirs) = (words(before), words(after));
    let (mut lines, mut shown) = (Vec::<String>::new(), 0);
    let mut hunks = hunks(&ours, &theirs).into_iter().peekable();
    while let Some((mut gone, mut come)) = hunks.next() {
        // Word by word, two different sentences would be confetti.
        while let Some((next_gone, next_come)) = hunks.next_if(|(next, _)| next.start - gone.end <= 3) {
            (gone.end, come.end) = (next_gone.end, next_come.end);
        }
        let start = gone.start.saturating_sub(2 * CONTEXT_WORDS).max(shown);
        let next = hunks.peek().map_or(ours.len(), |(next, _)| next.start);
        let end = (gone.end + 2 * CONTEXT_WORDS).min(next);
        let marked = |open, words: &[&str], close| {
            if words.is_empty() {
                String::new()
            } else {
                format!("{open}{}{close}", abridged(&words.concat(), chars))
            }
        };
        let [lead, tail] = [start > 0, end < ours.len()].map(|is_cut| if is_cut { "…" } else { "" });
        let change = marked("[-", &ours[gone.clone()], "-]") + &marked("{+", &theirs[come], "+}");
        lines.push(format!(
            "{lead}{}{change}{}{tail}",
            ours[start..gone.start].concat(),
            ours[gone.end..end].concat()
        ));
        shown = gone.end;
    }
    lines
}

/// Words, runs of spaces, and single characters of all else. Scripts without spaces go by the character.
fn words(mut text: &str) -> Vec<&str> {
    let class =
        |c: char| (c.is_whitespace() || c.is_alphanumeric() && c < '\u{e00}').then_some(c.is_whitespace());
    let next = || {
        let first = text.chars().next()?;
        let length = class(first)
            .map_or(first.len_utf8(), |own| text.find(|c| class(c) != Some(own)).unwrap_or(text.len()));
        let word;
        (word, text) = text.split_at(length);
        Some(word)
    };
    std::iter::from_fn(next).collect()
}

//! Word-level diffs of long texts, for people to read.

use crate::{align::hunks, node::abridged};

/// The number of unchanged words that are shown on each side of a change.
const CONTEXT_WORDS: usize = 6;
/// The length in bytes from which a word is long enough to hide a difference, and so is compared by character.
const LONG_BYTES: usize = 40;

/// Returns one line for each stretch in which two texts differ, with `[-removed-]` and `{+added+}` text among the
/// surrounding words. At most `chars` characters of the removed text, and of the added text, are shown.
pub fn text_diff(before: &str, after: &str, chars: usize) -> Vec<String> {
    let passages = passages(before, after);
    let marked = |open, text: &str, close| match text {
        "" => String::new(),
        _ => format!("{open}{}{close}", abridged(text, chars)),
    };
    let line = |(n, [Passage { same, gone, come }, next]): (usize, &[Passage<'_>; 2])| {
        let earlier = last_words(same, CONTEXT_WORDS);
        let later = first_words(next.same, CONTEXT_WORDS);
        let [lead, tail] = [n > 0 || earlier != *same, n + 2 < passages.len() || later != next.same]
            .map(|is_cut| if is_cut { "…" } else { "" });
        let change = marked("[-", gone, "-]") + &marked("{+", come, "+}");
        format!("{lead}{earlier}{change}{later}{tail}")
    };
    passages.array_windows().enumerate().map(line).collect()
}

/// Returns the first `count` words of a text, or less if they are long.
pub(crate) fn first_words(text: &str, count: usize) -> &str {
    let text = &text[..text.floor_char_boundary(count * LONG_BYTES / 2)];
    &text[..words(text).iter().take(2 * count).map(|word| word.len()).sum()]
}

/// Returns the last `count` words of a text, or less if they are long.
pub(crate) fn last_words(text: &str, count: usize) -> &str {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(count * LONG_BYTES / 2))..];
    &text[text.len() - words(text).iter().rev().take(2 * count).map(|word| word.len()).sum::<usize>()..]
}

/// A text that two texts share, followed by what was removed and added. The last passage has only the shared text.
pub(crate) struct Passage<'a> {
    pub same: &'a str,
    pub gone: &'a str,
    pub come: &'a str,
}

pub(crate) fn passages<'a>(before: &'a str, after: &'a str) -> Vec<Passage<'a>> {
    let [ours, theirs] = [before, after].map(words);
    let [our_starts, their_starts] = [&ours, &theirs].map(|words| starts(words));
    let mut passages = Vec::new();
    let mut done = 0;
    let mut hunks = hunks(&ours, &theirs).into_iter().peekable();
    while let Some((mut gone, mut come)) = hunks.next() {
        // Join nearby hunks, or two different sentences would break into many tiny changes.
        while let Some((next_gone, next_come)) = hunks.next_if(|(next, _)| next.start - gone.end <= 3) {
            (gone.end, come.end) = (next_gone.end, next_come.end);
        }
        let start = our_starts[gone.start];
        let gone = &before[start..our_starts[gone.end]];
        let come = &after[their_starts[come.start]..their_starts[come.end]];
        let front = long_match(gone.chars(), come.chars());
        let back = long_match(gone[front..].chars().rev(), come[front..].chars().rev());
        let same = &before[std::mem::replace(&mut done, start + gone.len() - back)..start + front];
        passages.push(Passage {
            same,
            gone: &gone[front..gone.len() - back],
            come: &come[front..come.len() - back],
        });
    }
    passages.push(Passage { same: &before[done..], gone: "", come: "" });
    passages
}

/// Returns the offset of each of a text's words, followed by the text's length.
fn starts(words: &[&str]) -> Vec<usize> {
    let mut starts = vec![0];
    for word in words {
        starts.push(starts[starts.len() - 1] + word.len());
    }
    starts
}

/// Returns the length in bytes of what two texts start with alike, or 0 unless that is long.
fn long_match(ours: impl Iterator<Item = char>, theirs: impl Iterator<Item = char>) -> usize {
    let bytes = ours.zip(theirs).take_while(|(ours, theirs)| ours == theirs).map(|(c, _)| c.len_utf8()).sum();
    if bytes >= LONG_BYTES { bytes } else { 0 }
}

/// Splits text into words, stretches of whitespace, and single other characters. Scripts that use no spaces are split
/// into characters.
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

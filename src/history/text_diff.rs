//! Word-level diffs of long texts, for people to read.

use crate::{align::hunks, node::abridged};

/// The number of unchanged words that are shown on each side of a change.
const CONTEXT_WORDS: usize = 6;

/// Returns one line for each stretch in which two texts differ, with `[-removed-]` and `{+added+}` text among the
/// surrounding words. At most `chars` characters of the removed text, and of the added text, are shown.
pub fn text_diff(before: &str, after: &str, chars: usize) -> Vec<String> {
    let passages = passages(before, after);
    let marked = |open, words: &[&str], close| match words {
        [] => String::new(),
        _ => format!("{open}{}{close}", abridged(&words.concat(), chars)),
    };
    let line = |(n, [Passage { same, gone, come }, next]): (usize, &[Passage<'_>; 2])| {
        let start = same.len().saturating_sub(2 * CONTEXT_WORDS);
        let end = next.same.len().min(2 * CONTEXT_WORDS);
        let [lead, tail] = [n > 0 || start > 0, n + 2 < passages.len() || end < next.same.len()]
            .map(|is_cut| if is_cut { "…" } else { "" });
        let change = marked("[-", gone, "-]") + &marked("{+", come, "+}");
        format!("{lead}{}{change}{}{tail}", same[start..].concat(), next.same[..end].concat())
    };
    passages.array_windows().enumerate().map(line).collect()
}

/// The words that two texts share, followed by the words that were removed and added. The last passage has only shared
/// words.
pub(crate) struct Passage<'a> {
    pub same: Vec<&'a str>,
    pub gone: Vec<&'a str>,
    pub come: Vec<&'a str>,
}

pub(crate) fn passages<'a>(before: &'a str, after: &'a str) -> Vec<Passage<'a>> {
    let ours = words(before);
    let theirs = words(after);
    let mut passages = Vec::new();
    let mut done = 0;
    let mut hunks = hunks(&ours, &theirs).into_iter().peekable();
    while let Some((mut gone, mut come)) = hunks.next() {
        // Join nearby hunks, or two different sentences would break into many tiny changes.
        while let Some((next_gone, next_come)) = hunks.next_if(|(next, _)| next.start - gone.end <= 3) {
            (gone.end, come.end) = (next_gone.end, next_come.end);
        }
        let same = ours[std::mem::replace(&mut done, gone.end)..gone.start].into();
        passages.push(Passage { same, gone: ours[gone].into(), come: theirs[come].into() });
    }
    passages.push(Passage { same: ours[done..].into(), gone: Vec::new(), come: Vec::new() });
    passages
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

//! Looking for any number of texts in one pass.

use std::ops::{ControlFlow, Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;

use super::{
    clues::numbers_spelt_by,
    deltas::{Item, each_item},
    fold::fold,
    readings::each_reading,
};
use crate::error::{HistoryError, Result};

const MAX_CHARS: usize = 4096;
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// The total length of texts up to which the fastest automaton is used. It takes about 256 times as much memory.
const MAX_DFA_BYTES: usize = 64 << 10;
/// The number of bytes that an excerpt quotes on each side of a match.
const CONTEXT_BYTES: usize = 40;

/// A set of texts to look for. The time that a search takes does not depend on what they are.
#[derive(Clone, Debug)]
pub(crate) struct Matcher {
    automaton: AhoCorasick,
    match_case: bool,
    has_space: bool,
    /// For the stored form of each number that some texts spell, the positions of those texts.
    numbers: HashMap<Vec<u8>, Vec<usize>>,
}

impl Matcher {
    /// Creates a search for `texts`. It fails if one is empty or has over 4,096 characters, or if together they have
    /// over 16 MiB.
    pub fn new(texts: &[impl AsRef<str>], match_case: bool) -> Result<Self> {
        let invalid = |message| HistoryError::InvalidSearch(message).into();
        let total: usize = texts.iter().map(|text| text.as_ref().len()).sum();
        if total > MAX_TOTAL_BYTES {
            return Err(invalid(format!(
                "the texts to look for must have at most {} MiB",
                MAX_TOTAL_BYTES >> 20
            )));
        }
        let mut patterns = Vec::new();
        let mut numbers = HashMap::<_, Vec<_>>::default();
        for (place, text) in texts.iter().map(AsRef::as_ref).enumerate() {
            if text.is_empty() || text.chars().count() > MAX_CHARS {
                return Err(invalid(format!("the text to look for must have 1 to {MAX_CHARS} characters")));
            }
            let mut pattern = Vec::new();
            fold(text.as_bytes(), match_case, &mut pattern);
            patterns.push(pattern);
            for number in numbers_spelt_by(text) {
                numbers.entry(number.as_msgpack().to_vec()).or_default().push(place);
            }
        }
        let kind = (total <= MAX_DFA_BYTES).then_some(AhoCorasickKind::DFA);
        let automaton = AhoCorasick::builder().kind(kind).build(&patterns);
        Ok(Self {
            automaton: automaton.map_err(|error| invalid(error.to_string()))?,
            match_case,
            has_space: patterns.iter().any(|pattern| pattern.contains(&b' ')),
            numbers,
        })
    }

    /// Returns whether any of the texts is in a stored value. Bytes that are not a value count as a match.
    pub fn is_in(&self, value: &[u8]) -> bool {
        let mut folded = Vec::new();
        let mut visit = |item: Item<'_>| {
            stop_if(match item {
                Item::Text(text) => self.find(text, &mut folded, |_, _| ()).is_some(),
                Item::Number(number) => self.numbers.contains_key(number),
                Item::Malformed => true,
            })
        };
        each_item(value, &mut visit).is_break()
    }

    /// Returns whether any of the texts is in `text`, which need not be UTF-8.
    pub fn is_in_text(&self, text: &[u8]) -> bool {
        self.find(text, &mut Vec::new(), |_, _| ()).is_some()
    }

    /// Returns whether any of the texts is in a stored value, and sets the flag in `found` of each one that is.
    pub fn mark_found(&self, value: &[u8], found: &mut [bool]) -> bool {
        let mut folded = Vec::new();
        let mut has_any = false;
        let mut mark = |place: usize| (found[place], has_any) = (true, true);
        let _ = each_item(value, &mut |item| match item {
            Item::Text(text) => each_reading(text, self.has_space, &mut |reading| {
                fold(reading, self.match_case, &mut folded);
                for one in self.automaton.find_overlapping_iter(&folded) {
                    mark(one.pattern().as_usize());
                }
                ControlFlow::Continue(())
            }),
            Item::Number(number) => {
                self.numbers.get(number).into_iter().flatten().copied().for_each(&mut mark);
                ControlFlow::Continue(())
            }
            Item::Malformed => ControlFlow::Continue(()),
        });
        has_any
    }

    /// Returns the first match in a stored value's texts, decoded and with a little context on each side.
    pub fn excerpt(&self, value: &[u8]) -> Option<String> {
        let mut excerpt = None;
        let _ = each_item(value, &mut |item| {
            if let Item::Text(text) = item {
                excerpt = self.excerpt_of_text(text);
            }
            stop_if(excerpt.is_some())
        });
        excerpt
    }

    /// Returns the first match in `text`, decoded and with a little context on each side.
    pub fn excerpt_of_text(&self, text: &[u8]) -> Option<String> {
        self.find(text, &mut Vec::new(), |reading, found| {
            quote(reading, self.unfolded(reading, found.start)..self.unfolded(reading, found.end))
        })
    }

    /// Calls `describe` with the first reading of `text` that has a match, and the match's range in its folded form.
    fn find<T>(
        &self,
        text: &[u8],
        folded: &mut Vec<u8>,
        describe: impl Fn(&[u8], Range<usize>) -> T,
    ) -> Option<T> {
        // Neither folding nor decoding makes ASCII longer.
        if text.len() < self.automaton.min_pattern_len() && text.is_ascii() {
            return None;
        }
        let mut described = None;
        let _ = each_reading(text, self.has_space, &mut |reading| {
            fold(reading, self.match_case, folded);
            described = self.automaton.find(&folded[..]).map(|found| describe(reading, found.range()));
            stop_if(described.is_some())
        });
        described
    }

    /// Returns the position in `text` that corresponds to `position` in its folded form.
    fn unfolded(&self, text: &[u8], position: usize) -> usize {
        let mut folded = Vec::new();
        let mut folded_length = |end| {
            fold(&text[..character_start(text, end)], self.match_case, &mut folded);
            folded.len()
        };
        if position <= text.len() && text[..position].is_ascii() && folded_length(position) == position {
            return position;
        }
        let mut ends = 0..text.len();
        while !ends.is_empty() {
            let middle = ends.start.midpoint(ends.end);
            if folded_length(middle) < position { ends.start = middle + 1 } else { ends.end = middle }
        }
        ends.start
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Returns the start of the UTF-8 character that the byte at `position` belongs to.
fn character_start(text: &[u8], position: usize) -> usize {
    let is_start = |at: &usize| text.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    (position.saturating_sub(3)..=position).rfind(is_start).unwrap_or(position)
}

fn quote(text: &[u8], found: Range<usize>) -> String {
    let start = character_start(text, found.start.saturating_sub(CONTEXT_BYTES));
    let end = character_start(text, text.len().min(found.end + CONTEXT_BYTES));
    let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!("{before}{}{after}", String::from_utf8_lossy(&text[start..end]).replace('\0', " "))
}

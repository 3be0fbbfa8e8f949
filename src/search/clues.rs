//! Ruling out stored bytes as a place for one text, several times faster than a `Matcher` can search them.
//!
//! Take one word of the text, and one letter of that word, the *pivot*. Wherever the text is, either the stored bytes
//! have the pivot, or something that decodes or folds to it. Next to the pivot they have the rest of the word, as far
//! as the ends of the delta that holds it.

use super::fold::fold;
use crate::node::Value;

/// The letters and digits, from the best pivot to the worst: roughly, from rare to common.
const PIVOTS: &[u8] = b"qzxjvwbygpmu7698fhdcl543roi210nakets";
/// How many small integers may stand between two deltas in a list, as in a list of tokens with their offsets.
const MAX_INTEGERS_BETWEEN: usize = 8;

/// What any stored bytes that hold a text must contain.
#[derive(Clone, Debug)]
pub(crate) struct Clues {
    word: Vec<u8>,
    /// The position of the pivot in `word`.
    pivot: usize,
    /// The stored forms of the numbers that the text spells.
    numbers: Vec<Value<'static>>,
}

impl Clues {
    /// Returns the clues for `text`, or `None` if it has no ASCII letter or digit.
    pub fn of(text: &str, match_case: bool) -> Option<Self> {
        let mut folded = Vec::new();
        fold(text.as_bytes(), match_case, &mut folded);
        let word = folded
            .split(|byte| !byte.is_ascii_alphanumeric())
            .max_by_key(|word| word.len())?
            .to_ascii_lowercase();
        // Few strings end with the first three letters of a word, and many with its first.
        let rank = |&place: &usize| (place < 2, PIVOTS.iter().position(|&pivot| pivot == word[place]));
        let pivot = (0..word.len()).min_by_key(rank)?;
        Some(Self { word, pivot, numbers: numbers_spelt_by(text) })
    }

    /// Returns false only if the text is in none of the values that `stored` holds among other bytes.
    pub fn are_in(&self, stored: &[u8]) -> bool {
        let pivot = self.word[self.pivot];
        memchr::memchr2_iter(pivot, pivot.to_ascii_uppercase(), stored).any(|at| self.fits_around(stored, at))
            || memchr::memchr3_iter(b'\\', b'%', b'&', stored).any(|at| may_escape_a_letter(&stored[at..]))
            || memchr::memmem::find(stored, b"\x1b[").is_some()
            || first_bytes_of_variants(pivot).iter().any(|&byte| memchr::memchr(byte, stored).is_some())
            || self.numbers.iter().any(|number| memchr::memmem::find(stored, number.as_msgpack()).is_some())
    }

    /// Returns whether the bytes on each side of `at` are the word's, up to its end or the end of a delta.
    fn fits_around(&self, stored: &[u8], at: usize) -> bool {
        let is_same = |(ours, theirs): &(&u8, &u8)| **ours == theirs.to_ascii_lowercase();
        let before =
            self.word[..self.pivot].iter().rev().zip(stored[..at].iter().rev()).take_while(is_same).count();
        if before < self.pivot && !may_start_delta(&stored[..at - before]) {
            return false;
        }
        let after = self.word[self.pivot..].iter().zip(&stored[at..]).take_while(is_same).count();
        let rest = &stored[at + after..];
        self.pivot + after == self.word.len()
            || may_end_delta(rest)
            || !rest[..rest.len().min(MAX_INTEGERS_BETWEEN + 1)].is_ascii()
    }
}

/// Returns the numbers that a text spells, as an integer and as a float.
pub(super) fn numbers_spelt_by(text: &str) -> Vec<Value<'static>> {
    let spellings = [text, &format!("{text}.0"), text.trim_end_matches(".0")].map(Value::from_json);
    spellings.into_iter().flatten().filter(|value| value.as_f64().is_some()).collect()
}

/// Returns whether a quoted string or a MessagePack string may start after `before`.
fn may_start_delta(before: &[u8]) -> bool {
    matches!(
        before,
        [.., b'"' | b'\'' | 0x80..]
            | [.., 0xc4 | 0xd9, _]
            | [.., 0xc5 | 0xda, _, _]
            | [.., 0xc6 | 0xdb, _, _, _, _]
    )
}

/// Returns whether a quoted string or a MessagePack string may end before `rest`.
fn may_end_delta(rest: &[u8]) -> bool {
    matches!(rest, [b'"' | b'\'' | b'\\' | 0x80.., ..])
}

/// Returns whether `text` starts with an escape that could stand for any character, or with a part of one that the end
/// of a delta has cut off.
fn may_escape_a_letter(text: &[u8]) -> bool {
    match text {
        [b'\\', b'u' | b'U' | b'x' | b'0'..=b'3' | 0x80.., ..] | [b'\\', b'\\', b'"' | b'\'', ..] => true,
        [b'%', rest @ ..] => {
            let digits = rest.iter().take(2).take_while(|byte| byte.is_ascii_hexdigit()).count();
            digits == 2 || may_end_delta(&rest[digits..])
        }
        [b'&', rest @ ..] => {
            let name = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'#').count();
            rest.get(name) == Some(&b';') || may_end_delta(&rest[name..])
        }
        _ => false,
    }
}

/// Returns the first byte of each character beyond ASCII that folds to something with this letter, as `ß` does to `ss`.
fn first_bytes_of_variants(letter: u8) -> &'static [u8] {
    match letter {
        b'a' => &[0xe1],
        b'f' | b'l' | b't' => &[0xef],
        b'i' => &[0xc4, 0xef],
        b'k' => &[0xe2],
        b'n' => &[0xc5],
        // The last is ß in Latin-1.
        b's' => &[0xc3, 0xc5, 0xe1, 0xef, 0xdf],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::search::Matcher;

    #[test]
    fn every_character_that_folds_to_a_letter_is_known() {
        let mut folded = Vec::new();
        for character in '\u{80}'..='\u{2ffff}' {
            let text = character.to_string();
            fold(text.as_bytes(), false, &mut folded);
            for &letter in folded.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
                assert!(first_bytes_of_variants(letter).contains(&text.as_bytes()[0]), "{character}");
            }
        }
    }

    const PARTS: [&str; 20] = [
        "ab",
        "m",
        "M",
        "c",
        "abm",
        "mc",
        "\\u006d",
        "\\",
        "u006d",
        "%",
        "6",
        "d",
        "&#109",
        ";",
        "\",\"",
        "\\\",\\\"",
        "[\"",
        "\"]",
        "\\\\",
        "________________________________",
    ];

    proptest! {
        #![proptest_config(Config { cases: 30_000, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_value_that_has_the_text_is_ruled_out(
            deltas in prop::collection::vec(prop::collection::vec(prop::sample::select(&PARTS[..]), 1..4), 0..4),
            is_quoted: bool,
        ) {
            let mut deltas: Vec<String> = deltas.iter().map(|parts| parts.concat()).collect();
            deltas.insert(0, "________ab".into());
            deltas.push("c________".into());
            let list = Value::encode(&deltas)?;
            let value = if is_quoted { Value::from(list.to_string()) } else { list };
            let stored = value.as_msgpack();
            let is_there = Matcher::new(&["abmc"], false)?.is_in(stored);
            prop_assert!(!is_there || Clues::of("abmc", false).is_some_and(|clues| clues.are_in(stored)), "{value}");
        }
    }

    #[test]
    fn ordinary_text_without_the_word_is_ruled_out() {
        let value =
            Value::from(r#"{"name": "Ola Hansen", "note": "50% more\n", "url": "/?a=1&man=2"} and so on"#);
        assert!(Clues::of("Kari Nordmann", false).is_some_and(|clues| !clues.are_in(value.as_msgpack())));
    }
}

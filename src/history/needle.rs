//! Text to look for in payloads.

use std::fmt::Write;

use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;
use unicode_normalization::UnicodeNormalization;

use super::path::Path;
use crate::{
    error::{Error, HistoryError, Result},
    node::{Field, Header, Node, Token, Value, value::token},
};

const MAX_CHARS: usize = 4096;
/// The number of bytes that an excerpt quotes on each side of a match.
const CONTEXT_BYTES: usize = 40;

/// A text to search for in the strings, keys and bytes of payloads. It matches with composed or decomposed accents, and
/// in the escaped form that JSON in a string has. A text that spells a number also matches that number.
#[derive(Clone, Debug)]
pub struct Needle {
    pattern: Regex,
    /// The numbers that the text spells, as an integer and as a float.
    numbers: Vec<Value<'static>>,
}

/// The first place in a node at which a [`Needle`] was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The path to the value or key that matched.
    pub path: Path,
    /// The matching text, with a little context on each side.
    pub excerpt: String,
}

impl Needle {
    /// Creates a search for `text`, which ignores case unless `match_case` is set. It fails if the text is empty, has
    /// more than 4,096 characters, or makes too large a pattern.
    pub fn new(text: &str, match_case: bool) -> Result<Self> {
        if text.is_empty() || text.chars().count() > MAX_CHARS {
            return Err(HistoryError::InvalidSearch(format!(
                "the text to look for must have 1 to {MAX_CHARS} characters"
            ))
            .into());
        }
        let mut spellings = vec![text.to_owned(), text.nfc().collect(), text.nfd().collect()];
        spellings.sort_unstable();
        spellings.dedup();
        let patterns: Vec<String> =
            spellings.iter().map(|text| text.chars().map(|c| pattern_of(c, match_case)).collect()).collect();
        let pattern =
            RegexBuilder::new(&patterns.join("|")).case_insensitive(!match_case).size_limit(64 << 20).build();
        let spellings = [text, &format!("{text}.0"), text.trim_end_matches(".0")].map(Value::from_json);
        let numbers = spellings.into_iter().flatten().filter(|value| value.as_f64().is_some()).collect();
        Ok(Self {
            pattern: pattern.map_err(|error| Error::from(HistoryError::InvalidSearch(error.to_string())))?,
            numbers,
        })
    }

    /// Returns false only if the needle is in none of the values that are encoded in `stored`.
    pub(crate) fn may_be_in(&self, stored: &[u8]) -> bool {
        let has_number = |number: &Value<'_>| memchr::memmem::find(stored, number.as_msgpack()).is_some();
        self.pattern.is_match(stored) || self.numbers.iter().any(has_number)
    }

    pub(crate) fn is_in_header(&self, stored: &[u8]) -> bool {
        let has = |header: Header<'_>| {
            header
                .texts()
                .iter()
                .any(|(_, text)| text.is_some_and(|text| self.pattern.is_match(text.as_bytes())))
        };
        self.pattern.is_match(stored) && Header::decode(stored).is_ok_and(has)
    }

    pub(crate) fn is_in(&self, value: &Value<'_>) -> bool {
        self.find(value, &Path::default).is_some()
    }

    /// Returns the first match in a node's payloads, or `None` if there is no match.
    pub fn find_in(&self, node: &Node) -> Option<Hit> {
        Field::ALL
            .into_iter()
            .find_map(|field| self.find(node.payloads[field].value()?, &|| Path::of(field.name())))
    }

    fn find(&self, value: &Value<'_>, path: &dyn Fn() -> Path) -> Option<Hit> {
        let hit = |excerpt| Hit { path: path(), excerpt };
        match token::next(&mut value.as_msgpack()).ok().filter(|_| self.may_be_in(value.as_msgpack()))? {
            Token::Text(bytes) | Token::Bytes(bytes) => self.excerpt(bytes).map(hit),
            Token::List(_) => {
                value.items()?.enumerate().find_map(|(n, item)| self.find(&item, &|| path().item(n)))
            }
            Token::Map(_) => value.entries()?.find_map(|(key, inner)| {
                let path = || path().key(key);
                self.excerpt(key.as_bytes())
                    .map(|excerpt| Hit { path: path(), excerpt })
                    .or_else(|| self.find(&inner, &path))
            }),
            _ => self.numbers.iter().any(|number| number == value).then(|| hit(value.to_string())),
        }
    }

    fn excerpt(&self, text: &[u8]) -> Option<String> {
        let found = self.pattern.find(text)?.range();
        let starts_character = |at: &usize| text.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let start = (found.start.saturating_sub(CONTEXT_BYTES)..found.start)
            .find(starts_character)
            .unwrap_or(found.start);
        let end = (found.end..=text.len().min(found.end + CONTEXT_BYTES))
            .rfind(starts_character)
            .unwrap_or(found.end);
        let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
        Some(format!("{before}{}{after}", String::from_utf8_lossy(&text[start..end])))
    }
}

/// Returns a pattern that matches a character either as itself or as a JSON escape. Tool arguments are JSON in a
/// string, and Python's encoder escapes all that is not ASCII.
fn pattern_of(c: char, match_case: bool) -> String {
    let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
    let escaped = match c {
        '"' => r#"\\"|\\u0022"#.into(),
        '\\' => r"\\\\".into(),
        '\n' => r"\\n".into(),
        '\t' => r"\\t".into(),
        '\r' => r"\\r".into(),
        '/' => r"\\/".into(),
        // Go and .NET escape these, for the sake of HTML.
        _ if c.is_ascii() && !"<>&'+`".contains(c) => return plain,
        _ => {
            let cases = [c.to_string(), c.to_lowercase().collect(), c.to_uppercase().collect()];
            let escape = |text: &String| {
                text.encode_utf16().fold(String::new(), |mut pattern, unit| {
                    let _ = write!(pattern, r"\\u(?i:{unit:04x})");
                    pattern
                })
            };
            cases[..if match_case { 1 } else { 3 }].iter().map(escape).collect::<Vec<_>>().join("|")
        }
    };
    format!("(?:{plain}|{escaped})")
}

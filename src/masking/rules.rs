//! Masking rules, and the text that each matches.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use serde::{Deserialize, Serialize};

use super::credentials;
use crate::error::{Error, Result, SettingError};

const EMAIL: &str = r"(?u:[\p{L}\p{N}._%+-]+@[\p{L}\p{N}-]+(?:\.[\p{L}\p{N}-]+)*\.\p{L}{2,})";

/// The pattern for card numbers. It does not match digits after a decimal point.
const CARD: &str =
    r"(?:^|[^\w.]|\D\.)(?<secret>[2-6]\d{3}(?:[ -]?\d{4}){3}|3[47]\d{2}[ -]?\d{6}[ -]?\d{5})\b";

/// The most memory that one thread keeps for the states of a rule's automaton.
const AUTOMATON_BYTES: usize = 16 << 20;

const CARDS: &str = "cards";

/// A masking rule, as `log.json` holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mask {
    /// The rule's name, which appears in the marker that replaces a match, as in `[masked:emails]`.
    pub name: String,
    /// The regular expression to match. If it has a group called `secret`, only that group is masked. If there is no
    /// pattern, `name` must be a built-in rule: `credentials`, `emails` or `cards`.
    pub pattern: Option<String>,
}

pub(crate) struct Rule {
    pub name: String,
    patterns: Vec<Regex>,
    /// All the patterns as one automaton, if there are several. It clears most texts in one pass.
    any: Option<RegexSet>,
    /// Whether the text under a key that names a credential is masked whole.
    pub guards_keys: bool,
    /// Whether a match must pass the Luhn check.
    pub is_of_cards: bool,
}

impl Rule {
    pub fn of(Mask { name, pattern }: &Mask) -> Result<Self> {
        let compile = |pattern: &str, is_unicode| {
            let built = RegexBuilder::new(pattern).unicode(is_unicode).build();
            built.map_err(|error| {
                Error::from(SettingError::MaskPattern { name: name.clone(), cause: error.to_string() })
            })
        };
        let is_plain = (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let (patterns, guards_keys) = match (pattern, &**name) {
            _ if !is_plain => {
                return Err(SettingError::MaskName.into());
            }
            (Some(pattern), _) => (vec![compile(pattern, true)?], false),
            (None, "credentials") => (
                credentials::patterns().map(|pattern| compile(&pattern, false)).collect::<Result<_>>()?,
                true,
            ),
            (None, "emails") => (vec![compile(EMAIL, false)?], false),
            (None, CARDS) => (vec![compile(CARD, false)?], false),
            (None, _) => {
                return Err(SettingError::MaskNeedsPattern(name.clone()).into());
            }
        };
        let as_set = || {
            let mut set = RegexSetBuilder::new(patterns.iter().map(Regex::as_str));
            set.unicode(false)
                .dfa_size_limit(AUTOMATON_BYTES)
                .build()
                .expect("only a built-in rule has several patterns")
        };
        Ok(Self {
            name: name.clone(),
            any: (patterns.len() > 1).then(as_set),
            patterns,
            guards_keys,
            is_of_cards: pattern.is_none() && name == CARDS,
        })
    }

    /// Returns false only if [`Self::matches`] finds nothing in `text`.
    pub fn may_match(&self, text: &[u8]) -> bool {
        self.any.as_ref().map_or_else(|| self.patterns[0].is_match(text), |any| any.is_match(text))
    }

    pub fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let all = self
            .patterns
            .iter()
            .filter(|pattern| pattern.is_match(text))
            .flat_map(|pattern| pattern.captures_iter(text));
        let secrets = all
            .filter(|found| !self.guards_keys || credentials::confirms(found))
            .filter_map(|found| found.name("secret").or(found.get(0)))
            .filter(|secret| !secret.is_empty());
        secrets
            .filter(|secret| !self.is_of_cards || passes_luhn(secret.as_bytes()))
            .map(|secret| secret.range())
    }
}

fn passes_luhn(number: &[u8]) -> bool {
    let digits = number.iter().rev().filter(|byte| byte.is_ascii_digit()).map(|byte| u32::from(byte - b'0'));
    digits
        .zip([1, 2].into_iter().cycle())
        .map(|(digit, weight)| digit * weight % 10 + digit * weight / 10)
        .sum::<u32>()
        % 10
        == 0
}

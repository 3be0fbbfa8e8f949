//! A test of one value in a node, such as `meta.confidence<0.5`.

use std::{cmp::Ordering, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{needle::Needle, path::follow};
use crate::{
    error::{Error, HistoryError, Result},
    node::{Field, Node, Payloads, TimeSpan, Value, value::stored},
};

/// A test of one value in a node, such as `meta.confidence<0.5`, `output.status!=ok` or `input.query~oslo`. The test
/// never passes if the value is absent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Condition {
    /// The condition as it was typed.
    text: String,
    field: String,
    /// The payload that `field` names, unless that is a field of the header.
    payload: Option<Field>,
    /// The part of the condition's path after `field`, such as `.confidence` in `meta.confidence`.
    inner: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    /// A comparison: the orderings that pass, the operand as it was typed, and the operand parsed as JSON.
    Compare(&'static [Option<Ordering>], String, Option<Value<'static>>),
    Contains(Needle),
}

const HEADER_FIELDS: [&str; 9] =
    ["key", "run", "agent", "kind", "name", "within", "status", "time", "writer"];

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        use Ordering::*;
        const OPERATORS: [(&str, &[Option<Ordering>]); 8] = [
            ("==", &[Some(Equal)]),
            ("=", &[Some(Equal)]),
            ("!=", &[Some(Less), Some(Greater), None]),
            ("<=", &[Some(Less), Some(Equal)]),
            ("<", &[Some(Less)]),
            (">=", &[Some(Greater), Some(Equal)]),
            (">", &[Some(Greater)]),
            ("~", &[]),
        ];
        let bad = |why: String| {
            Error::from(HistoryError::InvalidCondition(format!(
                "{why}; a condition is like meta.confidence<0.5, with = != < <= > >= or ~"
            )))
        };
        let (path, rest) = text.split_at(text.find(['=', '!', '<', '>', '~']).unwrap_or(text.len()));
        let found = OPERATORS
            .into_iter()
            .find_map(|(sign, passing)| Some((passing, rest.strip_prefix(sign)?.trim())));
        let (passing, typed) = found.ok_or_else(|| bad("it compares nothing".into()))?;
        let (field, inner) = path.trim().split_at(path.trim().find(['.', '[']).unwrap_or(path.trim().len()));
        if field.parse::<Field>().is_err() && !(HEADER_FIELDS.contains(&field) && inner.is_empty()) {
            return Err(bad(format!(
                "{:?} does not start with input, output or meta, and is no field of a header",
                path.trim()
            )));
        }

        let decimal = || Value::encode(&typed.parse::<f64>().ok().filter(|number| number.is_finite())?).ok();
        let json = Value::from_json(typed).ok().or_else(decimal);
        let unquoted =
            json.as_ref().and_then(Value::as_str).or_else(|| typed.strip_prefix('\'')?.strip_suffix('\''));
        if let Some(why) = slip(typed, field, passing).filter(|_| unquoted.is_none()) {
            return Err(HistoryError::InvalidCondition(why.into()).into());
        }
        let typed = unquoted.unwrap_or(typed).to_owned();
        let test = match (passing, field) {
            ([], _) => Test::Contains(Needle::new(&typed, false)?),
            (_, "time") => {
                let span = typed.parse::<TimeSpan>()?;
                // A date is a whole day, so `<=` and `>` compare with its end.
                let is_end = matches!(passing, [Some(Less), Some(Equal)] | [Some(Greater)]);
                let time = if is_end { span.last } else { span.first };
                Test::Compare(passing, String::new(), Some(Value::encode(&time.0)?))
            }
            _ => Test::Compare(passing, typed, json),
        };
        Ok(Self {
            text: text.into(),
            field: field.into(),
            payload: field.parse().ok(),
            inner: inner.into(),
            test,
        })
    }
}

/// Returns the reason, if there is one, why an unquoted operand is more likely a mistake than literal text.
fn slip(typed: &str, field: &str, passing: &[Option<Ordering>]) -> Option<&'static str> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_joined = [" and ", " or ", "&&", "||"].iter().any(|word| typed.to_lowercase().contains(word));
    match passing {
        [] => None,
        _ if typed.is_empty() => Some(r#"it has no value to compare with; write empty text as """#),
        _ if typed.starts_with(['=', '<', '>', '~']) => {
            Some("the comparisons are = != < <= > >= and ~; put text in double quotes")
        }
        _ if is_joined && typed.contains(['=', '<', '>', '~']) => {
            Some("give each test as a condition of its own, or put text in double quotes")
        }
        _ if typed
            .split_once(',')
            .is_some_and(|(whole, fraction)| is_digits(whole) && is_digits(fraction)) =>
        {
            Some("write a number with a point, or put text in double quotes")
        }
        _ => (field == "status" && !["ok", "error"].contains(&typed)).then_some("a status is ok or error"),
    }
}

impl Condition {
    /// Returns whether a node passes the condition.
    pub fn holds(&self, node: &Node) -> bool {
        let header = &node.header;
        let field = &*self.field;
        let found = match self.payload {
            Some(field) => node.payloads[field].value().and_then(|value| follow(value, &self.inner)),
            None if field == "status" => Some(header.status.name().into()),
            None if field == "writer" => header.writer.as_deref().map(Value::from),
            None if field == "time" => header.time.and_then(|time| match self.test {
                Test::Contains(_) => Some(time.to_string().into()),
                Test::Compare(..) => Value::encode(&time.0).ok(),
            }),
            None => header
                .texts()
                .into_iter()
                .find(|(name, _)| *name == field)
                .and_then(|(_, text)| text.map(Value::from)),
        };
        found.is_some_and(|value| self.accepts(&value))
    }

    /// Returns false only if a node with these stored payloads fails the condition.
    pub(super) fn may_hold(&self, payloads: Payloads<Option<&[u8]>>) -> bool {
        let Some(field) = self.payload else { return true };
        payloads[field].is_some_and(|bytes| {
            stored::check(bytes).is_err()
                || follow(&Value::built(bytes), &self.inner).is_some_and(|value| self.accepts(&value))
        })
    }

    fn accepts(&self, value: &Value<'_>) -> bool {
        match &self.test {
            Test::Contains(needle) => needle.is_in(value),
            Test::Compare(passing, typed, json) => passing.contains(&compare(value, typed, json.as_ref())),
        }
    }

    /// Returns the last key of the path if it is a plain word. Any node that passes has that word in a payload.
    pub(super) fn last_key(&self) -> Option<&str> {
        let is_word = |key: &&str| {
            key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') && !key.is_empty()
        };
        self.inner.rsplit_once('.').map(|(_, key)| key).filter(is_word)
    }
}

fn compare(value: &Value<'_>, typed: &str, json: Option<&Value<'_>>) -> Option<Ordering> {
    let number = json.filter(|json| json.as_f64().is_some());
    match (value.as_str(), number) {
        (Some(text), _) if text == typed => Some(Ordering::Equal),
        // Traces and tools often give numbers as text.
        (Some(text), Some(number)) => compare_numbers(&Value::from_json(text).ok()?, number),
        (Some(text), None) => Some(text.cmp(typed)),
        (None, Some(number)) => compare_numbers(value, number),
        (None, None) => value.is_same(json?).then_some(Ordering::Equal),
    }
}

/// Compares two numbers. Ids and nanoseconds are too long for a float, so integers are compared as integers.
fn compare_numbers(ours: &Value<'_>, theirs: &Value<'_>) -> Option<Ordering> {
    let rounded = ours.as_f64()?.partial_cmp(&theirs.as_f64()?)?;
    let exact = || Some(ours.to_string().parse::<i128>().ok()?.cmp(&theirs.to_string().parse().ok()?));
    let may_be_rounded = ours.as_f64()?.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64;
    Some(rounded.then_with(|| may_be_rounded.then(exact).flatten().unwrap_or(Ordering::Equal)))
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.text
    }
}

impl TryFrom<String> for Condition {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

//! Taking other tools' records apart, and putting what is left together again.
//!
//! Nothing here checks nesting. The [sink](super::sink) does, once for each payload.

use crate::{
    history::ModelUsage,
    node::{
        Field, Step, Time, Value,
        measures::{COST, STARTED, TOKEN_FIELDS},
        value::{builder::Builder, token},
    },
};

/// The longest role, tool name or id that is copied into a header. Anything longer is content, not a name.
const NAME_BYTES: usize = 128;
/// The size with which a new map or list starts, which spares most of them from growing.
const USUAL_BYTES: usize = 128;

/// A value within a record. A part may be absent, and then all its fields and items are absent too.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Part<'a>(&'a [u8]);

impl<'a> From<&'a Value<'_>> for Part<'a> {
    fn from(value: &'a Value<'_>) -> Self {
        Self(value.as_msgpack())
    }
}

impl<'a> From<&'a Option<Value<'_>>> for Part<'a> {
    fn from(value: &'a Option<Value<'_>>) -> Self {
        value.as_ref().map(Self::from).unwrap_or_default()
    }
}

impl<'a> Part<'a> {
    /// Returns a number, which may be given as text.
    pub fn number(self) -> Option<f64> {
        self.value()?.as_f64().or_else(|| self.text()?.parse().ok())
    }

    pub fn get(self, name: &str) -> Self {
        Self(token::get(self.0, name).unwrap_or_default())
    }

    /// Returns the first of these fields that is present and not `null`.
    pub fn any(self, names: &[&str]) -> Self {
        self.first_of(names, Self::is_given).map(|(_, part)| part).unwrap_or_default()
    }

    /// Returns the name and value of the first of these fields that is present and passes `test`. It reads the map once.
    pub fn first_of<'n>(self, mut names: &[&'n str], test: impl Fn(Self) -> bool) -> Option<(&'n str, Self)> {
        let mut first = None;
        for (key, value) in token::encoded_entries(self.0)? {
            let place = names.iter().position(|name| name.as_bytes() == key);
            if let Some(place) = place.filter(|_| test(Self(value))) {
                first = Some((names[place], Self(value)));
                names = &names[..place];
            }
        }
        first
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_given() { self } else { other }
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        token::entries(self.0).into_iter().flatten().map(|(key, value)| (key, Self(value)))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        token::items(self.0).into_iter().flatten().map(Self)
    }

    pub fn is_there(self) -> bool {
        !self.0.is_empty()
    }

    /// Returns whether the part is present and not `null`.
    pub fn is_given(self) -> bool {
        self.is_there() && self.0 != [rmp::Marker::Null.to_u8()]
    }

    pub fn is_map(self) -> bool {
        token::entries(self.0).is_some()
    }

    pub fn is_list(self) -> bool {
        token::items(self.0).is_some()
    }

    /// Returns whether the part is absent, `null`, or an empty text, list or map.
    pub fn is_empty(self) -> bool {
        !self.is_given()
            || self.is("")
            || (self.is_list() || self.is_map())
                && self.items().next().is_none()
                && self.entries().next().is_none()
    }

    pub fn is_true(self) -> bool {
        Value::built(self.0).decode() == Ok(true)
    }

    pub fn is(self, text: &str) -> bool {
        self.text() == Some(text)
    }

    pub fn text(self) -> Option<&'a str> {
        token::text(self.0)
    }

    /// Returns the part's text, if it is neither empty nor too long for a header.
    pub fn name(self) -> Option<&'a str> {
        self.text().filter(|text| (1..=NAME_BYTES).contains(&text.len()))
    }

    /// Returns the part as an integer, whether it is written as one, as a whole float or as text.
    pub fn integer(self) -> Option<i64> {
        let whole = || self.value()?.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e18);
        let number = || Value::built(self.0).decode().ok().or_else(|| Some(whole()? as i64));
        self.text().map_or_else(number, |digits| digits.parse().ok())
    }

    /// Parses the part as RFC 3339 or Unix time. For any time since 1973, the size of a number shows its unit.
    pub fn time(self) -> Option<Time> {
        self.value()?;
        match (self.integer(), self.text()) {
            (Some(count @ 100_000_000_000..), _) => {
                count.checked_mul(1000i64.pow(6 - (count.ilog10() + 1) / 3)).map(Time)
            }
            (_, Some(text)) => text.parse().ok(),
            _ => self.value().filter(|value| value.as_f64().is_some())?.to_string().parse().ok(),
        }
    }

    pub fn value(self) -> Option<Value<'a>> {
        self.is_there().then(|| Value::built(self.0))
    }

    /// Returns the map without the named fields, or `None` if no field is left.
    pub fn without(self, names: &[&str]) -> Option<Value<'static>> {
        map_if_any(self.entries().filter(|(key, _)| !names.contains(key)))
    }

    /// Returns the map with the value under `name` replaced by `new`, or removed if `new` is absent.
    pub fn with(self, name: &str, new: Part<'_>) -> Value<'static> {
        map(self.entries().map(|(key, value)| (key, if key == name { new } else { value })))
    }
}

/// Builds a map from the entries whose values are present.
pub(crate) fn map<'a>(entries: impl IntoIterator<Item = (impl AsRef<str>, Part<'a>)>) -> Value<'static> {
    let mut builder = Builder::with_capacity(USUAL_BYTES);
    let map = builder.open();
    for (key, value) in entries.into_iter().filter(|(_, value)| value.is_there()) {
        builder.key(key.as_ref());
        builder.stored(value.0);
    }
    builder.close_map(map);
    builder.finish()
}

/// Builds a map, or returns `None` if there is no entry.
pub(crate) fn map_if_any<'a>(entries: impl Iterator<Item = (&'a str, Part<'a>)>) -> Option<Value<'static>> {
    let mut entries = entries.peekable();
    entries.peek().is_some().then(|| map(entries))
}

pub(crate) fn list<'a>(items: impl IntoIterator<Item = Part<'a>>) -> Value<'static> {
    let mut builder = Builder::with_capacity(USUAL_BYTES);
    let list = builder.open();
    let count = items.into_iter().filter(|item| item.is_there()).map(|item| builder.stored(item.0)).count();
    builder.close_list(list, count);
    builder.finish()
}

/// Builds a node's meta from the fields that all formats share, followed by the rest of its record, which wins any
/// clash of keys.
pub(crate) fn meta(common: &[(&str, Part<'_>)], rest: Part<'_>) -> Option<Value<'static>> {
    map_if_any(common.iter().copied().filter(|(_, value)| value.is_given()).chain(rest.entries()))
}

/// Builds a node's meta from its token counts and its cost, followed by `rest`.
pub(crate) fn with_tokens(usage: &ModelUsage, rest: Part<'_>) -> Option<Value<'static>> {
    let counts = [usage.input_tokens, usage.output_tokens, usage.cached_tokens]
        .map(|count| Value::encode(&count).ok());
    let cost = Value::encode(&usage.cost).ok();
    let counts = TOKEN_FIELDS.into_iter().zip(counts.iter().map(Part::from));
    meta(&counts.chain([(COST, Part::from(&cost))]).collect::<Vec<_>>(), rest)
}

/// Adds a duration to the `meta` of a step that ended with the record `line`, if that and `start` are both times.
///
/// The duration is on the step that ends it, because a file that is still growing does not have that step yet.
pub(crate) fn add_duration(step: &mut Step<'_>, start: Part<'_>, line: Part<'_>) {
    let Some(seconds) = seconds_between(start, line.get("timestamp")) else { return };
    let duration = [("seconds", Part::from(&seconds)), (STARTED, start)];
    step.payloads[Field::Meta] = meta(&duration, Part::from(&step.payloads[Field::Meta]));
}

fn seconds_between(start: Part<'_>, end: Part<'_>) -> Option<Value<'static>> {
    let nanoseconds = end.time()?.0.checked_sub(start.time()?.0).filter(|&time| time >= 0)?;
    Value::encode(&(nanoseconds as f64 / 1e9)).ok()
}

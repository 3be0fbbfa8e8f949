//! Payload values: anything JSON can say, and bytes, in MessagePack with one encoding for each value.

pub(crate) mod builder;
#[cfg(feature = "store")]
pub(crate) mod json_in;
pub(crate) mod json_out;
#[cfg(feature = "store")]
mod json_text;
pub(crate) mod msgpack_in;
mod nested;
pub(crate) mod stored;
pub(crate) mod token;

use std::{borrow::Cow, fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};

use self::{builder::Builder, msgpack_in::Markers, token::Token};
use super::{Invalid, limits};

/// A payload. Integers of any size, floats to the bit and the order of map keys are all kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value<'a>(Cow<'a, [u8]>);

impl Value<'static> {
    /// Reads one JSON value, which may hold `NaN` and `Infinity` as Python writes them.
    #[cfg(feature = "store")]
    pub fn from_json(text: &str) -> Result<Self, Invalid> {
        Self::from_json_bytes(text.as_bytes())
    }

    #[cfg(feature = "store")]
    pub(crate) fn from_json_bytes(text: &[u8]) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let (text, _) = json_in::mend_half_characters(text);
        let mut parser = json_in::Parser::new(&text);
        parser.value(&mut builder, limits::NESTING)?;
        parser.finish()?;
        Ok(builder.finish())
    }

    /// Reads one MessagePack value in any of its encodings.
    pub fn from_msgpack(mut bytes: &[u8]) -> Result<Self, Invalid> {
        let mut builder = Builder::with_capacity(bytes.len());
        msgpack_in::copy(&mut bytes, &mut builder, limits::NESTING, Markers::AreMaps)?;
        if bytes.is_empty() {
            Ok(builder.finish())
        } else {
            Err(Invalid::MessagePack("bytes follow the value"))
        }
    }

    /// Stores any serde value; a struct becomes a map.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, Invalid> {
        let bytes = rmp_serde::to_vec_named(value).map_err(|error| Invalid::Shape(error.to_string()))?;
        Self::from_msgpack(&bytes)
    }

    /// A map of these entries. A key that comes again replaces its value.
    pub fn map<'a>(entries: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let map = builder.open();
        for (key, value) in entries {
            builder.key(key.as_ref());
            builder.stored(&value.0);
        }
        builder.close_map(map);
        // This holds the result to the nesting limit.
        Self::from_msgpack(builder.written())
    }

    /// A list of these items.
    pub fn list<'a>(items: impl IntoIterator<Item = Value<'a>>) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let list = builder.open();
        let count = items.into_iter().map(|item| builder.stored(&item.0)).count();
        builder.close_list(list, count);
        Self::from_msgpack(builder.written())
    }

    /// `null`.
    pub fn null() -> Self {
        let mut builder = Builder::default();
        builder.null();
        builder.finish()
    }

    /// Stores raw bytes.
    pub fn bytes(bytes: &[u8]) -> Self {
        let mut builder = Builder::default();
        builder.bytes(bytes);
        builder.finish()
    }

    /// Takes bytes that claim to be in stored form already, and holds them to it.
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Self, Invalid> {
        stored::check(bytes).map(|()| Self(bytes.to_vec().into()))
    }
}

impl<'a> Value<'a> {
    /// Wraps bytes that a [`Builder`] wrote.
    pub(crate) fn built(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }

    /// The stored bytes, which are what is hashed.
    pub fn as_msgpack(&self) -> &[u8] {
        &self.0
    }

    /// The same value, without copying it.
    pub fn borrowed(&self) -> Value<'_> {
        Value::built(&self.0)
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Value<'static> {
        Value(self.0.into_owned().into())
    }

    /// Reads the value into any serde type.
    pub fn decode<'de, T: Deserialize<'de>>(&'de self) -> Result<T, Invalid> {
        rmp_serde::from_slice(&self.0).map_err(|error| Invalid::Shape(error.to_string()))
    }

    /// Its pieces in order, each list or map before what it holds.
    pub fn tokens(&self) -> impl Iterator<Item = Token<'_>> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || token::next(&mut rest).ok())
    }

    /// The text, if the value is text.
    pub fn as_str(&self) -> Option<&str> {
        token::text(&self.0)
    }

    /// The items, if the value is a list.
    pub fn items(&self) -> Option<impl Iterator<Item = Value<'_>>> {
        Some(token::items(&self.0)?.map(Value::built))
    }

    /// The entries in their order, if the value is a map.
    pub fn entries(&self) -> Option<impl Iterator<Item = (&str, Value<'_>)>> {
        Some(token::entries(&self.0)?.map(|(key, value)| (key, Value::built(value))))
    }

    /// The entry under `key`, if the value is a map that has one.
    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        self.entries()?.find_map(|(name, value)| (name == key).then_some(value))
    }

    /// The number, if the value is one. A large integer is rounded.
    pub fn as_f64(&self) -> Option<f64> {
        match token::next(&mut &*self.0).ok()? {
            Token::Unsigned(number) => Some(number as f64),
            Token::Signed(number) => Some(number as f64),
            Token::Float(number) => Some(number),
            Token::Extension(_, digits) => str::from_utf8(digits).ok()?.parse().ok(),
            _ => None,
        }
    }

    /// The list or map that the value spells, if it is text that holds one in JSON.
    #[cfg(feature = "store")]
    pub fn opened(&self) -> Option<Value<'static>> {
        Value::from_json(self.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?).ok()
    }

    /// Whether the two are equal but for the order of keys.
    #[cfg(feature = "store")]
    pub fn is_same(&self, other: &Value<'_>) -> bool {
        self.0 == other.0 || self.0.len() == other.0.len() && self.sorted() == other.sorted()
    }

    /// The same for values that differ only in the order of keys.
    #[cfg(feature = "store")]
    pub(crate) fn digest(&self) -> [u8; 32] {
        blake3::hash(self.sorted().as_ref().unwrap_or(self).as_msgpack()).into()
    }

    /// Holds a value that was put together from others to the nesting limit.
    #[cfg(feature = "store")]
    pub(crate) fn check_nesting(&self) -> Result<(), Invalid> {
        Value::from_msgpack(&self.0).map(drop)
    }

    /// Whether the value is `null`.
    pub fn is_null(&self) -> bool {
        matches!(token::next(&mut &*self.0), Ok(Token::Null))
    }

    /// The same value with the keys of every map in ascending order.
    #[cfg(feature = "store")]
    pub(crate) fn sorted(&self) -> Result<Value<'static>, Invalid> {
        let mut builder = Builder::sorting();
        msgpack_in::copy(&mut &*self.0, &mut builder, limits::NESTING, Markers::AreMaps)?;
        Ok(builder.finish())
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        let mut builder = Builder::default();
        builder.text(text);
        builder.finish()
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Display for Value<'_> {
    /// JSON that is safe to print on a terminal: one line, or indented with `{:#}`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = String::new();
        self.write_json(f.alternate().then_some(0), &mut json);
        f.write_str(&json)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What reading had to change in order to store the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repairs {
    /// Keys that an object gave more than once. The last value was kept.
    pub repeated_keys: u64,
    /// Halves of a UTF-16 pair, as cutting a string leaves them. Each became U+FFFD.
    pub half_characters: u64,
}

impl AddAssign for Repairs {
    fn add_assign(&mut self, more: Self) {
        self.repeated_keys += more.repeated_keys;
        self.half_characters += more.half_characters;
    }
}

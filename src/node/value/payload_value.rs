//! The [`Value`] type, and reading its parts.

use std::borrow::Cow;

use serde::Deserialize;

use super::token::{self, Token};
use crate::node::invalid::Invalid;

/// A payload. Integers of any size, floats to the bit and the order of map keys are all kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value<'a>(pub(super) Cow<'a, [u8]>);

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

    /// Returns the raw bytes, if the value was made from bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match token::next(&mut &*self.0) {
            Ok(Token::Bytes(bytes)) => Some(bytes),
            _ => None,
        }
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

    /// Whether the value is `null`.
    pub fn is_null(&self) -> bool {
        matches!(token::next(&mut &*self.0), Ok(Token::Null))
    }
}

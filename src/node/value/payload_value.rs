//! The [`Value`] type, and reading its parts.

use std::borrow::Cow;

use serde::Deserialize;

use super::token::{self, Token};
use crate::node::invalid::Invalid;

/// The value of a payload: any JSON value, or bytes. Integers of any size, the exact bits of floats other than NaN, and
/// the order of map keys are all preserved.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value<'a>(pub(super) Cow<'a, [u8]>);

impl<'a> Value<'a> {
    /// Wraps bytes that a [`Builder`](super::builder::Builder) wrote, without checking them.
    pub(crate) fn built(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }

    /// Returns the value's canonical MessagePack encoding, which is what the log stores and hashes.
    pub fn as_msgpack(&self) -> &[u8] {
        &self.0
    }

    /// Returns a `Value` that borrows this value's bytes, without copying them.
    pub fn borrowed(&self) -> Value<'_> {
        Value::built(&self.0)
    }

    /// Converts the value into one that owns its bytes.
    pub fn into_owned(self) -> Value<'static> {
        Value(self.0.into_owned().into())
    }

    /// Deserializes the value into any serde type. It fails if the value does not have the structure that `T` expects.
    pub fn decode<'de, T: Deserialize<'de>>(&'de self) -> Result<T, Invalid> {
        rmp_serde::from_slice(&self.0).map_err(|error| Invalid::Shape(error.to_string()))
    }

    /// Returns the value's tokens in order. The token of a list or map comes before the tokens of its contents.
    pub fn tokens(&self) -> impl Iterator<Item = Token<'_>> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || token::next(&mut rest).ok())
    }

    /// Returns the text, or `None` if the value is not text.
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

    /// Returns the items, or `None` if the value is not a list.
    pub fn items(&self) -> Option<impl Iterator<Item = Value<'_>>> {
        Some(token::items(&self.0)?.map(Value::built))
    }

    /// Returns the entries in stored order, or `None` if the value is not a map.
    pub fn entries(&self) -> Option<impl Iterator<Item = (&str, Value<'_>)>> {
        Some(token::entries(&self.0)?.map(|(key, value)| (key, Value::built(value))))
    }

    /// Returns the value under `key`, or `None` if this value is not a map or has no such key.
    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        token::get(&self.0, key).map(Value::built)
    }

    /// Returns the number as a float, or `None` if the value is not a number. A large integer is rounded.
    pub fn as_f64(&self) -> Option<f64> {
        match token::next(&mut &*self.0).ok()? {
            Token::Unsigned(number) => Some(number as f64),
            Token::Signed(number) => Some(number as f64),
            Token::Float(number) => Some(number),
            Token::Extension(_, digits) => str::from_utf8(digits).ok()?.parse().ok(),
            _ => None,
        }
    }

    /// Returns whether the value is `null`.
    pub fn is_null(&self) -> bool {
        matches!(token::next(&mut &*self.0), Ok(Token::Null))
    }
}

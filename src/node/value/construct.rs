//! Making a [`Value`] from JSON, MessagePack, or other values.

use std::fmt;

use serde::Serialize;

use super::{
    builder::Builder,
    json_in,
    msgpack_in::{self, Markers},
    payload_value::Value,
    stored,
};
use crate::node::{invalid::Invalid, limits};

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

//! Making a [`Value`] from JSON, MessagePack, or other values.

use super::json_out::json_string;
use std::fmt;

use serde::Serialize;

use super::{
    builder::Builder,
    msgpack_in::{self, Markers},
    payload_value::Value,
};

#[cfg(feature = "report")]
use super::json_in;
use crate::node::{invalid::Invalid, limits};

impl Value<'static> {
    /// Parses one JSON value, which may hold `NaN` and `Infinity` as Python writes them. It fails if the text is not
    /// exactly one JSON value, is nested more deeply than [`limits::NESTING`], or has a float that is too large for 64
    /// bits.
    #[cfg(feature = "report")]
    pub fn from_json(text: &str) -> Result<Self, Invalid> {
        Self::from_json_bytes(text.as_bytes())
    }

    #[cfg(feature = "report")]
    pub(crate) fn from_json_bytes(text: &[u8]) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let (text, _) = json_in::mend_half_characters(text);
        let mut parser = json_in::Parser::new(&text);
        parser.value(&mut builder, limits::NESTING)?;
        parser.finish()?;
        Ok(builder.finish())
    }

    /// Parses one MessagePack value in any of its encodings. It fails if the bytes are not exactly one valid value, or
    /// if the value is nested too deeply, has a map key that is not text, or has an unsupported extension type.
    pub fn from_msgpack(mut bytes: &[u8]) -> Result<Self, Invalid> {
        let mut builder = Builder::with_capacity(bytes.len());
        msgpack_in::copy(&mut bytes, &mut builder, limits::NESTING, Markers::AreMaps)?;
        if bytes.is_empty() {
            Ok(builder.finish())
        } else {
            Err(Invalid::MessagePack("bytes follow the value"))
        }
    }

    /// Converts any serde value to a `Value`; a struct becomes a map. It fails if serialization fails, or if
    /// [`Self::from_msgpack`] refuses the result, as it does when a map key is not text.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, Invalid> {
        let bytes = rmp_serde::to_vec_named(value).map_err(|error| Invalid::Shape(error.to_string()))?;
        Self::from_msgpack(&bytes)
    }

    /// Creates a map of these entries. If a key is repeated, its last value is kept. It fails if the map would be
    /// nested more deeply than [`limits::NESTING`].
    pub fn map<'a>(entries: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let map = builder.open();
        for (key, value) in entries {
            builder.key(key.as_ref());
            builder.stored(&value.0);
        }
        builder.close_map(map);
        // Parsing the result again enforces the nesting limit.
        Self::from_msgpack(builder.written())
    }

    /// Creates a list of these items. It fails if the list would be nested more deeply than [`limits::NESTING`].
    pub fn list<'a>(items: impl IntoIterator<Item = Value<'a>>) -> Result<Self, Invalid> {
        let mut builder = Builder::default();
        let list = builder.open();
        let count = items.into_iter().map(|item| builder.stored(&item.0)).count();
        builder.close_list(list, count);
        Self::from_msgpack(builder.written())
    }

    /// Returns the value `null`.
    pub fn null() -> Self {
        let mut builder = Builder::default();
        builder.null();
        builder.finish()
    }

    /// Creates a value that holds raw bytes.
    pub fn bytes(bytes: &[u8]) -> Self {
        let mut builder = Builder::default();
        builder.bytes(bytes);
        builder.finish()
    }

    /// Creates a value from bytes that are already in stored form. It fails if the bytes are not the canonical encoding
    /// of one value.
    #[cfg(feature = "cold")]
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Self, Invalid> {
        super::stored::check(bytes).map(|()| Self(bytes.to_vec().into()))
    }
}

impl<'a> Value<'a> {
    /// Parses JSON that is embedded in text. Returns `None` unless the value is text that holds a JSON list or map.
    #[cfg(feature = "report")]
    pub fn opened(&self) -> Option<Value<'static>> {
        Value::from_json(self.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?).ok()
    }

    /// Returns whether the two values are equal, ignoring the order of map keys.
    #[cfg(feature = "cold")]
    pub fn is_same(&self, other: &Value<'_>) -> bool {
        self.0 == other.0 || self.0.len() == other.0.len() && self.sorted() == other.sorted()
    }

    /// Returns a hash of the value that does not depend on the order of map keys.
    #[cfg(feature = "cold")]
    pub(crate) fn digest(&self) -> [u8; 32] {
        blake3::hash(self.sorted().as_ref().unwrap_or(self).as_msgpack()).into()
    }

    /// Fails if the value is nested more deeply than the limit, as a value that was assembled from other values can be.
    #[cfg(feature = "cold")]
    pub(crate) fn check_nesting(&self) -> Result<(), Invalid> {
        // Each level takes at least one byte.
        if self.0.len() <= limits::NESTING { Ok(()) } else { super::stored::check(&self.0) }
    }

    /// Returns the value with the keys of every map in ascending order. It fails if the value is nested too deeply.
    #[cfg(feature = "cold")]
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
    /// Writes the value as JSON that is safe to print on a terminal: on one line, or indented with `{:#}`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = f.alternate().then_some(0);
        f.write_str(&json_string(|out| _ = self.write_json(indent, out)))
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

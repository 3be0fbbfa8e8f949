//! Serde support for [`Value`], so that a value can be a field of a serde type. It round-trips exactly through
//! MessagePack.

use std::fmt;

use rmp_serde::MSGPACK_EXT_STRUCT_NAME;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
    ser::{self, SerializeMap, SerializeSeq},
};
use serde_bytes::{ByteBuf, Bytes};

use super::{
    builder::Builder,
    payload_value::Value,
    token::{self, BIG_INTEGER, Token},
};

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let first =
            token::next(&mut self.as_msgpack()).map_err(|_| ser::Error::custom("a value is malformed"))?;
        match first {
            Token::Null => out.serialize_unit(),
            Token::Bool(value) => out.serialize_bool(value),
            Token::Unsigned(value) => out.serialize_u64(value),
            Token::Signed(value) => out.serialize_i64(value),
            Token::Float(value) => out.serialize_f64(value),
            Token::Text(text) => out.serialize_str(str::from_utf8(text).map_err(ser::Error::custom)?),
            Token::Bytes(bytes) => out.serialize_bytes(bytes),
            Token::Extension(kind, digits) => {
                out.serialize_newtype_struct(MSGPACK_EXT_STRUCT_NAME, &(kind, Bytes::new(digits)))
            }
            Token::List(count) => {
                let mut list = out.serialize_seq(Some(count as usize))?;
                self.items().into_iter().flatten().try_for_each(|item| list.serialize_element(&item))?;
                list.end()
            }
            Token::Map(count) => {
                let mut map = out.serialize_map(Some(count as usize))?;
                self.entries()
                    .into_iter()
                    .flatten()
                    .try_for_each(|(key, value)| map.serialize_entry(key, &value))?;
                map.end()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Value<'static> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut builder = Builder::default();
        Next(&mut builder).deserialize(deserializer)?;
        // Parsing the result again enforces the nesting limit, and the format of large integers.
        Self::from_msgpack(builder.written()).map_err(de::Error::custom)
    }
}

impl Value<'static> {
    /// Deserializes an optional field so that `null` stays distinct from an absent field. Use it with
    /// `#[serde(default, deserialize_with = …)]`. It fails if the field cannot be deserialized as a `Value`.
    pub fn if_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(deserializer).map(Some)
    }
}

/// A serde visitor that writes the next deserialized value to a [`Builder`].
struct Next<'a>(&'a mut Builder);

impl<'de> DeserializeSeed<'de> for Next<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ident: $type:ty)?) => $write:ident,)+) => {$(
        fn $visit<E>(self, $($value: $type)?) -> Result<(), E> {
            self.0.$write($($value)?);
            Ok(())
        }
    )+};
}

impl<'de> Visitor<'de> for Next<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value or bytes")
    }

    scalars! {
        visit_unit() => null,
        visit_none() => null,
        visit_bool(value: bool) => bool,
        visit_u64(value: u64) => unsigned,
        visit_i64(value: i64) => signed,
        visit_f64(value: f64) => float,
        visit_str(value: &str) => text,
        visit_bytes(value: &[u8]) => bytes,
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, extension: D) -> Result<(), D::Error> {
        let (kind, digits) = <(i8, ByteBuf)>::deserialize(extension)?;
        let digits = str::from_utf8(&digits).ok().filter(|_| kind == BIG_INTEGER);
        digits
            .map(|digits| self.0.decimal(digits))
            .ok_or_else(|| de::Error::custom("an unknown extension type"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let list = self.0.open();
        let mut count = 0;
        while items.next_element_seed(Next(self.0))?.is_some() {
            count += 1;
        }
        self.0.close_list(list, count);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let map = self.0.open();
        while let Some(key) = entries.next_key::<String>()? {
            self.0.key(&key);
            entries.next_value_seed(Next(self.0))?;
        }
        self.0.close_map(map);
        Ok(())
    }
}

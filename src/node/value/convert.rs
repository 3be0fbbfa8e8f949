//! Converting a [`Value`] to and from Rust's numbers, booleans, text and bytes.
//!
//! [`Value::encode`] and [`Value::decode`] do the same for any serde type.

use super::{builder::Builder, payload_value::Value};
use crate::node::Invalid;

macro_rules! scalars {
    ($($write:ident: $($scalar:ty),+;)+) => {$($(
        impl From<$scalar> for Value<'_> {
            fn from(scalar: $scalar) -> Self {
                let mut builder = Builder::default();
                builder.$write(scalar.into());
                builder.finish()
            }
        }

        impl TryFrom<&Value<'_>> for $scalar {
            type Error = Invalid;

            fn try_from(value: &Value<'_>) -> Result<Self, Invalid> {
                value.decode()
            }
        }
    )+)+};
}

scalars! {
    bool: bool;
    unsigned: u8, u16, u32, u64;
    signed: i8, i16, i32, i64;
    float: f32, f64;
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        (count as u64).into()
    }
}

impl From<&[u8]> for Value<'_> {
    fn from(bytes: &[u8]) -> Self {
        Value::bytes(bytes)
    }
}

impl TryFrom<&Value<'_>> for String {
    type Error = Invalid;

    fn try_from(value: &Value<'_>) -> Result<Self, Invalid> {
        value.decode()
    }
}

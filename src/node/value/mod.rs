//! Payload values: anything JSON can say, and bytes, in MessagePack with one encoding for each value.

pub(crate) mod builder;
mod construct;
mod convert;
#[cfg(feature = "report")]
pub(crate) mod json_in;
pub(crate) mod json_out;
#[cfg(feature = "report")]
mod json_text;
pub(crate) mod msgpack_in;
mod nested;
pub(crate) mod payload_value;
pub(crate) mod repairs;
pub(crate) mod stored;
pub(crate) mod token;

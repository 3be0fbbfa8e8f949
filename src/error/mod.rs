//! What can go wrong. [`Error`] has one variant for each layer, which callers can match on.

pub(crate) mod top;

pub use top::{Error, Fault, Refusal, Result};

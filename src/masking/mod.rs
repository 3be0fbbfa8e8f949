//! Replacing what a log's rules find in a step, before anything is hashed or stored.

pub(crate) mod apply;
pub(crate) mod rules;

pub use rules::{Mask, names_a_credential};

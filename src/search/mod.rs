//! Finding texts in values, whatever their case, white space, escapes or division into a stream's deltas.
//!
//! A value's texts are taken apart by `deltas`. Each has several `readings`, one for each way of decoding its escapes.
//! Each reading is put in one form by `fold`, and a `Matcher` looks for all its texts in that form in one pass.
//! `Clues` rule out most stored bytes beforehand.

mod clues;
mod deltas;
mod fold;
mod matcher;
mod readings;

pub(crate) use clues::Clues;
pub(crate) use matcher::Matcher;

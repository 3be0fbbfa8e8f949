//! The format of a hot segment, which is a header and then frames: encoding, reading, inspecting and mending it.

pub(super) mod file;
mod framing;
mod mend;
mod survey;

pub(crate) use file::{Frames, Hot, UnreadFrame};
pub(crate) use framing::{NewRecord, encode_closing, encode_commit};
pub(crate) use mend::{Reach, Trust, mend};
pub(crate) use survey::{Rest, Survey};

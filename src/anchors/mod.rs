//! Anchors, which are checkpoints that witnesses or a timestamp authority have dated: keeping them, and adding the earliest
//! times to evidence.

mod carry;
mod store;

pub use carry::with_times;
#[cfg(feature = "history")]
pub(crate) use store::is_of;
pub(crate) use store::{AnchorStore, decode, encode};
pub use store::{keep, list};

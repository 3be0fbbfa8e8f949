//! Erasing payloads from a log and its archive, and the legal holds that forbid it.

#[cfg(feature = "history")]
mod erase;
pub(crate) mod finish;
pub(crate) mod holds;
#[cfg(feature = "history")]
pub(crate) mod select;

#[cfg(feature = "history")]
pub use erase::erase;
pub use finish::{Erased, finish, is_unfinished, unfinished_reason};

#[cfg(feature = "history")]
pub(crate) use holds::hold_run;
pub use holds::{Hold, hold, holds, release};
#[cfg(feature = "history")]
pub use select::{Preview, Selection, preview};

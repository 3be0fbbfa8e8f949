//! Erasing payloads from a log and its archive, and the legal holds that forbid it.

mod erase;
pub(crate) mod finish;
pub(crate) mod holds;
pub(crate) mod select;

pub use erase::erase;
pub use finish::{Erased, finish, is_unfinished, unfinished_reason};
pub(crate) use holds::hold_run;
pub use holds::{Hold, hold, holds, release};
pub use select::{Preview, Selection, preview};

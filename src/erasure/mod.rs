//! Erasing payloads from a log and its archive, and the legal holds and retention period that forbid it.

mod debts;
#[cfg(feature = "history")]
mod erase;
pub(crate) mod finish;
mod held;
pub(crate) mod holds;
mod outdated;
#[cfg(feature = "history")]
mod preview;
pub(crate) mod retention;
#[cfg(feature = "history")]
mod select;
#[cfg(feature = "history")]
mod selection;

pub use debts::{LockedCopy, locked_copies};
#[cfg(feature = "history")]
pub use erase::erase;
pub use finish::{Erased, finish, is_unfinished, unfinished_reason};
pub use held::held_nodes;
pub use holds::{Hold, hold, hold_on, holds, release};
#[cfg(feature = "history")]
pub use preview::{NOT_SEARCHED, Preview, preview};
pub use retention::{retention, set_retention};
#[cfg(feature = "history")]
pub use selection::Selection;

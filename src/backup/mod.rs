//! Making a copy of a log, from its folder or from its archive.

pub(crate) mod create;
mod restore;
mod staging;

pub use create::create;
pub use restore::{RestoreOptions, Restored, restore, restore_evicted};
#[cfg(feature = "history")]
pub(crate) use staging::check_vacant;

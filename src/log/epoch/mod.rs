//! Epochs, and how far a log's files are known to be durable.

pub(crate) mod ages;
mod archived;
pub(crate) mod evict;
pub(crate) mod extent;
pub(crate) mod file;
pub(crate) mod record;
pub(crate) mod slots;
mod stamps;

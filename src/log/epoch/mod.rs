//! Epochs, and how far a log's files are known to be durable.

pub(crate) mod ages;
pub(crate) mod extent;
pub(crate) mod record;

//! The checks of stored nodes that reading, sealing, auditing, repairing and replicating share.

pub(crate) mod arrivals;
pub(crate) mod groups;
pub(crate) mod rehash;
pub(crate) mod segment;

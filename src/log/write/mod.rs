//! Appending to a log and sealing it.

pub(crate) mod batch;
pub(crate) mod engine;
mod group_commit;
mod idempotency;
mod maintenance;
pub(crate) mod records;
pub(crate) mod sequencer;
pub(crate) mod signer;
pub(crate) mod writer;

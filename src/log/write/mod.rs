//! Appending to a log and sealing it.

pub(crate) mod batch;
mod confirmer;
pub(crate) mod engine;
mod group_commit;
mod idempotency;
pub(crate) mod pending;
pub(crate) mod records;
pub(crate) mod rotated;
pub(crate) mod sealing;
pub(crate) mod sender;
pub(crate) mod sequencer;
mod shared_engine;
pub(crate) mod signer;
pub(crate) mod writer;

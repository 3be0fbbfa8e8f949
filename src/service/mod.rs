//! An open log and its upkeep. The command, the server, Python and Rust programs all go through here.
//!
//! [`Log`] names a folder, and gives a [`Writer`] or a [`Reader`]. With the `history` feature, `Service` offers one API
//! for a folder and for a server. Whichever is used, a log that is written to is sealed each second, cosigned by its
//! witnesses and compacted, and a failure of that work is reported as a `tracing` warning.

#[cfg(feature = "history")]
pub(crate) mod backend;
#[cfg(feature = "history")]
mod features;
#[cfg(feature = "history")]
mod handle;
mod log;
mod maintenance;
pub(crate) mod open_log;
mod reader;
pub(crate) mod readers;
mod state;
mod writer;

#[cfg(feature = "history")]
pub use features::{
    erasure::Erasures,
    history::{History, MergeOptions},
    pages::Pages,
    proofs::{BundleOf, ProofTarget, Proofs},
    snapshots::Snapshots,
    tokens::Tokens,
};
#[cfg(feature = "history")]
pub use handle::Service;
pub use log::Log;
pub use reader::Reader;
#[cfg(feature = "net")]
pub(crate) use state::Options;
pub use writer::Writer;

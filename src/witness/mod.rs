//! Witnesses, which cosign a log's checkpoints: both ends of c2sp.org/tlog-witness.

#[cfg(feature = "net")]
pub(crate) mod ask;
mod cosigned;
mod list;
#[cfg(feature = "net")]
mod serve;
#[cfg(feature = "net")]
mod store;

#[cfg(feature = "net")]
pub use ask::{Asked, ask_witnesses};

#[cfg(feature = "history")]
pub(crate) use cosigned::keep_source_checkpoint;

#[cfg(feature = "history")]
pub(crate) use cosigned::best_cosigned;
pub use cosigned::{keep_cosigned, list, with_cosignatures};
pub use list::{add, configured, remove};
#[cfg(feature = "net")]
pub use serve::WitnessServer;
#[cfg(feature = "net")]
pub use store::WitnessStore;

//! Those who vouch for a log's checkpoints: witnesses, with both ends of c2sp.org/tlog-witness, and timestamp authorities.

#[cfg(feature = "net")]
pub(crate) mod ask;
mod cosigned;
mod list;
#[cfg(feature = "net")]
mod serve;
#[cfg(feature = "net")]
mod store;
mod timestamp;

#[cfg(feature = "net")]
pub use ask::{Asked, ask_witnesses};

#[cfg(feature = "history")]
pub(crate) use cosigned::keep_source_checkpoint;

#[cfg(feature = "history")]
pub(crate) use cosigned::best_cosigned;
pub(crate) use cosigned::latest_anchors;
pub use cosigned::{keep_cosigned, list, with_cosignatures};
pub use list::{add, configured, remove};
#[cfg(feature = "net")]
pub use serve::WitnessServer;
#[cfg(feature = "net")]
pub use store::WitnessStore;
pub use timestamp::ask_timestamp;
pub(crate) use timestamp::is_timestamp_due;
#[cfg(feature = "net")]
pub use timestamp::set_timestamp_url;
pub(crate) use timestamp::timestamped_size;

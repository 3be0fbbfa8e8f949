//! The storage engine: a log's folder, its reader and writer, epochs, indexes, recovery and compaction.

pub(crate) mod age;
mod agent;
pub(crate) mod compact;
pub(crate) mod config;
pub(crate) mod create;
mod env;
pub(crate) mod epoch;
pub(crate) mod erasure_markers;
pub(crate) mod folder;
pub(crate) mod identity;
pub(crate) mod index;
pub(crate) mod key_folder;
pub(crate) mod layout;
mod location;
pub(crate) mod lock;
pub(crate) mod policy;
mod progress;
pub(crate) mod read;
pub(crate) mod recovery;
pub(crate) mod role;
pub(crate) mod room;
pub(crate) mod secret_key;
mod settings;
pub(crate) mod standby;
pub(crate) mod validate;
pub(crate) mod write;

pub use age::Age;
pub(crate) use age::AgeOrOff;
pub use agent::{AgentKey, KeyAgent, SshAgent};
pub use compact::{Compacted, Hindrance, Merged, Select};
pub use config::{ArchiveState, ReplicaState, Settings, Witness};
pub use env::Env;
pub use epoch::record::Epoch;
pub use layout::DEFAULT_FOLDER;
pub use location::Location;
pub use progress::Progress;
pub use read::{
    links::Link,
    reader::{FolderReader, Run},
    rollback::Lag,
    usage::{TierUsage, Usage},
};
pub use recovery::SetAside;
pub use role::Role;
pub use write::{pending::Pending, rotated::Rotated, sequencer::Receipt, writer::FolderWriter};

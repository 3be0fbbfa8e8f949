//! Operations between two logs: comparing, monitoring, replicating, adopting and migrating.
//!
//! Nothing that a [`Peer`] says is believed until it leads to a checkpoint that a trusted key has signed.
//!
//! ```
//! use stepseal::{Step, exchange::{AdoptOptions, Peer}};
//!
//! # let folder = tempfile::tempdir()?;
//! # let at = |name| folder.path().join(name);
//! # let new_log = |name| {
//! #     let log = stepseal::Log::at(at(name)).with_key_dir(at("keys"));
//! #     log.create_if_missing().map(|_| log)
//! # };
//! let (ours, theirs) = (new_log("ours")?, new_log("theirs")?);
//! theirs.writer()?.append(Step::new("answer"))?;
//! let (peer, keys) = (Peer::at(&theirs.dir().to_string_lossy(), None)?, &[theirs.key()?]);
//! ours.writer()?.adopt(&peer, &AdoptOptions { keys, run: None, name: Some("bob"), progress: &|_, _| {} })?;
//! assert!(ours.reader()?.head("bob:main")?.is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod adopt;
mod compare;
mod ids;
mod last_look;
mod migrate;
mod monitor;
mod peer;
pub mod peers;
pub(crate) mod pull;
pub(crate) mod pull_note;
pub(crate) mod rejoin;
pub(crate) mod replica;
mod step_sets;
mod sync;

pub use adopt::{AdoptOptions, Adopted, adopt};
pub use compare::{Comparison, Relation, compare, compare_with_checkpoint};
pub use migrate::{MigrateOptions, Migrated, migrate};
pub use monitor::{Seen, monitor, monitor_with_policy};
pub use peer::Peer;
pub use pull::{Pulled, clone_log, pull};
pub use rejoin::{Rejoined, rejoin};
pub use sync::{ErasedThere, Synced, erase_as_source_did, sync};

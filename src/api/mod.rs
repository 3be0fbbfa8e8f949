//! Requests for nodes, runs and epochs that both a folder and a server answer, and the types of a `Service`'s answers.
//!
//! Pass a request, such as [`Trace`], to [`Answers::all`] or [`Answers::each`]. The other requests and their encoding
//! are internal: [`Service`](crate::Service) has a method for each, and `spec/openapi.json` has the routes.
//!
//! ```
//! use stepseal::{Log, Settings, Step, api::{Answers, Local, Trace}};
//!
//! # let folder = tempfile::tempdir()?;
//! # let log = Log::at(folder.path().join("log")).with_key_dir(folder.path().join("keys"));
//! # log.create(&Settings::default())?;
//! log.writer()?.commit([Step::new("message"), Step::new("llm_call")])?;
//! let causes = Local::new(&log, &log.reader()?).all(&Trace { node: "main".into(), depth: None })?;
//! assert_eq!(causes[0].depth, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod bundles;
pub(crate) mod call;
pub(crate) mod changes;
pub(crate) mod diff;
pub(crate) mod emit;
pub(crate) mod erasure;
pub(crate) mod item;
pub(crate) mod lists;
pub(crate) mod node_encoding;
pub(crate) mod pages;
pub(crate) mod proofs;
pub(crate) mod registry;
pub(crate) mod replication;
#[cfg(feature = "net")]
pub(crate) mod routes;
pub(crate) mod snapshots;
pub(crate) mod stats;
pub(crate) mod tokens;
pub(crate) mod walks;

pub use call::{Answers, Local};
pub use changes::Merged;
pub use diff::{Compared, RunsCompared, StepDiff};
pub use emit::{Render, Rendered};
pub use item::WalkedNode;
pub use lists::{EpochReport, Follow, ListEpochs, ListNodes, Marks, StatusReport};
pub use pages::PagesRestored;
#[doc(hidden)]
pub use registry::{ask, node_value};
pub use replication::Export;
pub use stats::{GetStats, ListRuns};
pub use walks::{Impact, Replay, Trace};

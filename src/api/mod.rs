//! Everything that can be asked of a log, as values. A folder and a server answer them alike.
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

mod call;
mod changes;
mod diff;
mod erasure;
pub(crate) mod item;
mod lists;
mod page_folder;
mod pages;
mod proofs;
pub(crate) mod registry;
pub(crate) mod replication;
pub(crate) mod routes;
mod snapshots;
mod tokens;
mod walks;

pub use call::{Answers, Call, Emit, Local};
pub use changes::{Annotate, Fork, MergeRuns, Merged, PlaceTag, Seal};
pub use diff::{Compared, Diff, RunsCompared, StepDiff};
pub use erasure::{ChangeHold, Erase, FinishErasures, ListHolds, PreviewErasure};
pub use item::{Item, WalkedNode};
pub use lists::{
    EpochReport, Follow, GetHead, GetMarks, GetStatus, ListEpochs, ListKeys, ListNodes, ListRuns, ListTags,
    Marks, Show, StatusReport,
};
pub use page_folder::{CheckedOut, PageFolder};
pub use pages::{DiffPage, GetPage, ListPages, PageHistory, PagesRestored, RestorePages, WritePages};
pub use proofs::{GetCheckpoint, ProveNode, ProveSince};
pub use registry::ask;
pub use replication::Export;
pub use snapshots::{GetBundle, GetCoverage, ListSnapshots, ProveState, TakeSnapshot};
pub use tokens::{CreateToken, ListTokens, RevokeToken};
pub use walks::{Draw, Explain, Impact, Messages, Replay, Trace};

//! Git's verbs for agent history. They are methods of [`Reader`](crate::Reader) where they only look, and of
//! [`Writer`](crate::Writer) where they append a node.
//!
//! ```
//! use stepseal::Step;
//!
//! # let folder = tempfile::tempdir()?;
//! # let at = |name| folder.path().join(name);
//! # let new_log = |name| {
//! #     let log = stepseal::Log::at(at(name)).with_key_dir(at("keys"));
//! #     log.create_if_missing().map(|_| log)
//! # };
//! let writer = new_log("log")?.writer()?;
//! let question = writer.append(Step::new("message").run("trip").output("Where to?"))?;
//! writer.append(Step::new("llm_call").run("trip").output("Oslo"))?;
//! writer.fork(question.id, "retry")?;
//! writer.append(Step::new("llm_call").run("retry").output("Rome"))?;
//!
//! let reader = writer.reader()?;
//! let diff = reader.diff_runs("trip", "retry")?;
//! assert_eq!(reader.changes_in(diff.differences[0])?[0].after, Some("Rome".into()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod align;
mod bundle;
mod calls;
mod changes;
mod condition;
mod diff;
mod drawing;
mod erasing;
mod explain;
pub(crate) mod lanes;
mod marks;
mod merge;
mod messages;
mod needle;
mod pages;
mod path;
mod program;
mod query;
mod recording;
mod replay;
pub(crate) mod text_diff;
mod three_way;
mod walk;

pub use bundle::Reveal;
pub use changes::{Change, changes};
pub use condition::Condition;
pub(crate) use diff::fingerprint;
pub use diff::{Difference, RunDiff, diff_nodes};
pub use drawing::Drawing;
pub use erasing::{Erasing, Preview};
pub use lanes::lanes;
pub use marks::Tag;
pub use merge::{Merge, Settle, Strategy};
pub use needle::{Hit, Needle};
pub use pages::{Author, Page, PageChange, PageOutcome, PageWritten, Tier};
pub use path::Path;
pub use program::Program;
pub use query::Query;
pub use recording::{Caller, Nearest, Recording};
pub use replay::{Answer, Replayed, redo};
pub use text_diff::text_diff;
pub use three_way::{Conflict, Sides};
pub use walk::Reached;

/// The kinds of the nodes that these verbs append, besides tags.
pub(crate) const FORK: &str = "fork";
pub(crate) const MERGE: &str = "merge";
pub(crate) const ANNOTATION: &str = "annotation";
/// The kind of the record that puts a tag on a node.
pub(crate) const TAG: &str = "stepseal.tag";

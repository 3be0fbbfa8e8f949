//! Git-like operations on agent history, such as trace, diff, fork, tag and merge. The functions that only read take a
//! [`Reader`](crate::Reader), and those that append a node take a [`Writer`](crate::Writer). A few are also methods of
//! those types.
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

mod bundle;
pub(crate) mod calls;
mod changes;
mod cite;
mod condition;
mod diff;
mod drawing;
mod explain;
mod filter;
pub(crate) mod imported;
pub(crate) mod kinds;
mod marks;
mod merge;
mod messages;
mod model_calls;
mod needle;
mod path;
mod program;
mod query;
mod recording;
mod replay;
mod stats;
pub(crate) mod text_diff;
mod three_way;
mod walk;

pub use bundle::{
    Period, PeriodBound, PeriodEpochs, Reveal, bundle_causes, bundle_descent, bundle_period, bundle_run,
};
#[cfg(feature = "net")]
pub(crate) use changes::digest;
pub(crate) use changes::digest_of_opened;
pub use changes::{Change, changes};
pub use cite::{CiteOptions, cite};
pub use condition::Condition;
pub(crate) use diff::fingerprint;
pub use diff::{Difference, RunDiff, align_runs, changes_in, diff_nodes, diff_runs};
pub use drawing::{Drawing, draw};
pub use explain::explain;
pub use filter::Filter;
pub(crate) use kinds::{FORK, TAG};

pub use crate::lanes::lanes;
#[cfg(feature = "net")]
pub(crate) use kinds::ANNOTATION;
pub use marks::{Tag, annotate, annotations, fork, tag, tag_history, tags, tags_on};
pub use merge::{Merge, Settle, Strategy, merge};
pub(crate) use messages::results_read;
pub use messages::{messages, trajectory};
pub use model_calls::{ModelUsage, assemble_stream, pack_events, unpack_events};
pub use needle::{Hit, Needle};
pub use path::Path;
pub use program::Program;
pub(crate) use query::map_query;
pub use query::{Query, query, query_links};
pub use recording::{Caller, Nearest, NodeFile, Purpose, Recording, Signature, Take, TakeFilter};
pub use replay::{Answer, Replayed, redo, replay, with_result};
pub use stats::{
    Counted, GroupBy, Reading, RunOutcome, RunSummary, Stats, Totals, runs_with, stats, summarise_runs,
};
pub use text_diff::text_diff;
pub use three_way::{Conflict, Sides};
pub use walk::{Reached, impact, merge_bases, run_history, through_forks, trace};

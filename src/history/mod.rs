//! Git's verbs for agent history. They are methods of [`Reader`](crate::Reader) where they only look, and of
//! [`Writer`](crate::Writer) where they append a node.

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
pub use recording::{Nearest, Recording};
pub use replay::{Answer, Replayed, redo};
pub use text_diff::text_diff;
pub use three_way::{Conflict, Sides};
pub use walk::Reached;

/// The kinds of the nodes that these verbs append, besides tags.
pub(crate) const FORK: &str = "fork";
pub(crate) const MERGE: &str = "merge";
pub(crate) const ANNOTATION: &str = "annotation";

//! The kinds of the nodes that history operations append.

/// The kind of the node that starts a forked run.
pub(crate) const FORK: &str = "fork";
pub(crate) const MERGE: &str = "merge";
pub(crate) const ANNOTATION: &str = "annotation";
/// The kind of the record that puts a tag on a node.
pub(crate) const TAG: &str = "stepseal.tag";
/// The kind of the node that starts a take: one execution of a program that is recorded in a run.
pub(crate) const RUN_START: &str = "run_start";
/// The kind of the node that says that a take was resumed.
pub(crate) const RUN_RESUME: &str = "run_resume";
/// The kind of the node that ends a take. Its status says whether the program failed.
pub(crate) const RUN_END: &str = "run_end";
/// The kind of the node that announces a call before it runs.
pub(crate) const INTENT: &str = "intent";
/// The kind of the node that says that its parent's caller was cancelled before it got the result.
pub(crate) const UNDELIVERED: &str = "undelivered";
/// The kind of the node that holds a span's input or output, which a tracer sent apart from the span.
pub(crate) const CONTENT: &str = "content";

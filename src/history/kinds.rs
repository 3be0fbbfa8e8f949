//! The kinds of the nodes that history operations append.

/// The kind of the node that starts a forked run.
pub(crate) const FORK: &str = "fork";
pub(crate) const MERGE: &str = "merge";
pub(crate) const ANNOTATION: &str = "annotation";
/// The kind of the record that puts a tag on a node.
pub(crate) const TAG: &str = "stepseal.tag";

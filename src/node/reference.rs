//! Naming a node that is in a log: as a step's parent, or in a request.

use std::{borrow::Cow, fmt, ops::Deref};

use serde::{Deserialize, Serialize};

use super::{
    id::{Index, NodeId},
    recorded::Node,
};

/// A cause of a [`Step`](super::Step): a node's id, or its key.
///
/// It converts from a [`NodeId`], a `Receipt`, a `&Node` and text. An [`Index`] cannot be a parent, since the same
/// index would name a different node in each log that the step is copied to.
///
/// ```compile_fail
/// stepseal::Step::new("answer").parents([stepseal::Index(0)]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent<'a>(pub(super) Cow<'a, str>);

impl From<NodeId> for Parent<'_> {
    fn from(id: NodeId) -> Self {
        Self(id.to_string().into())
    }
}

impl From<&NodeId> for Parent<'_> {
    fn from(id: &NodeId) -> Self {
        (*id).into()
    }
}

impl From<&Node> for Parent<'_> {
    fn from(node: &Node) -> Self {
        node.id.into()
    }
}

impl<'a> From<&'a str> for Parent<'a> {
    fn from(key: &'a str) -> Self {
        Self(key.into())
    }
}

impl<'a> From<&&'a str> for Parent<'a> {
    fn from(key: &&'a str) -> Self {
        (*key).into()
    }
}

impl<'a> From<&'a String> for Parent<'a> {
    fn from(key: &'a String) -> Self {
        key.as_str().into()
    }
}

impl From<String> for Parent<'_> {
    fn from(key: String) -> Self {
        Self(key.into())
    }
}

/// A reference to a node in a request. It converts from an [`Index`], a [`NodeId`], a `Receipt`, a `&Node`, and from
/// text as a person types it: an id or a prefix of one, `@INDEX`, a key, a run's name (meaning the run's head), or a
/// tag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeRef(String);

impl From<Index> for NodeRef {
    fn from(index: Index) -> Self {
        Self(format!("@{index}"))
    }
}

impl From<NodeId> for NodeRef {
    fn from(id: NodeId) -> Self {
        Self(id.to_string())
    }
}

impl From<&Node> for NodeRef {
    fn from(node: &Node) -> Self {
        node.id.into()
    }
}

impl From<&str> for NodeRef {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for NodeRef {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<NodeRef> for String {
    fn from(node: NodeRef) -> Self {
        node.0
    }
}

impl Deref for NodeRef {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

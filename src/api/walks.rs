//! The requests that follow a node's causes and effects.

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::WalkedNode,
};
use crate::{
    error::Result,
    history::{self, Drawing, Reached},
    node::{Node, NodeRef, Value},
    tokens::Rights,
};

/// A request for a node and all its causes, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    /// The node whose causes are wanted.
    pub node: NodeRef,
    /// The maximum number of links to follow. The default is no limit.
    pub depth: Option<u64>,
}

/// A request for a node and all the nodes that depend on it, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Impact {
    /// The node whose effects are wanted.
    pub node: NodeRef,
    /// The maximum number of links to follow. The default is no limit.
    pub depth: Option<u64>,
}

impl Call for Trace {
    const PATH: &str = "/v1/trace";
    const IS_LIST: bool = true;
    type Item = WalkedNode;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, WalkedNode>) -> Result<()> {
        with_depths(&history::trace(at.reader, at.reader.resolve(&self.node)?, self.depth)?, at, emit)
    }
}

impl Call for Impact {
    const PATH: &str = "/v1/impact";
    const IS_LIST: bool = true;
    type Item = WalkedNode;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, WalkedNode>) -> Result<()> {
        with_depths(&history::impact(at.reader, at.reader.resolve(&self.node)?, self.depth)?, at, emit)
    }
}

fn with_depths(reached: &[Reached], at: &Local<'_>, emit: Emit<'_, WalkedNode>) -> Result<()> {
    let mut places = reached.iter();
    let mut with_depth = |node: Node| {
        let depth = places.find(|place| place.index == node.index).map_or(0, |place| place.depth);
        WalkedNode { node, depth }
    };
    emit.all(at.nodes(reached.iter().map(|place| place.index)).map(|node| node.map(&mut with_depth)))
}

/// A request to draw a node's causes or effects as a graph.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Draw {
    /// The node whose causes or effects are drawn.
    pub node: String,
    /// The maximum number of links to follow. The default is no limit.
    pub depth: Option<u64>,
    /// Whether to draw the node's effects, rather than its causes.
    #[serde(default)]
    pub impact: bool,
    /// The graph language. The default is Mermaid.
    pub format: Option<Drawing>,
}

impl Call for Draw {
    const PATH: &str = "/v1/drawing";
    type Item = String;

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        let start = reader.resolve(&self.node)?;
        let reached = if self.impact {
            history::impact(reader, start, self.depth)
        } else {
            history::trace(reader, start, self.depth)
        }?;
        emit.one(
            history::draw(reader, &reached, self.format.unwrap_or(Drawing::Mermaid))
                .collect::<Result<_>>()?,
        )
    }
}

/// A request for an account, in Markdown, of the steps that led to a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Explain {
    /// The node to explain.
    pub node: String,
    /// Whether to include every step and value in full.
    #[serde(default)]
    pub full: bool,
}

impl Call for Explain {
    const PATH: &str = "/v1/explanation";
    type Item = String;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        emit.one(history::explain(at.reader, at.reader.resolve(&self.node)?, self.full)?)
    }
}

/// A request for a run as a list of chat messages.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Messages {
    /// The name of the run to convert to chat messages.
    pub run: String,
}

impl Call for Messages {
    const PATH: &str = "/v1/messages";
    type Item = Value<'static>;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Self::Item>) -> Result<()> {
        emit.one(history::messages(at.reader, &self.run)?)
    }
}

/// A request for a run as a trajectory in ATIF.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trajectory {
    /// The name of the run to convert.
    pub run: String,
}

impl Call for Trajectory {
    const PATH: &str = "/v1/trajectory";
    type Item = Value<'static>;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Self::Item>) -> Result<()> {
        emit.one(history::trajectory(at.reader, &self.run)?)
    }
}

/// A request for a node and the steps that led to it, each after its causes. No step is executed.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// The last step to return.
    pub node: NodeRef,
    /// The step to start from. Its own causes are left out.
    pub from: Option<NodeRef>,
    /// Whether to fill in a tool call that has no output with the output and status of its `observation` node.
    #[serde(default)]
    pub results: bool,
}

impl Call for Replay {
    const PATH: &str = "/v1/replay";
    const IS_LIST: bool = true;
    type Item = Node;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Node>) -> Result<()> {
        let from = self.from.as_ref().map(|from| at.reader.resolve(from)).transpose()?;
        let steps = at.nodes(history::replay(at.reader, at.reader.resolve(&self.node)?, from)?);
        emit.all(steps.map(|step| if self.results { history::with_result(at.reader, step?) } else { step }))
    }
}

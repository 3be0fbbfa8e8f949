//! Causes and effects.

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

/// A node and all its causes, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    /// Where to start.
    pub node: NodeRef,
    /// How many links to follow at most.
    pub depth: Option<u64>,
}

/// A node and all that depended on it, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Impact {
    /// Where to start.
    pub node: NodeRef,
    /// How many links to follow at most.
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

/// A trace or an impact as a graph.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Draw {
    /// Where to start.
    pub node: String,
    /// How many links to follow at most.
    pub depth: Option<u64>,
    /// Whether to draw its effects, and not its causes.
    #[serde(default)]
    pub impact: bool,
    /// The language, by default Mermaid.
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

/// What led to a node, in Markdown.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Explain {
    /// The node.
    pub node: String,
    /// Whether to leave nothing out.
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

/// A run as a list of chat messages.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Messages {
    /// The run.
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

/// The steps that led to a node, each after its causes. Nothing is ever run.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// The last step.
    pub node: NodeRef,
    /// The first, whose own causes are left out.
    pub from: Option<NodeRef>,
    /// Whether a tool call with no output is given that of its observation.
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

//! `trace` and `impact`, which differ only in the way that they walk.

use crate::{
    api::{Impact, Trace, WalkedNode, item::Item},
    cli::{
        failure::Outcome,
        node_text,
        output::{Json, Output},
        place::Place,
    },
    history::Drawing,
    node::NodeRef,
};

#[derive(clap::Args)]
pub struct Walk {
    /// The node whose causes (for `trace`) or effects (for `impact`) to list
    node: String,
    /// Follow at most N causal links from the starting node
    #[arg(long, value_name = "N")]
    depth: Option<u64>,
    /// The output format: a list of nodes, or a drawing of their graph
    #[arg(long, value_enum, default_value = "text", conflicts_with = "wanted")]
    format: Format,
    #[command(flatten)]
    json: Json,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One node per line, after its distance from the starting node
    Text,
    /// One JSON object per node, as with --json
    Json,
    /// A Mermaid flowchart
    Mermaid,
    /// A Graphviz graph
    Dot,
}

#[derive(PartialEq)]
pub enum Direction {
    Causes,
    Effects,
}

impl Walk {
    pub fn run(self, place: &Place, direction: Direction, out: &mut Output) -> Outcome {
        let Self { node, depth, format, json } = self;
        let node = NodeRef::from(node);
        if let Format::Mermaid | Format::Dot = format {
            let language = if format == Format::Dot { Drawing::Dot } else { Drawing::Mermaid };
            return out.lines(&match direction {
                Direction::Causes => place.history().draw_causes(node, depth, language)?,
                Direction::Effects => place.history().draw_effects(node, depth, language)?,
            });
        }
        let print = |found: WalkedNode| match json.wanted || format == Format::Json {
            true => {
                let mut line = Vec::new();
                found.write_json(&mut line)?;
                line.push(b'\n');
                out.bytes(&line)
            }
            false => out.line(format_args!("{:>3}  {}", found.depth, node_text::line(&found.node))),
        };
        match direction {
            Direction::Causes => place.print_each(&Trace { node, depth }, print),
            Direction::Effects => place.print_each(&Impact { node, depth }, print),
        }
    }
}

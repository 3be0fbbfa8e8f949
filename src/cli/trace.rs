//! `trace` and `impact`, which differ only in the way that they walk.

use stepseal::{
    Index, Log, Reader,
    history::{Drawing, Reached},
};

use crate::{
    failure::Outcome,
    node_text,
    output::{Json, Output},
    reading,
};

#[derive(clap::Args)]
pub struct Walk {
    /// The node to start from
    node: String,
    /// Follow at most N links
    #[arg(long, value_name = "N")]
    depth: Option<u64>,
    #[arg(long, value_enum, default_value = "text", conflicts_with = "wanted")]
    format: Format,
    #[command(flatten)]
    json: Json,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One node a line, after its distance from the start
    Text,
    /// The same as --json
    Json,
    /// A Mermaid flowchart
    Mermaid,
    /// A Graphviz graph
    Dot,
}

type Way = fn(&Reader, Index, Option<u64>) -> stepseal::Result<Vec<Reached>>;

impl Walk {
    pub fn run(self, log: &Log, way: Way, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let reached = way(&reader, reader.resolve(&self.node)?, self.depth)?;
        if let Format::Mermaid | Format::Dot = self.format {
            let drawing = if self.format == Format::Dot { Drawing::Dot } else { Drawing::Mermaid };
            return reader.draw(&reached, drawing).try_for_each(|lines| out.verbatim(lines?));
        }
        let mut places = reached.iter();
        reading::print_each(reader.nodes_at(reached.iter().map(|place| place.index)), |node| {
            let depth = places.find(|place| place.index == node.index).map_or(0, |place| place.depth);
            match self.json.wanted || self.format == Format::Json {
                true => out.object_with(&node.to_json(), "depth", depth),
                false => out.line(format_args!("{depth:>3}  {}", node_text::line(&node))),
            }
        })
    }
}

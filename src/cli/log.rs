use stepseal::{Index, Log, Node};

use crate::{
    failure::Outcome,
    node_text::print_line,
    output::{Json, Output},
    reading,
};

/// List the nodes of one run or of all, oldest first
#[derive(clap::Args)]
pub struct ListNodes {
    /// The run to list [default: all]
    run: Option<String>,
    /// List only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u64>,
    #[command(flatten)]
    json: Json,
}

impl ListNodes {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let start = |count: u64| self.last.map_or(0, |last| count.saturating_sub(last));
        let print = |node: Node| {
            if self.json.wanted { out.verbatim(node.to_json() + "\n") } else { print_line(&node, out) }
        };
        match &self.run {
            Some(run) => {
                let indexes = reader.run(run)?;
                let newest = &indexes[start(indexes.len() as u64) as usize..];
                reading::print_each(newest.iter().map(|&index| reader.node(index)), print)
            }
            None => reading::print_each(reader.nodes_from(Index(start(reader.size().0))), print),
        }
    }
}

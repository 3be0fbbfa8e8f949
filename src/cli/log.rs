use stepseal::{Index, Log, Node};

use crate::{
    failure::Outcome,
    node_text::print_line,
    output::{Json, Output},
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
        let reader = log.reader()?;
        let start = |count: u64| self.last.map_or(0, |last| count.saturating_sub(last));
        let print = |node: stepseal::Result<Node>| match node? {
            node if self.json.wanted => out.verbatim(node.to_json() + "\n"),
            node => print_line(&node, out),
        };
        match &self.run {
            Some(run) => {
                let indexes = reader.run(run)?;
                indexes[start(indexes.len() as u64) as usize..]
                    .iter()
                    .map(|&index| reader.node(index))
                    .try_for_each(print)
            }
            None => reader.nodes_from(Index(start(reader.size().0))).try_for_each(print),
        }
    }
}

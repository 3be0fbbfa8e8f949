use stepseal::{
    Log, Node, Reader,
    history::{Query, lanes},
    log::Link,
};

use crate::{
    failure::Outcome,
    filters::Filters,
    node_text,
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
    /// Draw the causes beside them, and take in what the run inherited or merged
    #[arg(long, conflicts_with = "wanted")]
    graph: bool,
    /// Leave out the payloads, and so need nothing from the archive
    #[arg(long, conflicts_with = "conditions")]
    headers: bool,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl ListNodes {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let query = Query { run: self.run, inherited: self.graph, last: self.last, ..self.filters.into() };
        let nodes: Box<dyn Iterator<Item = _>> = match self.headers {
            true => Box::new(reader.query_links(&query)?.map(|link| without_payloads(link?, &reader))),
            false => Box::new(reader.query(&query)?),
        };
        if !self.graph {
            return reading::print_each(nodes, |node| match self.json.wanted {
                true => out.verbatim(node.to_json() + "\n"),
                false => out.line(node_text::line(&node)),
            });
        }
        let (mut graph, mut lines) = (Vec::new(), Vec::new());
        let read = reading::print_each(nodes, |node| {
            lines.push(node_text::line(&node));
            graph.push((node.id, node.parents));
            Ok(())
        });
        lanes(&graph)
            .iter()
            .zip(lines)
            .try_for_each(|(lanes, line)| out.line(format_args!("{lanes}{line}")))
            .and(read)
    }
}

fn without_payloads(Link { index, id, header, parents }: Link, reader: &Reader) -> stepseal::Result<Node> {
    let mut parents =
        parents.into_iter().map(|parent| reader.id_at(parent)).collect::<Result<Vec<_>, _>>()?;
    parents.sort_unstable();
    Ok(Node { index, id, header, parents, payloads: Default::default(), seed: None })
}

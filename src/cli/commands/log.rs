use crate::{
    api::{self, Follow},
    cli::{
        failure::Outcome,
        filters::Filters,
        node_text,
        output::{Json, Output},
        place::Place,
    },
    history::lanes,
    node::Node,
};

const WAIT_SECONDS: u64 = 30;

/// List the nodes of one run or of all, oldest first
#[derive(clap::Args)]
pub struct ListNodes {
    /// The run to list [default: all]
    run: Option<String>,
    /// List only the newest N nodes
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u64>,
    /// Draw the causal graph beside the nodes, and include those that the run inherited or merged
    #[arg(long, conflicts_with = "wanted")]
    graph: bool,
    /// List headers without payloads, so that nothing is fetched from the archive
    #[arg(long, conflicts_with = "conditions")]
    headers: bool,
    /// Keep running, and list new nodes as they are appended
    #[arg(long, short, conflicts_with_all = ["graph", "headers"])]
    follow: bool,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl ListNodes {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { run, last, graph, headers, follow, json, filters } = self;
        let call = api::ListNodes {
            run,
            inherited: graph,
            last,
            headers,
            filter: filters.into(),
            ..Default::default()
        };
        if graph {
            return draw(place, &call, out);
        }
        let mut from = if follow { place.status()?.nodes.0 } else { 0 };
        place.print_each(&call, |node| {
            from = from.max(node.index.0 + 1);
            print(&node, json, out)
        })?;
        if !follow {
            return Ok(());
        }
        let query = call.query()?;
        loop {
            out.flush()?;
            place.print_each(&Follow { from, wait: WAIT_SECONDS, limit: None }, |node| {
                from = node.index.0 + 1;
                if query.matches(&node) { print(&node, json, out) } else { Ok(()) }
            })?;
        }
    }
}

fn print(node: &Node, json: Json, out: &mut Output) -> Outcome {
    if json.wanted { out.verbatim(node.to_json() + "\n") } else { out.line(node_text::line(node)) }
}

fn draw(place: &Place, call: &api::ListNodes, out: &mut Output) -> Outcome {
    let mut graph = Vec::new();
    let mut lines = Vec::new();
    let read = place.print_each(call, |node| {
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

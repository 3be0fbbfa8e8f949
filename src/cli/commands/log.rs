use crate::{
    api::{self, Answers, Follow, Render},
    cli::{
        failure::Outcome,
        filters::{Filters, NO_MATCH},
        node_text,
        notes::note,
        output::{Json, Output},
        place::Place,
    },
    error::{Error, LookupError},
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
        let render = |node: &Node, line: &mut Vec<u8>| {
            node_text::write_listed(node, json.wanted, line);
            Ok(())
        };
        if follow {
            return keep_listing(place, call, &render, out);
        }
        if place.print_rendered(&call, &render, out)? == 0 {
            note(nothing_listed(&call));
        }
        Ok(())
    }
}

fn nothing_listed(call: &api::ListNodes) -> &'static str {
    if call.filter.is_empty() { "There are no nodes to list." } else { NO_MATCH }
}

fn keep_listing(place: &Place, call: api::ListNodes, render: Render<'_, Node>, out: &mut Output) -> Outcome {
    let query = call.query()?;
    let mut from = place.status()?.nodes.0;
    let probe = api::ListNodes { run: call.run.clone(), last: Some(0), headers: true, ..Default::default() };
    match place.all(&probe) {
        Err(Error::Lookup(LookupError::NoRun(_))) => note("The run has no node yet. Waiting for its first."),
        _ => _ = place.print_rendered(&api::ListNodes { to: Some(from), ..call }, render, out)?,
    }
    loop {
        out.flush()?;
        place.print_each(&Follow { from, wait: WAIT_SECONDS, limit: None }, |node| {
            from = node.index.0 + 1;
            let mut line = Vec::new();
            if query.matches(&node) {
                render(&node, &mut line)?;
            }
            out.bytes(&line)
        })?;
    }
}

fn draw(place: &Place, call: &api::ListNodes, out: &mut Output) -> Outcome {
    let mut graph = Vec::new();
    let mut lines = Vec::new();
    let read = place.print_each(call, |node| {
        lines.push(node_text::line(&node));
        graph.push((node.id, node.parents));
        Ok(())
    });
    if read.is_ok() && lines.is_empty() {
        note(nothing_listed(call));
    }
    lanes(&graph)
        .iter()
        .zip(lines)
        .try_for_each(|(lanes, line)| out.line(format_args!("{lanes}{line}")))
        .and(read)
}

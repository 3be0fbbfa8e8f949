use crate::{
    api::ListNodes,
    cli::{
        failure::Outcome,
        filters::Filters,
        node_text,
        notes::note,
        output::{Json, Output, with_field},
        place::Place,
    },
    erasure::NOT_SEARCHED,
    history::Needle,
    node::{Node, Value, printable},
};

/// List the nodes whose payloads contain a given text, oldest first
#[derive(clap::Args)]
pub struct Search {
    /// The literal text to search for; it also matches when escaped, or split across a stream's deltas
    text: String,
    /// Make the search case-sensitive
    #[arg(short = 's', long)]
    match_case: bool,
    /// Search only this run's nodes
    #[arg(long)]
    run: Option<String>,
    /// Search only the current versions of pages
    #[arg(long, conflicts_with = "run")]
    pages: bool,
    /// List only the newest N matches
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u64>,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl Search {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { text, match_case, run, pages, last, json, filters } = self;
        let needle = Needle::new(&text, match_case)?;
        let call = ListNodes {
            run,
            pages,
            last,
            text: Some(text),
            match_case,
            filter: filters.into(),
            ..Default::default()
        };
        let render = |node: &Node, out: &mut Vec<u8>| {
            let Some(hit) = needle.find_in(node) else { return Ok(()) };
            let line = match json.wanted {
                true => with_field(&node.to_json(), "found", Value::encode(&hit)?),
                false => format!("{}  {}: {}", node_text::heading(node), hit.path, hit.excerpt),
            };
            out.extend_from_slice(printable(&line).as_bytes());
            out.push(b'\n');
            Ok(())
        };
        if place.print_rendered(&call, &render, out)? == 0 {
            note(format_args!("Nothing was found. Not looked into: {}.", NOT_SEARCHED.join("; ")));
        }
        Ok(())
    }
}

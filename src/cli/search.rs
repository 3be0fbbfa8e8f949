use stepseal::{
    Log, Value,
    history::{Needle, Query},
};

use crate::{
    failure::Outcome,
    filters::Filters,
    node_text,
    output::{Json, Output, note},
    reading,
};

/// List the nodes that have some text in a payload, oldest first
#[derive(clap::Args)]
pub struct Search {
    /// The text, taken literally
    text: String,
    /// Tell capitals from small letters
    #[arg(short = 's', long)]
    match_case: bool,
    /// Look only in this run
    #[arg(long)]
    run: Option<String>,
    /// List only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u64>,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: Filters,
}

impl Search {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let (needle, reader) = (Needle::new(&self.text, self.match_case)?, reading::open(log)?);
        let query =
            Query { run: self.run, last: self.last, text: Some(needle.clone()), ..self.filters.into() };
        let mut has_found = false;
        reading::print_each(reader.query(&query)?, |node| {
            has_found = true;
            needle.find_in(&node).map_or(Ok(()), |hit| match self.json.wanted {
                true => out.object_with(&node.to_json(), "found", Value::encode(&hit)?),
                false => {
                    out.line(format_args!("{}  {}: {}", node_text::heading(&node), hit.path, hit.excerpt))
                }
            })
        })?;
        if !has_found {
            note("Nothing was found.");
        }
        Ok(())
    }
}

use stepseal::{Log, history::Tag};

use crate::{
    failure::{Failure, Outcome},
    output::{Json, Output, counted},
    reading,
    writing::{self, WritingOptions},
};

/// Give a node a name, or move that name to it
#[derive(clap::Args)]
pub struct PlaceTag {
    /// The tag
    name: String,
    /// The node to put it on
    node: String,
    #[command(flatten)]
    options: WritingOptions,
}

impl PlaceTag {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        writing::one_node(log, &self.options, out, |writer, reader, _| {
            Ok(Some(writer.tag(&self.name, reader.id_at(reader.resolve(&self.node)?)?)?))
        })
    }
}

/// List the tags, or every node that one has been on
#[derive(clap::Args)]
pub struct ListTags {
    /// The tag whose past to list, oldest first
    name: Option<String>,
    #[command(flatten)]
    json: Json,
}

impl ListTags {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        let tags = self.name.as_ref().map_or_else(|| reader.tags(), |name| reader.tag_history(name))?;
        if let (Some(name), true) = (&self.name, tags.is_empty()) {
            return Err(Failure::usage(format!("there is no tag {name:?}; `stepseal tags` lists them")));
        }
        tags.iter().try_for_each(|tag @ Tag { name, index, id, time, moves, .. }| {
            if self.json.wanted {
                return out.json(tag);
            }
            let time = time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
            let moved =
                (*moves > 0 && self.name.is_none()).then(|| format!("  (after {})", counted(*moves, "move")));
            out.line(format_args!("{id:.12}  @{index:<4} {time}{name}{}", moved.unwrap_or_default()))
        })
    }
}

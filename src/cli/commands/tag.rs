use crate::{
    cli::{
        failure::Outcome,
        output::{Json, Output},
        place::Place,
        writing::WritingOptions,
    },
    history::Tag,
    node::counted,
};

/// Put a tag on a node, or move an existing tag to it
#[derive(clap::Args)]
pub struct PlaceTag {
    /// The name of the tag to create or move
    name: String,
    /// The node to put the tag on
    node: String,
    #[command(flatten)]
    options: WritingOptions,
}

impl PlaceTag {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.options.one_node(place, place.history().tag(&self.name, self.node)?, out)
    }
}

/// List all tags, or every node that one tag has been on
#[derive(clap::Args)]
pub struct ListTags {
    /// The tag whose placements to list, oldest first [default: list all tags]
    name: Option<String>,
    #[command(flatten)]
    json: Json,
}

impl ListTags {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        out.list("tags", &place.history().tags(self.name.as_deref())?, |tag, out| {
            if self.json.wanted {
                return out.json(&tag);
            }
            let Tag { name, index, id, time, moves, .. } = tag;
            let time = time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
            let moved =
                (*moves > 0 && self.name.is_none()).then(|| format!("  (after {})", counted(*moves, "move")));
            out.line(format_args!("{id:.12}  @{index:<4} {time}{name}{}", moved.unwrap_or_default()))
        })
    }
}

use crate::cli::{
    failure::Outcome,
    node_text::print_whole,
    output::{Json, Output},
    place::Place,
};

/// Print one node with its payloads
#[derive(clap::Args)]
pub struct Show {
    /// The node to print: an id or a unique prefix of one, @INDEX, a key, a run (its head) or a tag
    node: String,
    #[command(flatten)]
    json: Json,
}

impl Show {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let node = place.node(self.node)?;
        if self.json.wanted {
            return out.verbatim(node.to_json() + "\n");
        }
        print_whole(&node, out)?;
        let marks = match place.history().marks(node.id) {
            // Damage later in the log may hide the tags and notes, but should not hide the node.
            Err(error) if error.is_damage() => return Ok(()),
            marks => marks?,
        };
        marks.tags.iter().try_for_each(|tag| out.field("tag", tag))?;
        marks.notes.iter().try_for_each(|note| out.field("note", note))
    }
}

use crate::cli::{failure::Outcome, output::Output, place::Place, writing::WritingOptions};

/// Add a remark to a node
#[derive(clap::Args)]
pub struct Annotate {
    /// The node to annotate
    node: String,
    /// The text of the annotation
    text: String,
    /// The annotation's author, stored in the permanent header
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Annotate {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.options.one_node(
            place,
            place.history().annotate(self.node, &self.text, self.by.as_deref())?,
            out,
        )
    }
}

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::Outcome,
        notes::note,
        operands::Keys,
        output::{Output, with_node_progress},
        place::Place,
        writing::{self, WritingOptions},
    },
    exchange::{self, AdoptOptions},
    node::counted,
};

/// Copy the nodes that another log has and this one lacks, keeping their ids, and list their runs
#[derive(clap::Args)]
pub struct Adopt {
    /// The folder or URL of the log to adopt from; a server requires an audit token
    source: String,
    /// Adopt only this run, with the nodes that it inherited or merged
    run: Option<String>,
    /// Prefix adopted runs and keys, as NAME:RUN and NAME:KEY [default: the earlier name, or the source's origin]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// Adopt an encrypted log's nodes even though this log would store them in clear text
    #[arg(long)]
    allow_unencrypted: bool,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    options: WritingOptions,
}

impl Adopt {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let open = place.open_log()?;
        let keys = &self.keys.required("a source")?;
        let peer = place.peer(&self.source)?;
        let peer = if self.allow_unencrypted { peer.allow_unencrypted() } else { peer };
        let run = self.run.as_deref();
        let name = self.name.as_deref();
        let writer = open.writer()?;
        let adopted = with_node_progress(|progress| {
            exchange::adopt(&writer, &peer, &AdoptOptions { keys, run, name, progress })
        });
        let adopted = adopted.map_err(|error| self.evidence.failure(error))?;
        note(format_args!("Adopted {} from {}.", counted(adopted.added, "node"), adopted.source));
        writing::warn_of_unmasked(adopted.unmasked_copies);
        writing::seal(place)?;
        let printed = match self.options.json.wanted {
            true => out.json(&adopted),
            false => adopted.runs.iter().try_for_each(|run| out.line(run)),
        };
        self.options.finish(place, printed, out)
    }
}

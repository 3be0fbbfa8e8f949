use std::path::{Path, PathBuf};

use stepseal::{
    Field,
    api::{Answers, ProveNode, ProveSince},
};

use crate::{
    failure::Outcome,
    operands,
    output::{Output, note},
    place::Place,
};

/// Print a proof that a node is in the log, or that the log only grew
#[derive(clap::Args)]
pub struct Prove {
    /// An id or a unique start of one, @INDEX, a key, or a run (its head)
    #[arg(required_unless_present = "since")]
    node: Option<String>,
    /// Put these payloads in the proof, which otherwise holds none: input, output, meta
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', conflicts_with = "since")]
    reveal: Vec<Field>,
    /// Prove that the log extends the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT", conflicts_with = "node")]
    since: Option<PathBuf>,
    /// Prove against this epoch's number or checkpoint file [default: the latest, sealing if need be]
    #[arg(long, value_name = "EPOCH|CHECKPOINT")]
    at: Option<String>,
}

impl Prove {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let read = |file: &Path| operands::checkpoint(file).map(|checkpoint| checkpoint.to_string());
        let at = self
            .at
            .map(|at| if at.parse::<u64>().is_ok() { Ok(at) } else { read(at.as_ref()) })
            .transpose()?;
        if let Some(old) = &self.since {
            return out.lines(&place.one(&ProveSince { since: read(old)?, at })?);
        }
        let withholds = !Field::ALL.iter().all(|field| self.reveal.contains(field));
        let proof = place.one(&ProveNode { node: self.node.unwrap_or_default(), reveal: self.reveal, at })?;
        if withholds && place.is_reproducible()? {
            note(
                "This log is reproducible, so a withheld payload can be guessed from its hash in the proof.",
            );
        }
        out.lines(&proof)
    }
}

use std::path::{Path, PathBuf};

use stepseal::{Field, Log, Reader, TreeSize, verify::Checkpoint};

use crate::{
    failure::Outcome,
    operands,
    output::{Output, note},
    reading,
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
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let reader = reading::open(log)?;
        if let Some(old) = &self.since {
            let old = operands::checkpoint(old)?;
            return out.verbatim(reader.prove_since(&old, &self.target(log, &reader, reader.size())?)?);
        }
        let index = reader.resolve(self.node.as_deref().unwrap_or_default())?;
        let proof = reader.prove(index, &self.reveal, &self.target(log, &reader, TreeSize(index.0 + 1))?)?;
        if reader.is_reproducible() && !Field::ALL.iter().all(|field| self.reveal.contains(field)) {
            note(
                "This log is reproducible, so a withheld payload can be guessed from its hash in the proof.",
            );
        }
        out.verbatim(proof)
    }

    fn target(&self, log: &Log, reader: &Reader, covering: TreeSize) -> Outcome<Checkpoint> {
        match self.at.as_deref().map(|at| (at, at.parse())) {
            Some((_, Ok(number))) => Ok(reader.epoch(number)?.checkpoint),
            Some((file, Err(_))) => operands::checkpoint(Path::new(file)),
            None => Ok(log.checkpoint_covering(reader, covering)?),
        }
    }
}

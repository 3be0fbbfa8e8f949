use std::path::PathBuf;

use super::snapshot;
use crate::{
    cli::{failure::Outcome, notes::note, operands, output::Output, output_file::OutputFile, place::Place},
    node::Field,
    service::ProofTarget,
    verify::{Evidence, Sort},
};

/// Print a proof that a node is in the log, that the log only grew, or of the state of a run, tag or page
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Prove {
    /// The node to prove: an id or a unique prefix of one, @INDEX, a key, a run (its head) or a tag
    #[arg(group = "what")]
    node: Option<String>,
    /// Put these payloads in the proof, which otherwise holds none: input, output, meta
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', conflicts_with_all = ["since", "run"])]
    reveal: Vec<Field>,
    /// Prove that the log extends the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT", group = "what")]
    since: Option<PathBuf>,
    /// Prove this page's version at a snapshot, or that there was none; its text is the `output` payload
    #[arg(long, value_name = "PATH", group = "what")]
    page: Option<String>,
    /// Prove this run's size and root at a snapshot, or that there was none
    #[arg(long, value_name = "NAME", group = "what")]
    run: Option<String>,
    /// Prove this tag's node at a snapshot, or that there was none
    #[arg(long, value_name = "NAME", group = "what")]
    tag: Option<String>,
    /// Prove at this epoch or checkpoint file; for a page, run or tag, this snapshot [default: latest, made if need be]
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,
    #[command(flatten)]
    output: OutputFile,
}

impl Prove {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.output.check(Evidence::is_start_of_proof, "proof")?;
        let subjects = [(Sort::Page, self.page), (Sort::Run, self.run), (Sort::Tag, self.tag)];
        if let Some((sort, name)) = subjects.into_iter().find_map(|(sort, name)| Some((sort, name?))) {
            let at = snapshot::choose(place, sort, &name, self.at)?;
            self.output
                .write_lines(out, &place.proofs().state(sort, &name, Some(&at), &self.reveal)?.to_string())?;
            return warn_if_guessable(place);
        }
        let target = |at: String| match at.parse() {
            Ok(number) => Ok(ProofTarget::Epoch(number)),
            Err(_) => {
                operands::checkpoint(at.as_ref()).map(|checkpoint| ProofTarget::Checkpoint(checkpoint.into()))
            }
        };
        let at = self.at.map(target).transpose()?;
        if let Some(old) = &self.since {
            return self.output.write_lines(
                out,
                &place.proofs().consistency(&operands::checkpoint(old)?, at.as_ref())?.to_string(),
            );
        }
        let withholds = !Field::ALL.iter().all(|field| self.reveal.contains(field));
        let proof = place.proofs().inclusion(self.node.unwrap_or_default(), &self.reveal, at.as_ref())?;
        if withholds {
            warn_if_guessable(place)?;
        }
        self.output.write_lines(out, &proof.to_string())
    }
}

pub fn warn_if_guessable(place: &Place) -> Outcome {
    if place.is_reproducible()? {
        note("This log is reproducible, so a withheld payload can be guessed from its hash in the proof.");
    }
    Ok(())
}

use std::path::PathBuf;

use crate::{
    cli::{
        failure::{Failure, Outcome},
        notes::note,
        operands::{self, Keys},
        output::Output,
        place::Place,
        writing::WritingOptions,
    },
    history::CiteOptions,
    verify::Evidence,
};

/// Record another log's step by its proof, as a node that this log's steps can have as a parent
#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("The other log's verifier key, or a file of them")))]
pub struct Cite {
    /// The file that `stepseal prove NODE` wrote in the other log, or - for standard input
    proof: PathBuf,
    #[command(flatten)]
    keys: Keys,
    /// Add the citation to this run, whose next step then follows from it [default: the run `citations`]
    #[arg(long)]
    run: Option<String>,
    /// Give the citation this key, by which steps can name it as a parent
    #[arg(long = "as", value_name = "KEY")]
    name: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Cite {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let keys = self.keys.required("a proof")?;
        let about_proof = |failure: Failure| failure.about(self.proof.display());
        let Evidence::Inclusion(proof) = operands::evidence(&self.proof)? else {
            return Err(about_proof(Failure::usage(
                "only the proof of one step can be cited, as `stepseal prove NODE` writes",
            )));
        };
        proof.verify(&keys).map_err(|error| about_proof(error.into()))?;
        self.options.prepare(place, false)?;
        let options = CiteOptions { run: self.run.as_deref(), key: self.name.as_deref() };
        let receipt = place.history().cite(&proof, &keys, &options)?;
        if receipt.masked {
            note(
                "A masking rule changed the payloads that the proof reveals, so the citation proves only the step's header.",
            );
        }
        self.options.one_node(place, receipt, out)
    }
}

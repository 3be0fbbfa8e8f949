//! Keeping the proof that a log has forked.

use std::{fs, path::PathBuf};

use super::failure::Failure;
use crate::{
    error::{ConsistencyError, Error, Fault},
    verify::ForkProof,
};

#[derive(clap::Args)]
pub struct EvidenceFile {
    /// The file to write the proof to if the log has forked [default: fork-HASH.proof]
    #[arg(long, short = 'o', value_name = "FILE")]
    evidence: Option<PathBuf>,
}

impl EvidenceFile {
    /// Writes a fork proof, and returns its path. The default file name comes from the proof's hash, and is also used
    /// if the named file holds something else. If writing fails, the error message includes the proof.
    pub fn write(&self, proof: &ForkProof) -> Result<PathBuf, String> {
        let text = proof.to_string();
        let by_contents = || format!("fork-{:.12}.proof", blake3::hash(text.as_bytes()).to_hex()).into();
        let is_free = |path: &PathBuf| {
            !path.is_file() || fs::read(path).is_ok_and(|old| old.is_empty() || old == text.as_bytes())
        };
        let path = self.evidence.clone().filter(is_free).unwrap_or_else(by_contents);
        match fs::write(&path, &text) {
            Ok(()) => Ok(path),
            Err(error) => {
                Err(format!("cannot write {} ({error}), so here is the evidence:\n{text}", path.display()))
            }
        }
    }

    pub fn announcement(written: Result<PathBuf, String>) -> String {
        written.map_or_else(
            |message| message,
            |path| {
                format!("The evidence is in {0}; `stepseal verify {0} --key VKEY` checks it.", path.display())
            },
        )
    }

    /// Converts an error to a failure, after writing the fork proof that the error carries, if any.
    pub fn failure(&self, error: Error) -> Failure {
        let Error::Consistency(ConsistencyError::Forked(proof)) = &error else { return error.into() };
        let message = format!("{error}\n{}", Self::announcement(self.write(proof)));
        Failure::Error { message, fault: Fault::Check }
    }
}

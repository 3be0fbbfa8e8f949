//! Arguments that name a key, a checkpoint, a policy or root certificates.

use std::path::{Path, PathBuf};

use super::failure::{Failure, Outcome};
use crate::{
    ingest::{Checkable, Input},
    report::{self, EvidenceFile},
    verify::{Checkpoint, Evidence, Policy, VerifierKey, VerifyOptions, WitnessKey, error::VerifyError},
};

/// The `--key` option, which gives the verifier keys that the user trusts.
#[derive(clap::Args)]
pub struct Keys {
    /// A verifier key that you trust, or a file of them; repeat it for a log whose key was rotated
    #[arg(long, value_name = "VKEY")]
    key: Vec<String>,
}

impl Keys {
    pub fn read(&self) -> Outcome<Vec<VerifierKey>> {
        Ok(self
            .key
            .iter()
            .map(|argument| typed_or_read(argument, "--key", VerifierKey::parse_all))
            .collect::<Outcome<Vec<_>>>()?
            .concat())
    }

    pub fn required(&self, what: &str) -> Outcome<Vec<VerifierKey>> {
        if self.key.is_empty() {
            return Err(Failure::usage(format!(
                "{what} is checked against a key that you trust; give it with `--key VKEY`"
            )));
        }
        self.read()
    }
}

pub fn witness_key(argument: &str) -> Outcome<WitnessKey> {
    typed_or_read(argument, "VKEY", str::parse)
}

/// Parses an argument as a key or, failing that, reads the file that it names. Parsing comes first, so that no file can
/// stand in for a key that was typed.
fn typed_or_read<T>(argument: &str, name: &str, parse: fn(&str) -> Result<T, VerifyError>) -> Outcome<T> {
    match parse(argument) {
        Ok(keys) => Ok(keys),
        Err(error) if argument.contains('+') && !Path::new(argument).exists() => {
            Err(Failure::from(error).about(name))
        }
        Err(_) => read(Path::new(argument), parse),
    }
}

/// Reads the checkpoint in a file, which may also be a proof, a bundle or a cold file.
pub fn checkpoint(file: &Path) -> Outcome<Checkpoint> {
    Ok(evidence(file)?.checkpoint().without_times())
}

/// Reads a proof or a checkpoint. Of a bundle or a cold file, it reads only the checkpoint.
pub fn evidence(file: &Path) -> Outcome<Evidence> {
    match Input::open(file)?.read_checkable()? {
        Checkable::Evidence(Ok(EvidenceFile::Text(evidence))) => Ok(*evidence),
        Checkable::Evidence(Ok(bundle)) => Ok(Evidence::Checkpoint(bundle.checkpoint().clone())),
        Checkable::Evidence(Err(error)) => Err(Failure::from(error).about(file.display())),
        Checkable::Cold(cold) => Ok(Evidence::Checkpoint(cold.checkpoint().clone())),
    }
}

/// The options that say whose cosignatures and timestamps the user trusts and demands.
#[derive(clap::Args)]
pub struct Outsiders {
    /// Also demand the quorum of witnesses in this tlog-policy file, and trust the logs that it names
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Also demand a timestamp from an authority under these root certificates, in PEM or DER; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub tsa_root: Vec<PathBuf>,
}

impl Outsiders {
    /// Returns the options for a check that trusts `keys` and these outsiders.
    pub fn options(&self, keys: &Keys) -> Outcome<VerifyOptions> {
        let policy = self.policy.as_deref().map(policy).transpose()?;
        let mut options = VerifyOptions { keys: keys.read()?, policy, ..VerifyOptions::default() };
        for file in &self.tsa_root {
            let roots = Input::open(file)?.read_whole(report::MAX_ROOTS_BYTES, "a file of certificates")?;
            report::add_roots(&mut options.tsa_roots, &roots)
                .map_err(|error| Failure::from(error).about(file.display()))?;
        }
        Ok(options)
    }
}

pub fn policy(file: &Path) -> Outcome<Policy> {
    read(file, str::parse)
}

fn read<T>(file: &Path, parse: fn(&str) -> Result<T, VerifyError>) -> Outcome<T> {
    parse(&Input::open(file)?.read_evidence()?).map_err(|error| Failure::from(error).about(file.display()))
}

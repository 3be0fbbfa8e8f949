//! Arguments that name a key or a checkpoint.

use std::path::Path;

use stepseal::{
    import::Input,
    verify::{Checkpoint, Evidence, VerifierKey, VerifyError},
};

use crate::failure::{Failure, Outcome};

/// The keys that the user trusts.
#[derive(clap::Args)]
pub struct Keys {
    /// A verifier key that you trust, or a file of them; repeat it for a log whose key was rotated
    #[arg(long, value_name = "VKEY")]
    key: Vec<String>,
}

impl Keys {
    pub fn read(&self) -> Outcome<Vec<VerifierKey>> {
        Ok(self.key.iter().map(|argument| verifier_keys(argument)).collect::<Outcome<Vec<_>>>()?.concat())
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

/// The argument is tried as keys first, so no file can stand in for one.
fn verifier_keys(argument: &str) -> Outcome<Vec<VerifierKey>> {
    match VerifierKey::parse_all(argument) {
        Ok(keys) => Ok(keys),
        Err(error) if argument.contains('+') && !Path::new(argument).exists() => {
            Err(Failure::from(error).about("--key"))
        }
        Err(_) => read(Path::new(argument), VerifierKey::parse_all),
    }
}

/// A checkpoint, or the one in a proof that was kept.
pub fn checkpoint(file: &Path) -> Outcome<Checkpoint> {
    Ok(read(file, str::parse::<Evidence>)?.checkpoint().clone())
}

fn read<T>(file: &Path, parse: fn(&str) -> Result<T, VerifyError>) -> Outcome<T> {
    parse(&Input::open(file)?.read_evidence()?).map_err(|error| Failure::from(error).about(file.display()))
}

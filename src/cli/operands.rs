//! Arguments that name a key or a checkpoint.

use std::path::Path;

use stepseal::{
    import::Input,
    verify::{Checkpoint, Evidence, VerifierKey, VerifyError},
};

use crate::failure::{Failure, Outcome};

/// A verifier key, or a file that holds one. The key is tried first, so no file can stand in for it.
pub fn verifier_key(argument: &str) -> Outcome<VerifierKey> {
    match argument.parse() {
        Ok(key) => Ok(key),
        Err(error) if argument.contains('+') && !Path::new(argument).exists() => {
            Err(Failure::from(error).about("--key"))
        }
        Err(_) => read(Path::new(argument)),
    }
}

/// A checkpoint, or the one in a proof that was kept.
pub fn checkpoint(file: &Path) -> Outcome<Checkpoint> {
    Ok(read::<Evidence>(file)?.checkpoint().clone())
}

pub fn read<T: std::str::FromStr<Err = VerifyError>>(file: &Path) -> Outcome<T> {
    Input::open(file)?.read_evidence()?.parse().map_err(|error| Failure::from(error).about(file.display()))
}

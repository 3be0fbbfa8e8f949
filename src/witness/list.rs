//! Which witnesses a log has.

use crate::{
    error::{LookupError, Result, SettingError},
    log::{Location, Witness},
};

/// A checkpoint has room for about twice as many signatures, and `log.json` too.
const MAX_WITNESSES: usize = 32;

/// Those whose cosignatures it collects.
pub fn configured(log: &Location) -> Result<Vec<Witness>> {
    Ok(log.folder()?.config.witnesses.clone())
}

/// Has the log collect a witness's cosignatures. One with the same key is replaced.
pub fn add(log: &Location, witness: Witness) -> Result<()> {
    let folder = log.folder()?;
    if folder.config.witnesses.len() >= MAX_WITNESSES || witness.url.len() > 512 {
        return Err(SettingError::TooManyWitnesses(MAX_WITNESSES).into());
    }
    folder.change_config(|config| {
        config.witnesses.retain(|known| known.key.bytes() != witness.key.bytes());
        config.witnesses.push(witness);
    })
}

/// Stops asking the witness with this name, URL or key.
pub fn remove(log: &Location, which: &str) -> Result<()> {
    let is_meant = |known: &Witness| [known.key.name(), &known.url, &known.key.to_string()].contains(&which);
    let folder = log.folder()?;
    if !folder.config.witnesses.iter().any(is_meant) {
        return Err(LookupError::NoWitness(which.into()).into());
    }
    folder.change_config(|config| config.witnesses.retain(|known| !is_meant(known)))
}

//! Which witnesses a log has.

use crate::{
    error::{LookupError, Result, SettingError},
    log::{Location, Witness},
};

/// The most witnesses that a log may have. A checkpoint and `log.json` each have room for about twice as many.
const MAX_WITNESSES: usize = 32;
/// The most of those that may have ML-DSA keys, whose keys and signatures are about forty times as large.
const MAX_ML_DSA_WITNESSES: usize = 8;

/// Returns the witnesses whose cosignatures the log collects. It fails if the log's settings cannot be read.
pub fn configured(log: &Location) -> Result<Vec<Witness>> {
    Ok(log.folder()?.config.witnesses.clone())
}

/// Adds a witness whose cosignatures the log will collect. A witness with the same key is replaced.
///
/// It fails if the log has 32 other witnesses or 8 with ML-DSA keys, if the URL is over 512 bytes, or if the settings cannot be written.
pub fn add(log: &Location, witness: Witness) -> Result<()> {
    let folder = log.folder()?;
    let others = folder.config.witnesses.iter().filter(|known| known.key.bytes() != witness.key.bytes());
    let large = others.clone().chain([&witness]).filter(|one| one.key.is_ml_dsa()).count();
    if others.count() >= MAX_WITNESSES || large > MAX_ML_DSA_WITNESSES || witness.url.len() > 512 {
        return Err(SettingError::TooManyWitnesses(MAX_WITNESSES).into());
    }
    log.change_settings(|config| {
        config.witnesses.retain(|known| known.key.bytes() != witness.key.bytes());
        config.witnesses.push(witness);
    })
}

/// Removes the witness with this name, URL or key from the log's settings.
///
/// It fails if no witness matches, or if the settings cannot be written.
pub fn remove(log: &Location, which: &str) -> Result<()> {
    let is_meant = |known: &Witness| [known.key.name(), &known.url, &known.key.to_string()].contains(&which);
    let folder = log.folder()?;
    if !folder.config.witnesses.iter().any(is_meant) {
        return Err(LookupError::NoWitness(which.into()).into());
    }
    log.change_settings(|config| config.witnesses.retain(|known| !is_meant(known)))
}

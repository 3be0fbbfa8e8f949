//! Carrying a signing key to another machine, along with its memory of what it has signed.

use super::{Error, Log, Result, key_folder::KeyFolder, signer::SecretKey};
use crate::{
    disk::Files,
    segment::LogId,
    verify::{Checkpoint, VerifierKey},
};

const LOG_LINE: &str = "log ";

impl Log {
    /// The signing key, the log's id and the last checkpoint that the key signed, as secret text.
    ///
    /// Two machines that write with one key fork the log. Stop writing here first.
    pub fn export_key(&self) -> Result<String> {
        let (keys, public) = (self.key_folder()?, self.key()?);
        let key = keys.secret(&public)?.ok_or_else(|| Error::KeyMissing(keys.key_path(&public)))?;
        let last = keys.parse_last(&keys.last_text()?.unwrap_or_default(), &public)?;
        last.verify(&public).map_err(|_| Error::LastCheckpointMissing(keys.last_path()))?;
        Ok(format!("{}\n{LOG_LINE}{}\n{last}", key.encode(), self.folder()?.config.id))
    }

    /// Puts an exported key in the key folder, whether or not its log is here yet. Returns its public half.
    ///
    /// If the folder remembers a later checkpoint, that one stays.
    pub fn import_key(&self, exported: &str) -> Result<VerifierKey> {
        let (key, log, last) = parse(exported).map_err(Error::BadKeyExport)?;
        let keys = KeyFolder::new(&Files(self.env.disk.clone()), self.outside_key_dir()?, log);
        keys.add(&key)?;
        let _lock = keys.lock()?;
        let known = keys.last_text()?.and_then(|text| keys.parse_last(&text, &key.public).ok());
        if known.is_none_or(|known| known.size() < last.size()) {
            keys.remember(&last)?;
        }
        Ok(key.public)
    }
}

fn parse(exported: &str) -> Result<(SecretKey, LogId, Checkpoint), &'static str> {
    let mut parts = exported.trim_start_matches('\u{feff}').trim_start().splitn(3, '\n');
    let key = parts.next().and_then(SecretKey::decode).ok_or("its first line is not a signing key")?;
    let id = parts.next().and_then(|line| hex::FromHex::from_hex(line.trim().strip_prefix(LOG_LINE)?).ok());
    let log = LogId(id.ok_or("its second line does not name a log")?);
    let last = parts.next().and_then(|text| text.parse::<Checkpoint>().ok()?.verify(&key.public).ok());
    Ok((key, log, (*last.ok_or("it does not end in a checkpoint that the key signed")?).clone()))
}

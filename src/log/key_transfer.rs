//! Carrying a signing key to another machine, along with its memory of what it has signed.

use super::{
    Error, Log, Result,
    create::check_key_dir,
    signer::{MAX_FILE_BYTES, SecretKey, Signer},
};
use crate::{
    disk::{Access, Files, absent_as_none},
    segment::LogId,
    verify::{Checkpoint, VerifierKey},
};

const LOG_LINE: &str = "log ";

impl Log {
    /// The signing key, the log's id and the last checkpoint that the key signed, as secret text.
    ///
    /// Two machines that write with one key fork the log. Stop writing here first.
    pub fn export_key(&self) -> Result<String> {
        let folder = self.folder()?;
        let signer = Signer::load(&folder, self.key_dir()?)?;
        Ok(format!("{}\n{LOG_LINE}{}\n{}", signer.key.encode(), folder.config.id, *signer.last()?))
    }

    /// Puts an exported key in the key folder, whether or not its log is here yet. Returns its public half.
    ///
    /// If the folder remembers a later checkpoint, that one stays.
    pub fn import_key(&self, exported: &str) -> Result<VerifierKey> {
        let (key, log, last) = parse(exported).map_err(Error::BadKeyExport)?;
        let (files, key_dir) = (Files(self.env.disk.clone()), self.key_dir()?);
        check_key_dir(self.dir(), key_dir)?;
        let (key_path, last_path) = (Signer::key_path(key_dir, log), Signer::last_path(key_dir, log));
        let read =
            |path| Result::<_>::Ok(absent_as_none(files.read(path, MAX_FILE_BYTES))?.map(String::from_utf8));
        match read(&key_path)?.map(|text| SecretKey::decode(&text.ok()?)) {
            Some(Some(present)) if present.public == key.public => {}
            Some(Some(_)) => return Err(Error::OtherKey(key_path)),
            Some(None) | None => {
                files.create_dirs(key_dir)?;
                files.replace(&key_path, (key.encode() + "\n").as_bytes())?;
            }
        }

        let _lock = files.open(&key_path, Access::Read)?.lock()?;
        let known = read(&last_path)?
            .and_then(|text| text.ok()?.parse::<Checkpoint>().ok()?.verify(&key.public).ok());
        if known.is_none_or(|known| known.size() < last.size()) {
            files.replace(&last_path, last.to_string().as_bytes())?;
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

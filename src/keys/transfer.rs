//! Exporting and importing a signing key, along with the last checkpoint that it signed.

use crate::{
    disk::Files,
    error::{Error, KeyError, Result},
    log::{
        Location,
        folder::Folder,
        identity::PrimaryRecord,
        key_folder::{KeyFolder, SECRET_PREFIX, decode_secret, encode_secret},
        role::Standing,
        secret_key::SecretKey,
    },
    node::Value,
    segment::{SecretCheck, log_id::LogId},
    verify::{Checkpoint, VerifierKey},
};

const LOG_LINE: &str = "log ";
const PRIMARY_LINE: &str = "primary ";

/// Returns a secret text for [`import`] on another machine. It holds the signing key, the log's id, the log's secret if
/// it is encrypted, the record of which folder is the primary, and the last checkpoint that the key signed.
///
/// Two machines that write with one key fork the log, so stop writing on this machine first.
///
/// It fails if the key folder lacks the signing key, an intact last checkpoint, or an encrypted log's secret.
pub fn export(log: &Location) -> Result<String> {
    let keys = log.key_folder()?;
    let public = log.key()?;
    let key = keys.secret(&public)?.ok_or_else(|| KeyError::Missing(keys.key_path(&public)))?;
    let last = keys.parse_last(&keys.last_text()?.unwrap_or_default(), &public)?;
    last.verify(&public).map_err(|_| Error::Key(KeyError::LastCheckpointMissing(keys.last_path())))?;
    export_of(&*log.folder()?, &key, &last)
}

/// Returns the exported form of a log's `key`, which has signed `last`.
pub(super) fn export_of(folder: &Folder, key: &SecretKey, last: &Checkpoint) -> Result<String> {
    let keys = folder.keys()?;
    folder.check_unlocked()?;
    let secret =
        folder.secrecy.cipher.as_ref().map(|cipher| encode_secret(&cipher.secret)).unwrap_or_default();
    let mut record = keys.primary()?;
    if matches!(folder.standing(&folder.config)?, Standing::Recorded | Standing::Presumed) {
        record = Some(folder.record_as_primary(record.as_ref(), folder.config.term_number())?);
    }
    let primary = match record {
        Some(record) => format!("{PRIMARY_LINE}{}\n", Value::encode(&record)?),
        None => String::new(),
    };
    Ok(format!("{}\n{LOG_LINE}{}\n{secret}{primary}{last}", key.encode(), folder.config.id))
}

/// Stores a key from [`export`] in the key folder, whether or not its log is here yet. Returns the verifier key.
///
/// If the key folder has a later checkpoint, that checkpoint stays. Its record of the primary stays too, unless the
/// export is of a later promotion.
///
/// It fails if the text is not an exported key, if the key folder has a different secret for the log, or if the key
/// folder is inside the log or cannot be written.
pub fn import(log: &Location, exported: &str) -> Result<VerifierKey> {
    let Exported { key, log: id, secret, primary, last } =
        parse(exported).map_err(|cause| KeyError::BadExport(cause.into()))?;
    let keys = KeyFolder::new(&Files(log.env.disk.clone()), log.outside_key_dir()?, id);
    if let Some(secret) = secret {
        // A slip in the export must not replace the only right copy.
        keys.payload_secret(SecretCheck::of(&secret))?;
        keys.add_payload_secret(&secret)?;
    }
    keys.create()?;
    let _lock = keys.lock()?;
    if let Some(primary) = primary
        && keys.primary()?.is_none_or(|known| known.term < primary.term)
    {
        keys.set_primary(&primary)?;
    }
    let known = keys.last_text()?.and_then(|text| keys.parse_last(&text, &key.public).ok());
    if known.is_none_or(|known| known.size() < last.size()) {
        keys.remember(&last)?;
    }
    // The key is stored last, so that it is never here without the records that keep it from forking the log.
    keys.add(&key)?;
    Ok(key.public)
}

struct Exported {
    key: SecretKey,
    log: LogId,
    secret: Option<[u8; 32]>,
    primary: Option<PrimaryRecord>,
    last: Checkpoint,
}

fn parse(exported: &str) -> Result<Exported, &'static str> {
    let mut parts = exported.trim_start_matches('\u{feff}').trim_start().splitn(3, '\n');
    let key = parts.next().and_then(SecretKey::decode).ok_or("its first line is not a signing key")?;
    let id = parts.next().and_then(|line| hex::FromHex::from_hex(line.trim().strip_prefix(LOG_LINE)?).ok());
    let log = LogId(id.ok_or("its second line does not name a log")?);
    let rest = parts.next().unwrap_or_default();
    let (secret, rest) = match rest.split_once('\n').filter(|(line, _)| line.starts_with(SECRET_PREFIX)) {
        Some((line, rest)) => (Some(decode_secret(line).ok_or("its third line is not a secret")?), rest),
        None => (None, rest),
    };
    let (primary, rest) = match rest.strip_prefix(PRIMARY_LINE).and_then(|rest| rest.split_once('\n')) {
        Some((json, rest)) => {
            let record = Value::from_json(json).and_then(|record| record.decode());
            (Some(record.map_err(|_| "its line about the primary is damaged")?), rest)
        }
        None => (None, rest),
    };
    let last = rest.parse::<Checkpoint>().ok().filter(|last| last.verify(&key.public).is_ok());
    Ok(Exported {
        key,
        log,
        secret,
        primary,
        last: last.ok_or("it does not end in a checkpoint that the key signed")?,
    })
}

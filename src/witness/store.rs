//! A witness's key and remembered checkpoints, and the decision to cosign.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    disk::{Files, absent_as_none, interface::Access},
    error::{Result, SettingError},
    log::{Env, config::to_json},
    merkle::{self, hash::Hash, size::TreeSize},
    node::Value,
    segment::{Affected, Damage},
    verify::{Checkpoint, ConsistencyProof, VerifierKey, WitnessKey, error::VerifyError},
};

const SECRET: &str = "witness.json";
const PUBLIC: &str = "witness.vkey";
pub(super) const MAX_BYTES: usize = 64 << 10;

/// A witness's folder, which holds its signing key and the last checkpoint that it cosigned for each log.
pub struct WitnessStore {
    dir: PathBuf,
    env: Env,
    key: WitnessKey,
    secret: [u8; 32],
    logs: Vec<VerifierKey>,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    name: String,
    #[serde(with = "hex")]
    secret: [u8; 32],
}

/// Why a checkpoint was not cosigned.
pub(super) enum Declined {
    UnknownLog,
    Unsigned,
    Backwards,
    /// The request does not start from the size that the witness last cosigned. The field holds that size.
    OtherStart(TreeSize),
    Inconsistent,
}

impl WitnessStore {
    /// Opens the witness in `dir`, or creates one there with a new key, to cosign for the logs with the keys `logs`. A
    /// new witness gets a random name if `name` is `None`.
    ///
    /// It fails if `name` is invalid or differs from the stored name, or if the folder is damaged or cannot be written.
    pub fn open(dir: &Path, name: Option<&str>, logs: &[VerifierKey], env: Env) -> Result<Self> {
        let files = Files(env.disk.clone());
        let path = dir.join(SECRET);
        files.create_dirs(dir)?;
        let _lock = files.open(&dir.join("lock"), Access::Create)?.lock()?;
        let stored = absent_as_none(files.read(&path, MAX_BYTES))?;
        let identity = match &stored {
            Some(json) => (Value::from_json_bytes(json).and_then(|value| value.decode()))
                .map_err(|cause| Damage::new(&path, 0, Affected::None, cause.to_string()))?,
            None => {
                let name = name
                    .map_or_else(|| format!("witness/{}", hex::encode(env.random_bytes::<8>())), Into::into);
                Identity { name, secret: env.random_bytes() }
            }
        };
        if name.is_some_and(|name| name != identity.name) {
            return Err(SettingError::WitnessRenamed { dir: dir.into(), name: identity.name }.into());
        }
        let key = WitnessKey::of_secret(&identity.name, &identity.secret)?;
        if stored.is_none() {
            files.replace(&path, &to_json(&identity)?)?;
        }
        files.replace(&dir.join(PUBLIC), format!("{key}\n").as_bytes())?;
        Ok(Self { dir: dir.into(), env, key, secret: identity.secret, logs: logs.into() })
    }

    /// Returns the witness's public key, with which logs and verifiers check its cosignatures.
    pub fn key(&self) -> &WitnessKey {
        &self.key
    }

    /// Returns the last checkpoint that the witness cosigned for the log whose origin has this SHA-256, in hex.
    pub(super) fn latest(&self, origin_hash: &str) -> Result<Option<Checkpoint>> {
        if origin_hash.len() != 64 || !origin_hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let path = self.dir.join(origin_hash).with_extension("checkpoint");
        let text = absent_as_none(Files(self.env.disk.clone()).read(&path, MAX_BYTES))?;
        // Starting afresh after damage would let the witness cosign a fork.
        let read = |text: Vec<u8>| {
            let kept = String::from_utf8_lossy(&text).parse::<Checkpoint>().ok();
            kept.filter(|kept| matches!(kept.cosignature(&self.key), Ok(Some(_)))).ok_or_else(|| {
                Damage::new(&path, 0, Affected::None, "it is not a checkpoint that this witness cosigned")
                    .into()
            })
        };
        text.map(read).transpose()
    }

    /// Cosigns a checkpoint if it extends the last one cosigned. Checking and storing are atomic, across processes too.
    pub(super) fn add(&self, request: &ConsistencyProof) -> Result<Decision> {
        let checkpoint = match request.checkpoint.verify_any_origin(&self.logs) {
            Ok(checkpoint) if request.old_size > checkpoint.size() => {
                return Ok(Decision::Declined(Declined::Backwards));
            }
            Ok(checkpoint) => checkpoint,
            Err(VerifyError::OtherLog { .. }) => return Ok(Decision::Declined(Declined::UnknownLog)),
            Err(_) => return Ok(Decision::Declined(Declined::Unsigned)),
        };
        let files = Files(self.env.disk.clone());
        let origin_hash = hash_of(checkpoint.origin());
        let path = |extension| self.dir.join(&origin_hash).with_extension(extension);
        let _lock = files.open(&path("lock"), Access::Create)?.lock()?;
        let old = self.latest(&origin_hash)?;
        // An origin that is no key's name belongs to the keys of the name that signed it first.
        let name = checkpoint.key().origin();
        if name != checkpoint.origin() && old.as_ref().is_some_and(|old| !old.has_signature_by(name)) {
            return Ok(Decision::Declined(Declined::Unsigned));
        }
        let old = old.map_or((TreeSize(0), Hash::empty()), |old| old.tree());
        // Each signed tree has a file of its own. Whoever can read a checkpoint can have it refused, by sending it
        // with a wrong proof, and that must not displace the record of a fork.
        let refused = self.dir.join(format!(
            "{origin_hash}.{}-{}.refused",
            checkpoint.size(),
            hex::encode(checkpoint.root().0)
        ));
        if request.old_size != old.0 {
            return Ok(Decision::Declined(Declined::OtherStart(old.0)));
        }
        if merkle::check_consistency(&request.hashes, old, checkpoint.tree()).is_err() {
            if checkpoint.tree() != old && absent_as_none(files.identify(&refused))?.is_none() {
                let evidence = ConsistencyProof { checkpoint: (*checkpoint).clone(), ..request.clone() };
                files.replace(&refused, evidence.to_string().as_bytes())?;
            }
            return Ok(Decision::Declined(Declined::Inconsistent));
        }
        let cosigned = checkpoint.cosigned(&self.key, &self.secret, (self.env.clock)());
        files.replace(&path("checkpoint"), cosigned.to_string().as_bytes())?;
        files.remove(&refused)?;
        Ok(Decision::Cosigned(cosigned))
    }
}

fn hash_of(origin: &str) -> String {
    hex::encode(Sha256::digest(origin))
}

/// A witness's answer to a request to cosign.
pub(super) enum Decision {
    Cosigned(Checkpoint),
    Declined(Declined),
}

//! A witness's signed statement that a checkpoint extends every checkpoint that the witness has seen of that log:
//! c2sp.org/tlog-cosignature, with Ed25519 or ML-DSA-44.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signer, SigningKey};
use ml_dsa::MlDsa44;
use serde::{Deserialize, Serialize};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    error::VerifyError,
    key::{COSIGNATURE, ML_DSA_COSIGNATURE, VerifierKey, key_id, key_text, typed_material},
};
use crate::node::Time;

/// A witness's name and public key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct WitnessKey(Scheme);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Scheme {
    Ed25519(Box<VerifierKey>),
    MlDsa44 { name: String, id: [u8; 4], key: Box<ml_dsa::EncodedVerifyingKey<MlDsa44>> },
}

/// A witness's cosignature that has been verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cosignature {
    /// The witness's name.
    pub witness: String,
    /// The time at which the witness saw the checkpoint, by the witness's clock. The log's owner cannot choose this
    /// time.
    pub time: Time,
}

impl WitnessKey {
    /// Derives a witness's public key from its name and its 32 secret bytes. It fails if the name is empty or too long,
    /// or contains whitespace, a control code or a plus sign.
    pub fn of_secret(name: &str, secret: &[u8; 32]) -> Result<Self, VerifyError> {
        let key = VerifierKey::of_type(COSIGNATURE, name, SigningKey::from_bytes(secret).verifying_key())?;
        Ok(Self(Scheme::Ed25519(key.into())))
    }

    /// Returns the witness's name.
    pub fn name(&self) -> &str {
        match &self.0 {
            Scheme::Ed25519(key) => key.origin(),
            Scheme::MlDsa44 { name, .. } => name,
        }
    }

    /// Returns the public key's bytes without the name. No two witnesses may share these bytes.
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Scheme::Ed25519(key) => key.bytes(),
            Scheme::MlDsa44 { key, .. } => key,
        }
    }

    /// Returns whether the witness signs with ML-DSA-44, and not with Ed25519.
    pub fn is_ml_dsa(&self) -> bool {
        matches!(self.0, Scheme::MlDsa44 { .. })
    }

    fn id(&self) -> [u8; 4] {
        match &self.0 {
            Scheme::Ed25519(key) => key.id(),
            Scheme::MlDsa44 { id, .. } => *id,
        }
    }

    /// Returns whether `signature` is this witness's cosignature of `checkpoint`, made at `seconds`.
    fn cosigned(&self, checkpoint: &Checkpoint, seconds: u64, signature: &[u8]) -> bool {
        match &self.0 {
            Scheme::Ed25519(key) => key.signed(checkpoint.cosigned_text(seconds).as_bytes(), signature),
            Scheme::MlDsa44 { name, key, .. } => {
                let signature = signature.try_into().ok().and_then(ml_dsa::Signature::<MlDsa44>::decode);
                checkpoint.subtree_message(name, seconds).zip(signature).is_some_and(
                    |(message, signature)| {
                        ml_dsa::VerifyingKey::<MlDsa44>::decode(key).verify_with_context(
                            &message,
                            &[],
                            &signature,
                        )
                    },
                )
            }
        }
    }
}

impl Checkpoint {
    /// Verifies and returns the cosignature by `witness`, or returns `None` if the checkpoint has none. It fails if a
    /// signature that claims to be by `witness` is wrong.
    pub fn cosignature(&self, witness: &WitnessKey) -> Result<Option<Cosignature>, VerifyError> {
        let check = |claim: &[u8]| {
            let (seconds, signature) = claim.split_first_chunk()?;
            let seconds = u64::from_be_bytes(*seconds);
            let time = Time(i64::try_from(seconds).ok()?.checked_mul(1_000_000_000)?);
            let cosignature = Cosignature { witness: witness.name().into(), time };
            witness.cosigned(self, seconds, signature).then_some(cosignature)
        };
        let all: Option<Vec<_>> = self.claims_of(witness.name(), witness.id()).map(check).collect();
        let all = all.ok_or_else(|| VerifyError::BadCosignature(witness.name().into()))?;
        // With a time of zero, an ML-DSA-44 witness signs only a subtree, and does not say when it saw that.
        Ok(all.into_iter().find(|found| found.time != Time(0) || !witness.is_ml_dsa()))
    }

    /// Returns a copy of the checkpoint with only the cosignatures by `witness`, and without the log's own signature.
    pub fn only_by_witness(&self, witness: &WitnessKey) -> Self {
        self.only_by(witness.name(), witness.id())
    }

    /// Returns the message that an Ed25519 witness signs.
    fn cosigned_text(&self, seconds: u64) -> String {
        format!("cosignature/v1\ntime {seconds}\n{}", self.signed_text())
    }

    /// Returns the message that an ML-DSA-44 witness signs, or `None` if a name is too long for it.
    fn subtree_message(&self, witness: &str, seconds: u64) -> Option<Vec<u8>> {
        let with_length =
            |text: &str| Some([&[u8::try_from(text.len()).ok()?][..], text.as_bytes()].concat());
        let parts: [&[u8]; 7] = [
            b"subtree/v1\n\0",
            &with_length(witness)?,
            &seconds.to_be_bytes(),
            &with_length(self.origin())?,
            &0u64.to_be_bytes(),
            &self.size().0.to_be_bytes(),
            &self.root().0,
        ];
        Some(parts.concat())
    }
}

impl VerifiedCheckpoint {
    /// Cosigns the checkpoint at `time`, and returns a copy with only the log's signature and the new cosignature. The
    /// caller must first check that the checkpoint extends what the witness has seen. `witness` is the Ed25519 key of
    /// `secret`.
    pub fn cosigned(&self, witness: &WitnessKey, secret: &[u8; 32], time: Time) -> Checkpoint {
        let mut cosigned = self.only_by(self.key().origin(), self.key().id());
        let seconds = (time.0 / 1_000_000_000).max(1) as u64;
        let signature = SigningKey::from_bytes(secret).sign(self.cosigned_text(seconds).as_bytes());
        cosigned
            .add(witness.name(), [&witness.id()[..], &seconds.to_be_bytes(), &signature.to_bytes()].concat());
        cosigned
    }
}

impl FromStr for WitnessKey {
    type Err = VerifyError;

    /// Parses a key of the form `NAME+ID+KEY`. It fails if the text is malformed, is a secret key, or is a log's key.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let Ok((ML_DSA_COSIGNATURE, material)) = typed_material(text) else {
            return Ok(Self(Scheme::Ed25519(VerifierKey::parse(text, COSIGNATURE)?.into())));
        };
        let name = text.split('+').next().filter(|name| VerifierKey::is_valid_name(name)).unwrap_or_default();
        let key =
            material[..].try_into().map_err(|_| VerifyError::BadKey("it is not a whole ML-DSA-44 key"))?;
        let id = key_id(name, ML_DSA_COSIGNATURE, &material);
        let key = Self(Scheme::MlDsa44 { name: name.into(), id, key: Box::new(key) });
        match key.to_string() == text && !name.is_empty() {
            true => Ok(key),
            false => Err(VerifyError::BadKey("its id does not match its name and key")),
        }
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Scheme::Ed25519(key) => key.fmt(f),
            Scheme::MlDsa44 { name, id, key } => f.write_str(&key_text(name, *id, ML_DSA_COSIGNATURE, key)),
        }
    }
}

impl From<WitnessKey> for String {
    fn from(key: WitnessKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for WitnessKey {
    type Error = VerifyError;

    fn try_from(text: String) -> Result<Self, VerifyError> {
        text.parse()
    }
}

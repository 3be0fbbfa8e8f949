//! A witness's signed statement that a checkpoint extends every checkpoint that the witness has seen of that log:
//! c2sp.org/tlog-cosignature, with Ed25519.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};

use super::{
    checkpoint::{Checkpoint, VerifiedCheckpoint},
    error::VerifyError,
    key::{COSIGNATURE, VerifierKey},
};
use crate::node::Time;

/// A witness's name and public key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct WitnessKey(pub(super) VerifierKey);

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
        VerifierKey::of_type(COSIGNATURE, name, SigningKey::from_bytes(secret).verifying_key()).map(Self)
    }

    /// Returns the witness's name.
    pub fn name(&self) -> &str {
        self.0.origin()
    }

    /// Returns the public key's bytes without the name. No two witnesses may share these bytes.
    pub fn bytes(&self) -> &[u8; 32] {
        self.0.bytes()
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
            witness.0.signed(self.cosigned_text(seconds).as_bytes(), signature).then_some(cosignature)
        };
        let all: Option<Vec<_>> = self.claims_of(&witness.0).map(check).collect();
        Ok(all.ok_or_else(|| VerifyError::BadCosignature(witness.name().into()))?.into_iter().next())
    }

    /// Returns a copy of the checkpoint with only the cosignatures by `witness`, and without the log's own signature.
    pub fn only_by_witness(&self, witness: &WitnessKey) -> Self {
        self.only_by(&witness.0)
    }

    fn cosigned_text(&self, seconds: u64) -> String {
        format!("cosignature/v1\ntime {seconds}\n{}", self.signed_text())
    }
}

impl VerifiedCheckpoint {
    /// Cosigns the checkpoint at `time`, and returns a copy with only the log's signature and the new cosignature. The
    /// caller must first check that the checkpoint extends what the witness has seen.
    pub fn cosigned(&self, witness: &WitnessKey, secret: &[u8; 32], time: Time) -> Checkpoint {
        let mut cosigned = self.only_by(self.key());
        let seconds = (time.0 / 1_000_000_000).max(1) as u64;
        let signature = SigningKey::from_bytes(secret).sign(self.cosigned_text(seconds).as_bytes());
        cosigned.add(
            witness.name(),
            [&witness.0.id()[..], &seconds.to_be_bytes(), &signature.to_bytes()].concat(),
        );
        cosigned
    }
}

impl FromStr for WitnessKey {
    type Err = VerifyError;

    /// Parses a key of the form `NAME+ID+KEY`. It fails if the text is malformed, is a secret key, or is a log's key.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        VerifierKey::parse(text, COSIGNATURE).map(Self)
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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

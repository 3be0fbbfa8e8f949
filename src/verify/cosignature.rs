//! A witness's word that a checkpoint extends all that it has seen: c2sp.org/tlog-cosignature, with Ed25519.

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

/// A cosignature that was checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cosignature {
    /// The witness's name.
    pub witness: String,
    /// When it saw the checkpoint, by its own clock. The log's owner cannot choose this.
    pub time: Time,
}

impl WitnessKey {
    /// The key that goes with 32 secret bytes.
    pub fn of_secret(name: &str, secret: &[u8; 32]) -> Result<Self, VerifyError> {
        VerifierKey::of_type(COSIGNATURE, name, SigningKey::from_bytes(secret).verifying_key()).map(Self)
    }

    /// The witness's name.
    pub fn name(&self) -> &str {
        self.0.origin()
    }

    /// The public key alone, which no two witnesses may share.
    pub fn bytes(&self) -> &[u8; 32] {
        self.0.bytes()
    }
}

impl Checkpoint {
    /// A witness's cosignature, if it has one. A wrong one is an error.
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

    /// The same with only this witness's cosignatures.
    pub fn only_by_witness(&self, witness: &WitnessKey) -> Self {
        self.only_by(&witness.0)
    }

    fn cosigned_text(&self, seconds: u64) -> String {
        format!("cosignature/v1\ntime {seconds}\n{}", self.signed_text())
    }
}

impl VerifiedCheckpoint {
    /// It with the log's signature and one witness's. The caller has checked that it may vouch for this.
    pub fn cosigned(&self, witness: &WitnessKey, secret: &[u8; 32], time: Time) -> Checkpoint {
        let (mut cosigned, seconds) = (self.only_by(self.key()), (time.0 / 1_000_000_000).max(1) as u64);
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

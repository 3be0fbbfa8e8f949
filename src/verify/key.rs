//! Public keys, as c2sp.org/signed-note writes them.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{error::VerifyError, signature};
use crate::node::limits;

/// The signed-note signature type of Ed25519.
const ED25519: u8 = 1;
/// The signed-note signature type of timestamped Ed25519 cosignatures.
pub(super) const COSIGNATURE: u8 = 4;
/// The signed-note signature type of timestamped ML-DSA-44 cosignatures.
pub(super) const ML_DSA_COSIGNATURE: u8 = 6;

/// Returns the id of the key with this name, signature type and public bytes.
pub(super) fn key_id(name: &str, signature_type: u8, key: &[u8]) -> [u8; 4] {
    let hash =
        Sha256::new().chain_update(name).chain_update([b'\n', signature_type]).chain_update(key).finalize();
    hash.as_chunks().0[0]
}

/// Returns a key's text, `NAME+ID+KEY`. `material` is its public or secret bytes.
pub(super) fn key_text(name: &str, id: [u8; 4], signature_type: u8, material: &[u8]) -> String {
    format!(
        "{name}+{}+{}",
        hex::encode(id),
        BASE64_STANDARD.encode([&[signature_type][..], material].concat())
    )
}

/// Returns the signature type and the bytes of the key in a text `NAME+ID+KEY`.
pub(super) fn typed_material(text: &str) -> Result<(u8, Vec<u8>), VerifyError> {
    let encoded = text.splitn(3, '+').nth(2).ok_or(VerifyError::BadKey("it is not NAME+ID+KEY"))?;
    let typed = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let (&signature_type, material) = typed.split_first().unwrap_or((&0, &[]));
    Ok((signature_type, material.into()))
}

/// A log's origin and public key: all that a verifier needs to trust.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct VerifierKey {
    origin: String,
    signature_type: u8,
    id: [u8; 4],
    key: VerifyingKey,
}

/// The key or keys that a verifier trusts. A log has more than one key once its key has been rotated.
pub trait Trusted {
    /// Returns the trusted keys. A signature by any one of them is accepted.
    fn keys(&self) -> &[VerifierKey];
}

impl<T: Trusted + ?Sized> Trusted for &T {
    fn keys(&self) -> &[VerifierKey] {
        T::keys(self)
    }
}

impl Trusted for VerifierKey {
    fn keys(&self) -> &[VerifierKey] {
        std::slice::from_ref(self)
    }
}

impl Trusted for [VerifierKey] {
    fn keys(&self) -> &[VerifierKey] {
        self
    }
}

impl Trusted for Vec<VerifierKey> {
    fn keys(&self) -> &[VerifierKey] {
        self
    }
}

impl VerifierKey {
    /// Parses one or more keys that are separated by whitespace, usually one on each line. It fails if the text has no
    /// key, or if any key is not a valid verifier key.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, VerifyError> {
        let keys = text
            .trim_start_matches('\u{feff}')
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() { Err(VerifyError::BadKey("it is empty")) } else { Ok(keys) }
    }

    pub(crate) fn new(origin: &str, key: VerifyingKey) -> Result<Self, VerifyError> {
        Self::of_type(ED25519, origin, key)
    }

    pub(super) fn of_type(signature_type: u8, origin: &str, key: VerifyingKey) -> Result<Self, VerifyError> {
        if !Self::is_valid_name(origin) {
            return Err(VerifyError::BadKey("its name is empty or too long, or has a space or a plus"));
        }
        let id = key_id(origin, signature_type, key.as_bytes());
        Ok(Self { origin: origin.to_owned(), signature_type, id, key })
    }

    pub(crate) fn is_valid_name(name: &str) -> bool {
        (1..=limits::HEADER_TEXT_BYTES).contains(&name.len())
            && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '+')
    }

    /// Returns the name of the log, which is the first line of the log's checkpoints.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Returns the key id: the four bytes that start each of this key's signatures.
    pub(crate) fn id(&self) -> [u8; 4] {
        self.id
    }

    pub(crate) fn bytes(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }

    /// Returns the key with the same origin and these public bytes, or `None` if the bytes are not a valid key.
    pub(crate) fn sibling(&self, bytes: &[u8; 32]) -> Option<Self> {
        // Decompressing the curve point is the costly part, and most logs have one key.
        if self.bytes() == bytes { Some(self.clone()) } else { Self::of_bytes(&self.origin, bytes) }
    }

    /// Returns the key of the log `origin` that has these public bytes, or `None` if either is not valid.
    pub(crate) fn of_bytes(origin: &str, bytes: &[u8; 32]) -> Option<Self> {
        Self::new(origin, VerifyingKey::from_bytes(bytes).ok()?).ok()
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        signature::is_valid(&self.key, message, signature)
    }

    /// Returns the text `NAME+ID+KEY`, where `material` is this key's public or secret bytes.
    pub(crate) fn encode(&self, material: &[u8; 32]) -> String {
        key_text(&self.origin, self.id, self.signature_type, material)
    }

    /// Returns the signature type and the key's bytes from text that [`Self::encode`] wrote. It fails unless the text
    /// ends in an Ed25519 key in base64.
    pub(crate) fn material(text: &str) -> Result<(u8, [u8; 32]), VerifyError> {
        let (signature_type, material) = typed_material(text)?;
        match (signature_type, material.try_into()) {
            (ED25519 | COSIGNATURE, Ok(material)) => Ok((signature_type, material)),
            _ => Err(VerifyError::BadKey("its last part is not an Ed25519 key in base64")),
        }
    }

    pub(super) fn parse(text: &str, wanted_type: u8) -> Result<Self, VerifyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with("PRIVATE+KEY+") {
            return Err(VerifyError::BadKey("it is a signing key, which must stay secret"));
        }
        let (signature_type, material) = Self::material(text)?;
        if signature_type != wanted_type {
            let is_witness = signature_type == COSIGNATURE;
            return Err(VerifyError::BadKey(if is_witness {
                "it is a witness's key, not a log's"
            } else {
                "it is a log's key, not a witness's"
            }));
        }
        let point =
            VerifyingKey::from_bytes(&material).map_err(|_| VerifyError::BadKey("it is not on the curve"))?;
        let key = Self::of_type(signature_type, text.split('+').next().unwrap_or_default(), point)?;
        if key.to_string() == text {
            Ok(key)
        } else {
            Err(VerifyError::BadKey("its id does not match its name and key"))
        }
    }
}

impl FromStr for VerifierKey {
    type Err = VerifyError;

    /// Parses a key of the form `NAME+ID+KEY`. It fails if the text is malformed, is a secret key, or is a witness's
    /// key.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        Self::parse(text, ED25519)
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.encode(self.key.as_bytes()))
    }
}

impl From<VerifierKey> for String {
    fn from(key: VerifierKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for VerifierKey {
    type Error = VerifyError;

    fn try_from(text: String) -> Result<Self, VerifyError> {
        text.parse()
    }
}

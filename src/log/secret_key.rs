//! A signing key, and its text form.

use ed25519_dalek::{Signer as _, SigningKey};

use crate::{
    error::Result,
    merkle::{hash::Hash, size::TreeSize},
    verify::{Checkpoint, VerifierKey},
};

const SECRET_PREFIX: &str = "PRIVATE+KEY+";

pub(crate) struct SecretKey {
    pub public: VerifierKey,
    secret: SigningKey,
}

impl SecretKey {
    pub fn new(origin: &str, bytes: &[u8; 32]) -> Result<Self> {
        let secret = SigningKey::from_bytes(bytes);
        Ok(Self { public: VerifierKey::new(origin, secret.verifying_key())?, secret })
    }

    /// Parses a signing key in the signed-note text format, or returns `None` if the text is not a valid signing key.
    pub fn decode(text: &str) -> Option<Self> {
        let fields = text.trim().strip_prefix(SECRET_PREFIX)?;
        let key = Self::new(fields.split('+').next()?, &VerifierKey::material(fields).ok()?.1).ok()?;
        (key.encode() == text.trim()).then_some(key)
    }

    /// Returns the signing key in the signed-note text format.
    pub fn encode(&self) -> String {
        format!("{SECRET_PREFIX}{}", self.public.encode(self.secret.as_bytes()))
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }

    pub fn sign_tree(&self, size: TreeSize, root: Hash) -> [u8; 64] {
        self.sign(Checkpoint::body(&self.public, size, root).as_bytes())
    }

    pub fn checkpoint(&self, size: TreeSize, root: Hash) -> Checkpoint {
        Checkpoint::assemble(&self.public, size, root, &self.sign_tree(size, root))
    }
}

//! A signing key, or the note that an agent holds it, and its text form.

use ed25519_dalek::{Signer as _, SigningKey};

use super::env::Env;
use crate::{
    error::{KeyError, Result},
    merkle::{hash::Hash, size::TreeSize},
    verify::{Checkpoint, VerifierKey},
};

const SECRET_PREFIX: &str = "PRIVATE+KEY+";
const AGENT_PREFIX: &str = "AGENT+KEY+";

pub(crate) struct SecretKey {
    pub public: VerifierKey,
    /// The secret half, or `None` if the agent holds it.
    secret: Option<SigningKey>,
}

impl SecretKey {
    pub fn new(origin: &str, bytes: &[u8; 32]) -> Result<Self> {
        let secret = SigningKey::from_bytes(bytes);
        Ok(Self { public: VerifierKey::new(origin, secret.verifying_key())?, secret: Some(secret) })
    }

    /// Returns the key with these public bytes, which the agent holds. It fails unless the agent signs with it, and gives
    /// the same signature twice: a checkpoint is signed more than once, and every copy must have the same bytes.
    pub fn in_agent(origin: &str, public: &[u8; 32], env: &Env) -> Result<Self> {
        const PROBE: &[u8] = b"\0stepseal 1 probe";
        let public =
            VerifierKey::of_bytes(origin, public).ok_or(KeyError::Agent("its key is not valid".into()))?;
        let key = Self { public, secret: None };
        match key.sign(env, PROBE)? == key.sign(env, PROBE)? {
            true => Ok(key),
            false => Err(KeyError::Agent("it does not sign deterministically".into()).into()),
        }
    }

    /// Parses the text that [`Self::encode`] wrote, or returns `None` if it is not valid.
    pub fn decode(text: &str) -> Option<Self> {
        if let Some(public) = text.trim().strip_prefix(AGENT_PREFIX) {
            return Some(Self { public: public.parse().ok()?, secret: None });
        }
        let fields = text.trim().strip_prefix(SECRET_PREFIX)?;
        let key = Self::new(fields.split('+').next()?, &VerifierKey::material(fields).ok()?.1).ok()?;
        (key.encode() == text.trim()).then_some(key)
    }

    /// Returns the signing key in the signed-note text format or, if the agent holds it, the verifier key.
    pub fn encode(&self) -> String {
        match &self.secret {
            Some(secret) => format!("{SECRET_PREFIX}{}", self.public.encode(secret.as_bytes())),
            None => format!("{AGENT_PREFIX}{}", self.public),
        }
    }

    pub fn is_in_agent(&self) -> bool {
        self.secret.is_none()
    }

    /// Fails if the key should be in the agent, and the agent cannot be reached or does not have it.
    pub fn check_available(&self, env: &Env) -> Result<()> {
        let has_key = || env.agent.keys().map(|all| all.iter().any(|key| key.public == *self.public.bytes()));
        match !self.is_in_agent() || has_key().map_err(|error| KeyError::Agent(error.to_string()))? {
            true => Ok(()),
            false => Err(KeyError::Agent(format!("it does not hold the key {}", self.public)).into()),
        }
    }

    /// Signs a message. An agent's signature is checked before it is used.
    pub fn sign(&self, env: &Env, message: &[u8]) -> Result<[u8; 64]> {
        if let Some(secret) = &self.secret {
            return Ok(secret.sign(message).to_bytes());
        }
        match env.agent.sign(self.public.bytes(), message) {
            Ok(signature) if self.public.signed(message, &signature) => Ok(signature),
            Ok(_) => Err(KeyError::Agent("its signature is wrong".into()).into()),
            Err(error) => Err(KeyError::Agent(error.to_string()).into()),
        }
    }

    pub fn sign_tree(&self, env: &Env, size: TreeSize, root: Hash) -> Result<[u8; 64]> {
        self.sign(env, Checkpoint::body(&self.public, size, root).as_bytes())
    }

    pub fn checkpoint(&self, env: &Env, size: TreeSize, root: Hash) -> Result<Checkpoint> {
        Ok(Checkpoint::assemble(&self.public, size, root, &self.sign_tree(env, size, root)?))
    }
}

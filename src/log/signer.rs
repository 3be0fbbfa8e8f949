//! Signing, and refusing to: a copy of the log that has fallen behind the key folder's memory gets no signature.

use ed25519_dalek::{Signer as _, SigningKey};

use super::{Error, Result, key_folder::KeyFolder, view::View};
use crate::{
    merkle::{Hash, TreeSize},
    verify::{Checkpoint, VerifierKey},
};

const SECRET_PREFIX: &str = "PRIVATE+KEY+";

pub(super) struct SecretKey {
    pub public: VerifierKey,
    secret: SigningKey,
}

impl SecretKey {
    pub fn new(origin: &str, bytes: &[u8; 32]) -> Result<Self> {
        let secret = SigningKey::from_bytes(bytes);
        Ok(Self { public: VerifierKey::new(origin, secret.verifying_key())?, secret })
    }

    /// Reads what [`Self::encode`] writes.
    pub fn decode(text: &str) -> Option<Self> {
        let fields = text.trim().strip_prefix(SECRET_PREFIX)?;
        let key = Self::new(fields.split('+').next()?, &VerifierKey::material(fields).ok()?.1).ok()?;
        (key.encode() == text.trim()).then_some(key)
    }

    /// The signed-note form of a signing key.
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

pub(super) struct Signer {
    pub folder: KeyFolder,
    /// The log's key, once [`Self::check`] has found it.
    key: Option<SecretKey>,
    /// Whether it may do without a key, and without the memory of one that is not here. That is for rotating.
    may_lack_key: bool,
    /// The last checkpoint's text, when the log was last found to extend it.
    extended: Option<Vec<u8>>,
}

impl Signer {
    pub fn new(folder: KeyFolder, may_lack_key: bool) -> Self {
        Self { folder, key: None, may_lack_key, extended: None }
    }

    pub fn key(&self) -> &SecretKey {
        self.key.as_ref().expect("a check finds the key before anything is signed")
    }

    pub fn has_memory(&self) -> bool {
        self.extended.is_some()
    }

    /// Whether anything was signed since [`Self::check`] last passed.
    pub fn has_moved(&self) -> Result<bool> {
        Ok(self.folder.last_text()? != self.extended)
    }

    /// Checks that the log extends everything that its keys have signed, and that its present key is here.
    pub fn check(&mut self, view: &View) -> Result<()> {
        let (public, text) = (view.signing_key()?, self.folder.last_text()?);
        if let Some(text) = text.as_ref().filter(|&text| self.extended.as_ref() != Some(text)) {
            let last = self.folder.parse_last(text, &public)?;
            view.check_extends(last.tree()).map_err(|error| match error {
                Error::CutShort { .. } | Error::Rewritten(_) => Error::Behind {
                    size: TreeSize(view.size()),
                    signed: last.size(),
                    file: self.folder.last_path(),
                },
                other => other,
            })?;
        }
        if self.key.as_ref().is_none_or(|key| key.public != public) {
            self.key = self.folder.secret(&public)?;
        }
        match (&self.key, &text) {
            (None, _) if !self.may_lack_key => return Err(Error::KeyMissing(self.folder.key_path(&public))),
            (Some(_), None) => return Err(Error::LastCheckpointMissing(self.folder.last_path())),
            _ => self.extended = text,
        }
        Ok(())
    }

    /// Records, durably, that the whole of `view` is about to be signed.
    pub fn commit_to(&mut self, view: &View) -> Result<()> {
        let _lock = self.folder.lock()?;
        self.check(view)?;
        let checkpoint = self.key().checkpoint(TreeSize(view.size()), view.latest_root());
        self.extended = Some(self.folder.remember(&checkpoint)?);
        Ok(())
    }

    /// Stores a key that is about to take over, with a memory if there is none.
    pub fn prepare(&mut self, view: &View, key: &SecretKey) -> Result<()> {
        self.folder.add(key)?;
        let _lock = self.folder.lock()?;
        self.check(view)?;
        if !self.has_memory() {
            self.extended = Some(self.folder.remember(&view.epochs().last.checkpoint())?);
        }
        self.may_lack_key = false;
        Ok(())
    }
}

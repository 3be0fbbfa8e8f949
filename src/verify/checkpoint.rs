//! Signed tree heads: c2sp.org/tlog-checkpoint inside c2sp.org/signed-note.

use std::{fmt, ops::Deref, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    error::VerifyError,
    key::{Trusted, VerifierKey},
    lines::{Lines, decimal},
};
use crate::merkle::{hash::Hash, size::TreeSize};

/// The maximum number of lines in a checkpoint, including signatures and extension lines. The format asks verifiers to
/// accept at least 16 signatures.
const MAX_LINES: usize = 128;
const SIGNATURE_START: &str = "— ";

/// A log's signed statement of its name, size and Merkle root. Its signature has not been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    origin: String,
    size: TreeSize,
    root: Hash,
    /// The signed text, with any extension lines.
    body: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Signature {
    name: String,
    /// The key's id, then the signature itself.
    bytes: Vec<u8>,
}

/// A checkpoint that a trusted key has signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedCheckpoint(Checkpoint, Box<VerifierKey>);

impl VerifiedCheckpoint {
    /// Returns the trusted key that signed the checkpoint.
    pub fn key(&self) -> &VerifierKey {
        &self.1
    }
}

impl Deref for VerifiedCheckpoint {
    type Target = Checkpoint;

    fn deref(&self) -> &Checkpoint {
        &self.0
    }
}

impl Checkpoint {
    /// Returns the text that a log signs. The text has no extension lines, because some witnesses refuse them.
    #[cfg(feature = "store")]
    pub(crate) fn body(key: &VerifierKey, size: TreeSize, root: Hash) -> String {
        format!("{}\n{size}\n{root}\n", key.origin())
    }

    #[cfg(feature = "store")]
    pub(crate) fn assemble(key: &VerifierKey, size: TreeSize, root: Hash, signature: &[u8; 64]) -> Self {
        let origin = key.origin().to_owned();
        let signature = Signature { name: origin.clone(), bytes: [&key.id()[..], signature].concat() };
        Self { origin, size, root, body: Self::body(key, size, root), signatures: vec![signature] }
    }

    /// Returns the origin, which is the name of the log.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Returns the number of nodes that the checkpoint covers.
    pub fn size(&self) -> TreeSize {
        self.size
    }

    /// Returns the root of the Merkle tree over the nodes that the checkpoint covers.
    pub fn root(&self) -> Hash {
        self.root
    }

    /// Returns the size and root as the pair that the Merkle proof checks take.
    pub fn tree(&self) -> (TreeSize, Hash) {
        (self.size, self.root)
    }

    /// Checks that a trusted key signed the checkpoint. Signatures by other keys, such as witnesses', are ignored. It
    /// fails if no trusted key has the checkpoint's origin, if none signed it, or if a trusted key's signature is
    /// wrong.
    pub fn verify(&self, keys: impl Trusted) -> Result<VerifiedCheckpoint, VerifyError> {
        let own = || keys.keys().iter().filter(|key| key.origin() == self.origin);
        if let (Some(other), None) = (keys.keys().first(), own().next()) {
            return Err(VerifyError::OtherLog {
                origin: self.origin.clone(),
                expected: other.origin().to_owned(),
            });
        }
        self.signed_by(own())
    }

    /// Checks that a trusted key signed the checkpoint, whatever its origin. Other programs' logs may have a key whose
    /// name is not their origin. It fails as [`Self::verify`] does.
    ///
    /// The caller must hold the log to one origin. If a trusted key is named after the origin, no other key may sign.
    pub fn verify_any_origin(&self, keys: impl Trusted) -> Result<VerifiedCheckpoint, VerifyError> {
        let has_signed = |key: &VerifierKey| self.claims_of(key.origin(), key.id()).next().is_some();
        let keys = keys.keys();
        match keys.iter().any(|key| key.origin() == self.origin) || !keys.iter().any(has_signed) {
            true => self.verify(keys),
            false => self.signed_by(keys.iter()),
        }
    }

    /// Treats the checkpoint as signed by `key` without checking that, for reading a file whose signer does not matter.
    pub(super) fn unverified(&self, key: &VerifierKey) -> VerifiedCheckpoint {
        VerifiedCheckpoint(self.clone(), key.clone().into())
    }

    fn signed_by<'a>(
        &self,
        keys: impl Iterator<Item = &'a VerifierKey>,
    ) -> Result<VerifiedCheckpoint, VerifyError> {
        let mut signer = Err(VerifyError::Unsigned);
        for (key, signature) in
            keys.flat_map(|key| self.claims_of(key.origin(), key.id()).map(move |signature| (key, signature)))
        {
            if signature.len() != ed25519_dalek::SIGNATURE_LENGTH {
                return Err(VerifyError::Garbled("the checkpoint's signature is not whole"));
            }
            if !key.signed(self.body.as_bytes(), signature) {
                return Err(VerifyError::BadSignature);
            }
            signer = Ok(key);
        }
        Ok(VerifiedCheckpoint(self.clone(), signer?.clone().into()))
    }

    /// Returns whether the checkpoint has more than one signature. The signatures and their signers are not checked.
    pub fn is_cosigned(&self) -> bool {
        self.signatures.len() > 1
    }

    /// Returns whether the checkpoint has a signature line with this key name. The signature is not checked.
    pub fn has_signature_by(&self, name: &str) -> bool {
        self.signatures.iter().any(|signature| signature.name == name)
    }

    /// Adds the signatures of `other` without verifying them, if `other` is a copy of the same checkpoint. Each
    /// replaces any existing signature by the same key.
    pub fn gather(&mut self, other: &Self) {
        if other.body == self.body {
            for signature in other.signatures.iter() {
                self.add(&signature.name, signature.bytes.clone());
            }
        }
    }

    /// Adds the signatures of `other` as [`Self::gather`] does, but keeps any existing signature by the same key.
    #[cfg(feature = "store")]
    pub(crate) fn gather_missing(&mut self, other: &Self) {
        let earlier = self.clone();
        self.gather(other);
        self.gather(&earlier);
    }

    /// Adds a signature, in place of any by the same key.
    pub(super) fn add(&mut self, name: &str, bytes: Vec<u8>) {
        match self.signatures.iter_mut().find(|own| own.name == name && own.bytes[..4] == bytes[..4]) {
            Some(own) => own.bytes = bytes,
            None => self.signatures.push(Signature { name: name.into(), bytes }),
        }
    }

    /// Returns the bytes after the key id of each signature that claims to be by the key with this name and id.
    pub(super) fn claims_of<'a>(&'a self, name: &'a str, id: [u8; 4]) -> impl Iterator<Item = &'a [u8]> {
        let named = self.signatures.iter().filter(move |signature| signature.name == name);
        named.filter_map(move |signature| signature.bytes.strip_prefix(&id))
    }

    /// Returns each signature line's name, and its bytes with the key id.
    pub(super) fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.signatures.iter().map(|signature| (&*signature.name, &signature.bytes[..]))
    }

    /// Returns a copy of the checkpoint without the signature lines of this name.
    pub(super) fn without(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.signatures.retain(|signature| signature.name != name);
        copy
    }

    pub(super) fn signed_text(&self) -> &str {
        &self.body
    }

    /// Returns a copy of the checkpoint that has only the signatures by the key with this name and id.
    pub(super) fn only_by(&self, name: &str, id: [u8; 4]) -> Self {
        let mut copy = self.clone();
        copy.signatures.retain(|signature| signature.name == name && signature.bytes.starts_with(&id));
        copy
    }

    /// Parses a checkpoint that is part of a binary file, where it has only one form.
    pub(super) fn parse_exact(text: &str) -> Result<Self, VerifyError> {
        let checkpoint = text.parse::<Self>()?;
        match checkpoint.to_string() == text {
            true => Ok(checkpoint),
            false => Err(VerifyError::Malformed("a checkpoint is not in its exact form")),
        }
    }

    pub(super) fn read<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Self, VerifyError> {
        let malformed = VerifyError::Malformed;
        let lines: Vec<&str> = lines.take(MAX_LINES + 1).collect();
        if lines.len() > MAX_LINES || lines.iter().any(|line| line.contains(char::is_control)) {
            return Err(malformed("the checkpoint has control characters or too many lines"));
        }
        let mut parts = lines.split(|line| line.is_empty());
        let (Some(body @ [origin, size, root, ..]), Some(signatures @ [_, ..]), None) =
            (parts.next(), parts.next(), parts.next())
        else {
            return Err(malformed("a checkpoint is an origin, a size, a root, an empty line and signatures"));
        };
        Ok(Self {
            origin: (*origin).to_owned(),
            size: TreeSize(decimal(size).ok_or(malformed("the checkpoint's size is not a number"))?),
            root: Hash::from_base64(root).ok_or(malformed("the checkpoint's root is not a base64 hash"))?,
            body: body.join("\n") + "\n",
            signatures: signatures.iter().map(|line| Signature::read(line)).collect::<Result<_, _>>()?,
        })
    }
}

impl Signature {
    fn read(line: &str) -> Result<Self, VerifyError> {
        let Some(signed) = line.strip_prefix(SIGNATURE_START) else {
            let cause = "a signature line must start with a long dash (U+2014); was the file saved as UTF-8?";
            return Err(VerifyError::Malformed(cause));
        };
        let read = || {
            let (name, encoded) =
                signed.split_once(' ').filter(|(name, _)| VerifierKey::is_valid_name(name))?;
            let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() > 4)?;
            Some(Self { name: name.to_owned(), bytes })
        };
        read().ok_or(VerifyError::Malformed("a signature line is not a key's name and base64"))
    }
}

impl FromStr for Checkpoint {
    type Err = VerifyError;

    /// Parses a checkpoint without verifying it. It fails if the text is too large or is not in the checkpoint format.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        Self::read(Lines::new(text)?)
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.body)?;
        for Signature { name, bytes } in &self.signatures {
            writeln!(f, "{SIGNATURE_START}{name} {}", BASE64_STANDARD.encode(bytes))?;
        }
        Ok(())
    }
}

impl<'a> Lines<'a> {
    /// Reads the ending that inclusion and consistency proofs share: hashes, an empty line and a checkpoint. It fails
    /// if the hashes or the checkpoint are malformed.
    pub fn hashes_and_checkpoint(mut self) -> Result<(Vec<Hash>, Checkpoint), VerifyError> {
        Ok((self.hashes()?, Checkpoint::read(self)?))
    }
}

pub(super) fn write_hashes_and_checkpoint(
    hashes: &[Hash],
    checkpoint: &Checkpoint,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    hashes.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
    write!(f, "\n{checkpoint}")
}

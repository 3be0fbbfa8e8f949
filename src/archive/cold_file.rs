//! Reading and verifying a single cold segment file, without its log.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    disk::{File, Files, OsDisk, interface::Access},
    error::{Error, KeyError, Result},
    log::Location,
    node::Node,
    segment::cold::Cold,
    verify::{Checkpoint, Trusted, VerifiedCheckpoint},
};

/// A cold segment file, opened without its log. Opening reads the file's directory, but verifies none of its contents.
pub struct ColdFile {
    pub(crate) cold: Arc<Cold>,
    secret_file: PathBuf,
}

/// The result of verifying a [`ColdFile`]: the range of the log's nodes that it holds, and the checkpoint that covers
/// them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenRange {
    /// The indexes of the file's nodes. The file holds exactly the nodes that the log has at these indexes, with every
    /// payload that has not been erased.
    pub nodes: Range<u64>,
    /// The verified checkpoint that ends with the file's last node.
    pub checkpoint: VerifiedCheckpoint,
    /// The number of erased payloads. Each is covered by an erasure record that a trusted key signed.
    pub erased: u64,
    /// Whether the payloads are encrypted and the secret was unavailable, so that only their checksums were checked.
    pub is_locked: bool,
}

impl ColdFile {
    /// Opens a cold file from a log's `segments` folder, or from an archive.
    ///
    /// It fails if the file cannot be read, or is not a well-formed cold file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(
            Files(Arc::new(OsDisk))
                .open(path, Access::Read)
                .map_err(|error| Error::Unreadable(error.into()))?,
        )
    }

    pub(crate) fn of(file: File) -> Result<Self> {
        let cold = Cold::open_alone(file, None, &Default::default())?;
        Ok(Self { secret_file: format!("{}.secret", cold.identity().log).into(), cold })
    }

    /// Returns the indexes of the nodes that the file claims to hold.
    pub fn range(&self) -> Range<u64> {
        self.cold.nodes()
    }

    /// Returns the checkpoint stored in the file, without verifying it.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.cold.identity().checkpoint
    }

    /// Hashes every node again, and checks that the nodes lead to a root that a trusted key signed.
    ///
    /// It fails if the file is damaged, or if its checkpoint or one of its erasure records is not signed by one of
    /// `keys`.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenRange> {
        let checkpoint = self.check_signatures(keys)?;
        Ok(ProvenRange {
            nodes: self.range(),
            checkpoint,
            erased: self.cold.check()?.erased,
            is_locked: self.cold.is_locked(),
        })
    }

    /// Checks only the signatures on the file's checkpoint and erasure records, and returns the verified checkpoint.
    ///
    /// It fails if any of them is not signed by one of `keys`.
    pub fn check_signatures(&self, keys: impl Trusted) -> Result<VerifiedCheckpoint> {
        let checkpoint = self.checkpoint().verify(keys.keys())?;
        self.cold.check_erasers(keys.keys())?;
        Ok(checkpoint)
    }

    /// Reopens the file so that its payloads can be decrypted, if it is encrypted and the key folder of `keys` has the
    /// log's secret.
    ///
    /// It fails if a file cannot be read, or if the stored secret is not this log's. A missing secret is not an error.
    pub fn unlocked(self, keys: &Location) -> Result<Self> {
        let (secrecy, secret_file) =
            keys.secrecy(self.cold.identity().log, self.cold.identity().encryption)?;
        Ok(Self { cold: Cold::open_alone(self.cold.file().clone(), None, &secrecy)?, secret_file })
    }

    /// Returns the file's nodes in order, after checking that they lead to the root in the file's checkpoint. The
    /// checkpoint's signature is not checked. The iterator ends after its first error.
    ///
    /// It fails if the file is damaged, or is encrypted and has not been unlocked.
    pub fn nodes(&self) -> Result<impl Iterator<Item = Result<Node>>> {
        if self.cold.is_locked() {
            return Err(KeyError::SecretMissing(self.secret_file.clone()).into());
        }
        let checked = self.cold.check()?;
        let mut failed = false;
        Ok(self.cold.blocks().flat_map(move |block| {
            match if failed { Ok(Vec::new()) } else { checked.nodes(block) } {
                Ok(nodes) => nodes.into_iter().map(Ok).collect(),
                Err(error) => {
                    failed = true;
                    vec![Err(error.into())]
                }
            }
        }))
    }
}

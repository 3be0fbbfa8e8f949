//! One cold file, with no log at hand.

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

/// A cold file whose directory has been read. Nothing in it is checked yet.
pub struct ColdFile {
    cold: Arc<Cold>,
    secret_file: PathBuf,
}

/// What checking a [`ColdFile`] has proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvenRange {
    /// The file holds exactly the nodes that the log has at these indexes, with all their payloads but the erased.
    pub nodes: Range<u64>,
    /// The checkpoint that ends with the last of them.
    pub checkpoint: VerifiedCheckpoint,
    /// How many payloads are gone, each by a record that a trusted key signed.
    pub erased: u64,
    /// Whether the payloads are encrypted and the secret was not at hand. Then only their checksums were checked.
    pub is_locked: bool,
}

impl ProvenRange {
    /// What is proven, as the rest of a sentence.
    pub fn headline(&self) -> String {
        format!("this file holds the log's nodes @{} to @{}, whole", self.nodes.start, self.nodes.end - 1)
    }
}

impl ColdFile {
    /// Opens a file from a log's `segments` folder, or from an archive.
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

    /// The indexes that it claims to hold.
    pub fn range(&self) -> Range<u64> {
        self.cold.nodes()
    }

    /// The checkpoint in it, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.cold.identity().checkpoint
    }

    /// Hashes every node again, and checks that they lead to a root that a trusted key signed.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenRange> {
        let checkpoint = self.check_signatures(keys)?;
        Ok(ProvenRange {
            nodes: self.range(),
            checkpoint,
            erased: self.cold.check()?.erased,
            is_locked: self.cold.is_locked(),
        })
    }

    /// Checks only that trusted keys signed its checkpoint and its erasure records.
    pub fn check_signatures(&self, keys: impl Trusted) -> Result<VerifiedCheckpoint> {
        let checkpoint = self.checkpoint().verify(keys.keys())?;
        self.cold.check_erasers(keys.keys())?;
        Ok(checkpoint)
    }

    /// The same file, with its secret if it is encrypted and the key folder of `keys` has that.
    pub fn unlocked(self, keys: &Location) -> Result<Self> {
        let (secrecy, secret_file) =
            keys.secrecy(self.cold.identity().log, self.cold.identity().encryption)?;
        Ok(Self { cold: Cold::open_alone(self.cold.file().clone(), None, &secrecy)?, secret_file })
    }

    /// Its nodes, in order, once all are known to lead to its checkpoint's root. It ends after an error.
    pub fn nodes(&self) -> Result<impl Iterator<Item = Result<Node>>> {
        if self.cold.is_locked() {
            return Err(KeyError::SecretMissing(self.secret_file.clone()).into());
        }
        let (checked, mut failed) = (self.cold.check()?, false);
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

//! One cold file, with no log at hand.

use std::{ops::Range, path::Path, sync::Arc};

use crate::{
    disk::{Access, File, Files, OsDisk},
    log::{Error, Result},
    node::Node,
    segment::cold::Cold,
    verify::{Checkpoint, Trusted, VerifiedCheckpoint},
};

/// A cold file whose directory has been read. Nothing in it is checked yet.
pub struct ColdFile(Arc<Cold>);

/// What checking a [`ColdFile`] has proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProvenRange {
    /// The file holds exactly the nodes that the log has at these indexes, with all their payloads.
    pub nodes: Range<u64>,
    /// The checkpoint that ends with the last of them.
    pub checkpoint: VerifiedCheckpoint,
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
        Ok(Self(Cold::open_alone(file, None)?))
    }

    /// The indexes that it claims to hold.
    pub fn range(&self) -> Range<u64> {
        self.0.nodes()
    }

    /// The checkpoint in it, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.0.identity().checkpoint
    }

    /// Hashes every node again, and checks that they lead to a root that a trusted key signed.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenRange> {
        let checkpoint = self.checkpoint().verify(keys)?;
        self.0.check()?;
        Ok(ProvenRange { nodes: self.range(), checkpoint })
    }

    /// Its nodes, in order, once all are known to lead to its checkpoint's root. It ends after an error.
    pub fn nodes(&self) -> Result<impl Iterator<Item = Result<Node>>> {
        let (checked, mut failed) = (self.0.check()?, false);
        Ok(self.0.blocks().flat_map(move |block| {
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

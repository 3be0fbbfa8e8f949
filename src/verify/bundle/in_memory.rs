//! A bundle that is held in memory, and gives all its nodes at once.

use std::io::Cursor;

use super::{
    file::{BundleFile, ProvenBundle},
    magic::Magic,
};
use crate::{
    node::Node,
    verify::{checkpoint::Checkpoint, error::VerifyError, key::Trusted},
};

/// An unverified claim that some nodes are in a log, and that they are a whole run, a node with all its causes, or an
/// ancestor and its descendant. A [`BundleFile`] checks the same without holding the nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    checkpoint: Checkpoint,
    bytes: Vec<u8>,
}

impl Bundle {
    /// Returns whether `bytes` start like a bundle file of any kind and version.
    pub fn is_start(bytes: &[u8]) -> bool {
        bytes.starts_with(Magic::START)
    }

    /// Takes a bundle's bytes without verifying them. It fails as [`BundleFile::open`] does.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, VerifyError> {
        Ok(Self {
            checkpoint: BundleFile::open(Cursor::new(bytes))?.checkpoint().clone(),
            bytes: bytes.into(),
        })
    }

    /// Returns the contents of the bundle's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }

    /// Returns the checkpoint that the bundle carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Verifies the bundle, and returns it with all its nodes. It fails as [`BundleFile::verify`] does.
    pub fn verify(&self, keys: impl Trusted) -> Result<ProvenBundle, VerifyError> {
        BundleFile::open(Cursor::new(&self.bytes))?.verify(keys, usize::MAX)
    }

    /// Returns the bundle's nodes without checking any signature, so anyone may have made them. It fails if the bundle
    /// is malformed, or if the nodes do not match the bundle's checkpoint or its claim.
    pub fn unverified_nodes(&self) -> Result<Vec<Node>, VerifyError> {
        let mut nodes = Vec::new();
        BundleFile::open(Cursor::new(&self.bytes))?.each_node(&[], |node| {
            nodes.push(node);
            Ok::<_, VerifyError>(())
        })?;
        Ok(nodes)
    }
}

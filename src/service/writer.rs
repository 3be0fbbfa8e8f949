//! The handle with which a Rust program appends to a folder.

use std::{ops::Deref, sync::Arc};

use super::{open_log::OpenLog, reader::Reader};
use crate::{
    error::Result,
    log::{Epoch, FolderWriter},
};
#[cfg(feature = "history")]
use crate::{
    exchange::{self, AdoptOptions, Adopted, Peer},
    history,
    log::Receipt,
    node::NodeId,
};

/// Appends to a log, and keeps it sealed, cosigned and compacted in the background.
///
/// It dereferences to a [`FolderWriter`], which has `append`, `commit`, `submit` and `seal`. Dropping it seals what it
/// wrote. [`Writer::close`] does the same, and returns any error.
pub struct Writer {
    log: OpenLog,
    writer: Arc<FolderWriter>,
}

impl Writer {
    pub(super) fn open(log: OpenLog) -> Result<Self> {
        Ok(Self { writer: log.writer()?, log })
    }

    /// Opens the same log for reading. It fails if the log's files cannot be read.
    pub fn reader(&self) -> Result<Reader> {
        self.writer.reader().map(Reader)
    }

    /// Commits what is queued, seals it, asks the witnesses to cosign, and returns the last epoch. If segments are due
    /// for compaction, it compacts one of them. It fails only if sealing does, and every receipt stays valid even then.
    pub fn close(self) -> Result<Epoch> {
        Ok(self.log.close()?.expect("the writer is open until now"))
    }
}

#[cfg(feature = "history")]
impl Writer {
    /// Starts a new run that inherits all that led to `from`, as [`history::fork`] does. It fails if the name is taken.
    pub fn fork(&self, from: NodeId, run: &str) -> Result<Receipt> {
        history::fork(self, from, run)
    }

    /// Appends the sealed nodes of another log that this one lacks, as [`exchange::adopt`] does. It fails if that log
    /// sends data that does not match its signed checkpoint.
    pub fn adopt(&self, peer: &Peer, options: &AdoptOptions<'_>) -> Result<Adopted> {
        exchange::adopt(self, peer, options)
    }
}

impl Deref for Writer {
    type Target = FolderWriter;

    fn deref(&self) -> &FolderWriter {
        &self.writer
    }
}

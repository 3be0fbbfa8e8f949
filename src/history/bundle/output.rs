//! Writing a bundle's values as they are made.

use std::{borrow::Cow, io::Write, path::Path};

use serde::Serialize;

use crate::{
    disk::error::DiskError,
    error::{ProofError, Result},
    history::query::Query,
    log::FolderReader,
    node::{Field, Node},
    verify::{
        bundle::{Magic, packer::Packer},
        citation,
    },
};

const PIECE_BYTES: usize = 256 << 10;

/// The payloads that a bundle reveals. By default it reveals none, but for the `meta` of citations, which has only a
/// header and hashes.
#[derive(Clone, Debug, Default)]
pub struct Reveal {
    /// The payload fields to reveal.
    pub fields: Vec<Field>,
    /// The query that a node must match for its payloads to be revealed.
    pub only: Query,
}

/// A bundle that is being written.
pub(super) struct Output<'a> {
    out: &'a mut dyn Write,
    piece: Vec<u8>,
    /// How many more bytes the bundle may have.
    room: u64,
    packer: Packer,
    reveal: &'a Reveal,
}

impl<'a> Output<'a> {
    /// Starts a bundle of at most `room` bytes. It fails if payloads are to be revealed and cannot be decrypted.
    pub fn new(
        reader: &FolderReader,
        magic: Magic,
        packer: Packer,
        reveal: &'a Reveal,
        room: u64,
        out: &'a mut dyn Write,
    ) -> Result<Self> {
        if !reveal.fields.is_empty() {
            reader.folder.check_unlocked()?;
        }
        Ok(Self { out, piece: magic.line().into(), room, packer, reveal })
    }

    /// Starts a list, whose items are the next values.
    pub fn list(&mut self, items: usize) {
        rmp::encode::write_array_len(&mut self.piece, items as u32).expect("a vector takes any write");
    }

    pub fn value(&mut self, value: &impl Serialize) -> Result<()> {
        rmp_serde::encode::write(&mut self.piece, value).expect("a vector takes any write");
        self.write_from(PIECE_BYTES)
    }

    /// Adds a node, with the payloads that are to be revealed of it.
    pub fn node(&mut self, node: &Node) -> Result<()> {
        let Reveal { fields, only } = self.reveal;
        let mut revealed =
            Cow::from(if !fields.is_empty() && only.matches(node) { &fields[..] } else { &[] });
        if node.header.kind == citation::KIND && node.meta().and_then(citation::parse).is_some() {
            revealed.to_mut().push(Field::Meta);
        }
        self.packer.push(node, &revealed, &mut self.piece);
        self.write_from(PIECE_BYTES)
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_from(0)
    }

    /// Writes what has gathered, if that is at least `bytes`.
    fn write_from(&mut self, bytes: usize) -> Result<()> {
        if self.piece.len() >= bytes {
            self.room = self.room.checked_sub(self.piece.len() as u64).ok_or(ProofError::BundleTooLarge)?;
            self.out.write_all(&self.piece).map_err(DiskError::at("write", Path::new("the bundle")))?;
            self.piece.clear();
        }
        Ok(())
    }
}

//! Consecutive nodes in memory, in the same form whichever tier they came from.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{
    body::spell_covers,
    cipher::Secrecy,
    damage::{Affected, Damage},
    head::Head,
    position::Position,
};
use crate::node::{Remains, erasure::Erasures};

/// The number of bytes of frames that one thread hashes at a time: enough to fill the SIMD lanes, and few enough to stay in
/// its cache.
pub(crate) const GROUP_BYTES: u64 = 512 << 10;

/// How much of each node in a frame is to be read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// Read only each node's parents and header, and no payloads.
    Heads,
    /// Read each node's parents, header and id. From a file that stores no ids, the bodies are read instead, so that
    /// the ids can be computed.
    Ids,
    Whole,
}

/// Consecutive nodes in memory, from any tier. A frame's contents are trusted only after [`Frame::check`].
#[derive(Clone)]
pub(crate) struct Frame {
    /// The path of the file that the frame was read from. Damage reports name it, together with `offset`.
    pub(super) file: Arc<Path>,
    pub(super) offset: u64,
    pub start: Position,
    pub end: Position,
    pub(super) sections: Sections,
    /// The checksum of the ids and heads, and the checksum of the bodies. A frame from a cold file has none, because it
    /// was checked as it was read.
    pub(super) checksums: Option<[u32; 2]>,
    pub(super) secrecy: Secrecy,
    /// The bodies of an encrypted hot frame, decrypted on first use. Without the secret, they hold only each node's
    /// nonce and payload commitments.
    pub(super) opened: OnceLock<Option<Bytes>>,
    /// The erasure records in the frame's cold file, if the bodies were read.
    pub(super) carried: Option<Arc<Erasures>>,
}

/// A frame's bytes: the ids if there are any, then the heads, then the bodies if they were read.
#[derive(Clone)]
pub(super) struct Sections {
    pub bytes: Bytes,
    pub ids_end: usize,
    pub heads_end: usize,
}

impl Frame {
    pub fn nodes(&self) -> Range<u64> {
        self.start.size..self.end.size
    }

    /// Returns whether the frame came from a hot file, so that its positions are offsets in that file.
    pub fn is_hot(&self) -> bool {
        self.checksums.is_some()
    }

    /// Verifies a hot frame's checksum of its ids and heads and, at [`Depth::Whole`], that of its bodies. It fails if a
    /// checksum does not match.
    pub fn check(&self, depth: Depth) -> Result<(), Damage> {
        let Some([heads_crc, bodies_crc]) = self.checksums else { return Ok(()) };
        let (heads, bodies) = self.sections.bytes.split_at(self.sections.heads_end);
        if crc32fast::hash(heads) == heads_crc
            && (depth < Depth::Whole || crc32fast::hash(bodies) == bodies_crc)
        {
            Ok(())
        } else {
            Err(self.damage(Affected::Among(self.nodes()), "the checksum does not match"))
        }
    }

    /// Returns the ids that are stored with the nodes: either all of them, or none.
    pub fn ids(&self) -> &[[u8; 32]] {
        self.sections.bytes[..self.sections.ids_end].as_chunks().0
    }

    /// Returns the nodes' bodies (seeds and payloads), concatenated. It fails if encrypted bodies do not decrypt, or
    /// their covers are malformed.
    pub fn bodies(&self) -> Result<&[u8], Damage> {
        self.bodies_in().map(|(owner, start)| &owner[start..])
    }

    /// Returns the buffer that holds the bodies, and the offset in it at which they start.
    pub(super) fn bodies_in(&self) -> Result<(&Bytes, usize), Damage> {
        if !self.secrecy.is_encrypted() || !self.is_hot() {
            return Ok((&self.sections.bytes, self.sections.heads_end));
        }
        let open = || {
            let stored = &self.sections.bytes[self.sections.heads_end..];
            let (covers, sealed) = stored.split_at_checked(Remains::COVER_BYTES * self.ids().len())?;
            let bodies = self
                .secrecy
                .cipher
                .as_ref()
                .map_or_else(|| spell_covers(covers), |cipher| cipher.open(covers, sealed));
            bodies.map(Bytes::from)
        };
        let opened = self.opened.get_or_init(open).as_ref();
        opened
            .map(|bodies| (bodies, 0))
            .ok_or_else(|| self.damage(Affected::Among(self.nodes()), "its payloads do not decrypt"))
    }

    pub(super) fn head_bytes(&self) -> &[u8] {
        &self.sections.bytes[self.sections.ids_end..self.sections.heads_end]
    }

    pub fn heads(&self) -> impl Iterator<Item = Result<Head<'_>, Damage>> {
        let mut heads = self.head_bytes();
        let last = self.end.size - 1;
        self.nodes().map(move |index| {
            let head = Head::decode(index, &mut heads).filter(|_| index < last || heads.is_empty());
            head.ok_or_else(|| self.malformed(index))
        })
    }

    /// Returns the head (source, parents and header) of node `index`, which must be in this frame. It fails if that
    /// head or an earlier one in the frame is malformed.
    pub fn head(&self, index: u64) -> Result<Head<'_>, Damage> {
        self.pick(self.heads(), index)
    }

    pub(super) fn pick<T>(
        &self,
        mut items: impl Iterator<Item = Result<T, Damage>>,
        index: u64,
    ) -> Result<T, Damage> {
        for _ in self.start.size..index {
            items.next().transpose()?;
        }
        items.next().unwrap_or_else(|| Err(self.malformed(index)))
    }

    pub fn damage(&self, nodes: Affected, cause: impl Into<String>) -> Damage {
        Damage::new(&self.file, self.offset, nodes, cause)
    }

    pub(super) fn malformed(&self, index: u64) -> Damage {
        self.damage(Affected::Among(index..self.end.size), "a record is malformed")
    }
}

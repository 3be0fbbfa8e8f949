//! Access to another log through its folder, its server or its published tiles.

use crate::error::NetworkError;
use std::{
    mem,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{
    api::{
        Answers, Export, Local,
        call::{Call, Emit},
    },
    disk::error::DiskError,
    error::{ConsistencyError, Error, ExchangeError, FolderError, Result},
    log::{DEFAULT_FOLDER, FolderReader, Location, layout::CONFIG},
    merkle::{
        hash::Hash,
        size::TreeSize,
        subtrees::Subtrees,
        tiles::{BadTile, TileReader, TileSource},
    },
    node::{Node, lanes},
    object_store::site::{FolderSite, Site},
    publish,
    segment::frame::GROUP_BYTES,
    verify::{Checkpoint, ForkProof, VerifiedCheckpoint, VerifierKey},
};

/// Another log, reached through its folder, its server or its published tiles.
pub struct Peer {
    place: String,
    way: Way,
    pub(super) may_be_stored_unencrypted: bool,
    /// What [`Self::switches`] returned when the last checkpoint was fetched.
    switches_at_checkpoint: AtomicUsize,
}

enum Way {
    Folder(Box<(Location, FolderReader)>),
    Tiles(FolderSite),
    #[cfg(feature = "net")]
    Http(crate::client::remote::Client),
}

impl Peer {
    /// Opens the log or the published tiles at a URL or in a folder. Only a server needs a token, and only for reading
    /// more than hashes.
    ///
    /// It fails if the URL is invalid, or if the folder holds neither tiles nor a log that can be opened.
    #[cfg_attr(not(feature = "net"), allow(unused_variables))]
    pub fn at(place: &str, token: Option<&str>) -> Result<Self> {
        #[cfg(feature = "net")]
        if crate::http::is_url(place) {
            let client = crate::client::remote::Client::new(place, token)?;
            return Ok(Self::new(client.url().into(), Way::Http(client)));
        }
        let folder =
            Path::new(place).canonicalize().map_err(|_| Error::Folder(FolderError::NoLog(place.into())))?;
        if folder.join("checkpoint").is_file()
            && !folder.join(DEFAULT_FOLDER).exists()
            && !folder.join(CONFIG).exists()
        {
            return Ok(Self::new(folder.display().to_string(), Way::Tiles(FolderSite(folder))));
        }
        let inner = Some(folder.join(DEFAULT_FOLDER)).filter(|inner| inner.is_dir());
        Self::of(&Location::at(inner.unwrap_or(folder)))
    }

    /// Opens a log on this machine as a peer. It fails if the log cannot be opened for reading.
    pub fn of(log: &Location) -> Result<Self> {
        let reader = log.reader()?;
        Ok(Self::new(log.dir().display().to_string(), Way::Folder((log.clone(), reader).into())))
    }

    fn new(place: String, way: Way) -> Self {
        Self { place, way, may_be_stored_unencrypted: false, switches_at_checkpoint: AtomicUsize::new(0) }
    }

    /// Allows an unencrypted log to adopt this peer's nodes even if the peer is encrypted, and so to store them in
    /// clear text.
    #[must_use]
    pub fn allow_unencrypted(self) -> Self {
        Self { may_be_stored_unencrypted: true, ..self }
    }

    /// Returns the peer's URL or folder path.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// Fetches and verifies the peer's latest checkpoint.
    ///
    /// It fails if the peer is unreachable or has no checkpoint, or if none of `keys` signed the checkpoint.
    pub fn checkpoint(&self, keys: &[VerifierKey]) -> Result<VerifiedCheckpoint> {
        Ok(self.unverified_checkpoint(TreeSize(0))?.verify(keys)?)
    }

    /// Returns the peer's latest checkpoint as [`Self::checkpoint`] does, which is the largest that any of its servers has. It
    /// fails if that has fewer than the `seen` nodes and some server cannot be asked.
    pub(super) fn checkpoint_since(
        &self,
        keys: &[VerifierKey],
        seen: TreeSize,
    ) -> Result<VerifiedCheckpoint> {
        Ok(self.unverified_checkpoint(seen)?.verify(keys)?)
    }

    #[cfg_attr(not(feature = "net"), allow(unused_variables))]
    pub(super) fn unverified_checkpoint(&self, seen: TreeSize) -> Result<Checkpoint> {
        if let Way::Folder(log) = &self.way {
            log.1.refresh()?;
        }
        let text =
            self.fetch("checkpoint")?.ok_or_else(|| ExchangeError::NoCheckpoint(self.place.clone()))?;
        let checkpoint: Checkpoint = String::from_utf8_lossy(&text).parse()?;
        let larger = match &self.way {
            #[cfg(feature = "net")]
            Way::Http(client) => match client.find_larger_checkpoint(checkpoint.size()) {
                // Only the server that is down can tell whether this is a rollback.
                Err(error) if checkpoint.size() < seen => return Err(error),
                found => found.ok().flatten(),
            },
            _ => None,
        };
        self.switches_at_checkpoint.store(self.switches(), Relaxed);
        Ok(larger.unwrap_or(checkpoint))
    }

    /// Returns how often requests have gone over to another of the peer's servers.
    fn switches(&self) -> usize {
        match &self.way {
            #[cfg(feature = "net")]
            Way::Http(client) => client.switches(),
            _ => 0,
        }
    }

    /// Returns a reader of the Merkle tree under one of the peer's checkpoints.
    ///
    /// It fails if the peer's tiles cannot be fetched, or do not lead to the checkpoint's root.
    pub fn tree(&self, checkpoint: &Checkpoint) -> Result<TileReader<'_, Self>> {
        TileReader::new(self, checkpoint.tree())
    }

    /// Checks that the peer's checkpoint `new` extends `old`, which must not be the larger of the two.
    pub(super) fn check_extends(&self, new: &VerifiedCheckpoint, old: &Checkpoint) -> Result<()> {
        let fork = match new.size() == old.size() {
            true => ForkProof::between(old, new, &[][..]).unwrap_or_else(|never| match never {}),
            false => ForkProof::between(old, new, &self.tree(new)?)?,
        };
        fork.map_or(Ok(()), |proof| Err(fork_error(proof, new.key())))
    }

    /// Calls `take` with each exported node, once the node is shown to be in the tree, until `take` returns `false`.
    pub(super) fn proven_nodes(
        &self,
        export: &Export,
        tree: &TileReader<'_, Self>,
        mut take: impl FnMut(Node) -> Result<bool>,
    ) -> Result<()> {
        let mut next = export.from;
        let is_range = export.run.is_none() && export.node.is_none();
        let mut check = |nodes: Vec<Node>| {
            for (id, node) in lanes::computed_ids(&nodes).into_iter().zip(nodes) {
                let is_in_order = node.index.0 == next || node.index.0 > next && !is_range;
                if !is_in_order
                    || id != Some(node.id)
                    || tree.subtree(0, node.index.0)? != Hash::leaf(&node.id.0)
                {
                    return Err(self.disbelieve(format!("node @{} is not the one in its tree", node.index)));
                }
                next = node.index.0 + 1;
                if !take(node)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        // Nodes wait until there are enough to be hashed together.
        let mut waiting = Vec::new();
        let mut bytes = 0;
        let mut outcome = Ok(true);
        let answered = self.answer(
            export,
            Emit::Each(&mut |node| {
                match node {
                    Ok(node) => {
                        bytes += node.approximate_bytes();
                        waiting.push(node);
                        if bytes >= GROUP_BYTES || export.node.is_some() {
                            bytes = 0;
                            outcome = check(mem::take(&mut waiting));
                        }
                    }
                    Err(error) => outcome = check(mem::take(&mut waiting)).and(Err(error)),
                }
                matches!(outcome, Ok(true))
            }),
        );
        let wants_more = outcome? && check(waiting)?;
        answered?;
        match wants_more && is_range && export.to.is_some_and(|to| next < to) {
            true => Err(self.disbelieve(format!("node @{next} was left out"))),
            false => Ok(()),
        }
    }

    /// Returns the error for data that does not match the peer's checkpoint. That accuses the peer only if the data is from the
    /// server that gave the checkpoint, since another may be a replica that lags.
    pub(super) fn disbelieve(&self, cause: impl ToString) -> Error {
        if self.switches() != self.switches_at_checkpoint.load(Relaxed) {
            let cause =
                "the server that gave the checkpoint stopped answering, and the next one is behind it".into();
            return NetworkError::Unreachable { place: self.place.clone(), cause }.into();
        }
        Error::Exchange(ExchangeError::BadPeer { place: self.place.clone(), cause: cause.to_string() })
    }
}

/// Returns the error for two conflicting checkpoints: `Forked` if `key` signed both, and `Rewritten` otherwise. Two
/// keys of one log may disagree too, but that is no evidence against either.
pub(super) fn fork_error(proof: ForkProof, key: &VerifierKey) -> Error {
    if proof.verify(key).is_ok() {
        Error::Consistency(ConsistencyError::Forked(proof.into()))
    } else {
        Error::Consistency(ConsistencyError::Rewritten(proof.smaller.size()))
    }
}

impl TileSource for Peer {
    type Error = Error;

    fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match &self.way {
            Way::Folder(log) => publish::read(&log.1, path),
            Way::Tiles(site) => {
                Ok(site.get(path).map_err(DiskError::at("read", &site.0.join(path)))?.map(|(bytes, _)| bytes))
            }
            #[cfg(feature = "net")]
            Way::Http(client) => client.public(path),
        }
    }

    fn blame(&self, cause: BadTile) -> Error {
        self.disbelieve(cause)
    }
}

impl Answers for Peer {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        match &self.way {
            Way::Folder(log) => {
                // The log's segments may have been compacted, or its epochs may have grown.
                log.1.refresh()?;
                Local::new(&log.0, &log.1).answer(call, emit)
            }
            Way::Tiles(_) => Err(ExchangeError::OnlyHashes(self.place.clone()).into()),
            #[cfg(feature = "net")]
            Way::Http(client) => client.answer(call, emit),
        }
    }
}

//! The logs that this one synchronises with. Each has a file in the log's folder, and its token is in the key folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::peer::Peer;
use crate::{
    disk::absent_as_none,
    error::{ExchangeError, LookupError, Result},
    log::{
        Location,
        config::{read_note, to_json},
        folder::Folder,
        layout::PEERS,
    },
    verify::VerifierKey,
};

/// A log that this one adopts from and compares with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownPeer {
    /// The peer's name, which also prefixes the runs and keys that are adopted from it.
    pub name: String,
    /// The peer's folder, or the URLs of its servers.
    pub url: String,
    /// The verifier keys that are trusted for the peer.
    pub keys: Vec<VerifierKey>,
    /// Whether to adopt from the peer even if it is encrypted and this log is not.
    #[serde(default)]
    pub allow_unencrypted: bool,
}

impl KnownPeer {
    /// Opens the peer, with `token` or else with the token that was stored for it. It fails as [`Peer::at`] does.
    pub fn open(&self, log: &Location, token: Option<&str>) -> Result<Peer> {
        let folder = log.folder()?;
        let stored = match token_path(&folder, self) {
            Ok(path) if token.is_none() => folder.files.read_if_present(&path)?,
            _ => None,
        };
        let stored = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let peer = Peer::at(&self.url, token.or(stored.as_deref()))?;
        Ok(if self.allow_unencrypted { peer.allow_unencrypted() } else { peer })
    }
}

fn hashed(text: &str) -> String {
    format!("{:.16}", blake3::hash(text.as_bytes()).to_hex())
}

fn peer_path(folder: &Folder, name: &str) -> PathBuf {
    folder.path(PEERS).join(hashed(name))
}

/// Returns where a peer's token is kept. That depends on its URL, so that a token is never sent to another.
fn token_path(folder: &Folder, peer: &KnownPeer) -> Result<PathBuf> {
    Ok(folder.keys()?.token_path(&hashed(&format!("{}:{}", peer.name, peer.url))))
}

/// Returns the log's peers, by name. It fails if the log's folder cannot be read.
pub fn list(log: &Location) -> Result<Vec<KnownPeer>> {
    let folder = log.folder()?;
    let dir = folder.path(PEERS);
    let mut peers = Vec::<KnownPeer>::new();
    for name in absent_as_none(folder.files.list(&dir))?.unwrap_or_default() {
        if !name.ends_with(".tmp") {
            peers.extend(read_note(&folder.files, &dir.join(name))?);
        }
    }
    peers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(peers)
}

/// Returns the peer with this name. It fails if there is none.
pub fn find(log: &Location, name: &str) -> Result<KnownPeer> {
    let folder = log.folder()?;
    read_note(&folder.files, &peer_path(&folder, name))?
        .ok_or_else(|| LookupError::NoPeer(name.into()).into())
}

/// Adds a peer, or replaces the one of that name. A `token` for it is stored in the key folder.
///
/// It fails if the name cannot prefix a run, or if the peer's folder or URL is invalid. The peer's servers are not asked.
pub fn add(log: &Location, peer: KnownPeer, token: Option<&str>) -> Result<()> {
    if peer.name.is_empty() || peer.name.contains([':', '>']) {
        return Err(ExchangeError::InvalidSourceName.into());
    }
    let peer = KnownPeer { url: Peer::at(&peer.url, None)?.place().into(), ..peer };
    let folder = log.folder()?;
    if let Some(token) = token {
        log.outside_key_dir()?;
        folder.keys()?.create()?;
        folder.files.replace(&token_path(&folder, &peer)?, token.as_bytes())?;
    }
    if let Some(old) = find(log, &peer.name).ok().filter(|old| old.url != peer.url) {
        forget_token(&folder, &old)?;
    }
    folder.files.create_dirs(&folder.path(PEERS))?;
    folder.files.replace(&peer_path(&folder, &peer.name), &to_json(&peer)?)?;
    log.update_standby()
}

/// Removes the peer with this name, and its token. What was adopted from it stays. It fails if there is no such peer.
pub fn remove(log: &Location, name: &str) -> Result<()> {
    let folder = log.folder()?;
    forget_token(&folder, &find(log, name)?)?;
    folder.files.discard(&peer_path(&folder, name))?;
    log.update_standby()
}

fn forget_token(folder: &Folder, peer: &KnownPeer) -> Result<()> {
    token_path(folder, peer).map_or(Ok(()), |path| Ok(folder.files.remove(&path)?))
}

//! What a successor needs besides the nodes: the settings, the hashes of the tokens, the peers and the list of keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    disk::absent_as_none,
    error::{Result, top::unless_damaged},
    log::{
        config::Config,
        folder::Folder,
        layout::{PEERS, TOKENS},
    },
    verify::VerifierKey,
};

/// The text of each file in one of a log's subfolders, by its name.
type Texts = BTreeMap<String, String>;

/// The object in a standby store that holds a primary's settings. The head's signature covers its hash.
#[derive(Serialize, Deserialize)]
pub(crate) struct CarriedSettings {
    pub config: Config,
    /// Every key that the log has had, by which a takeover checks the archive.
    pub keys: Vec<VerifierKey>,
    pub tokens: Texts,
    pub peers: Texts,
    /// Whether an erasure may be unfinished.
    pub is_erasing: bool,
}

impl CarriedSettings {
    /// Reads a primary's settings, of which `config` is the current `log.json`.
    pub fn read(folder: &Folder, config: Config) -> Result<Self> {
        Ok(Self {
            config: Config { term: None, ..config },
            keys: unless_damaged(folder.epochs()?.keys())?.unwrap_or_default(),
            tokens: read_folder(folder, TOKENS)?,
            peers: read_folder(folder, PEERS)?,
            is_erasing: folder.has_erasure_notes()?,
        })
    }

    /// Makes these the folder's only tokens, and adds these peers to its own. Returns how many other tokens it had.
    pub fn install_files(&self, folder: &Folder) -> Result<u64> {
        let dropped = drop_tokens(folder, |id| !self.tokens.contains_key(id))?;
        for (part, texts) in [(TOKENS, &self.tokens), (PEERS, &self.peers)] {
            let own = read_folder(folder, part)?;
            let is_new =
                |&(name, text): &(&String, &String)| !name.contains('/') && own.get(name) != Some(text);
            for (name, text) in texts.iter().filter(is_new) {
                folder.files.create_dirs(&folder.path(part))?;
                folder.files.replace(&folder.path(part).join(name), text.as_bytes())?;
            }
        }
        Ok(dropped)
    }
}

/// Durably deletes the folder's tokens whose ids `is_dropped` accepts, and returns how many there were.
pub(crate) fn drop_tokens(folder: &Folder, is_dropped: impl Fn(&str) -> bool) -> Result<u64> {
    let mut dropped = 0;
    for id in read_folder(folder, TOKENS)?.keys().filter(|id| is_dropped(id)) {
        folder.files.discard(&folder.path(TOKENS).join(id))?;
        dropped += 1;
    }
    Ok(dropped)
}

/// Reads the files in a subfolder, except those that are being written or deleted.
fn read_folder(folder: &Folder, part: &str) -> Result<Texts> {
    let dir = folder.path(part);
    let mut texts = Texts::new();
    for name in absent_as_none(folder.files.list(&dir))?.unwrap_or_default() {
        if !name.ends_with(".tmp")
            && let Some(bytes) = folder.files.read_if_present(&dir.join(&name))?
            && !bytes.is_empty()
        {
            texts.insert(name, String::from_utf8_lossy(&bytes).into());
        }
    }
    Ok(texts)
}

//! The state that a folder of pages keeps from its last sync or checkout.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::store::PageStore;
use crate::{
    disk::{Replacement, error::DiskError},
    error::{Error, Fault, PageError, Result},
    ingest::Input,
    log::config::to_json,
    node::{NodeId, Value},
};

pub(super) const BASES: &str = ".stepseal-pages";

/// A folder whose files mirror pages. A file's path within the folder is its page's path.
pub struct PageFolder {
    pub(super) dir: PathBuf,
    /// Each file's version at the last sync or checkout, or `None` if there has been neither.
    pub(super) bases: Option<BTreeMap<String, Base>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Base {
    version: NodeId,
    /// The hash of the file's text at its last sync or checkout. The log may have masked or erased the text since.
    hash: String,
}

impl Base {
    pub(super) fn of(version: NodeId, text: &str) -> Self {
        Self { version, hash: blake3::keyed_hash(&version.0, text.as_bytes()).to_string() }
    }
}

impl PageFolder {
    /// Opens the folder of pages at `dir`, which need not exist yet. It fails if the folder's hidden state file exists
    /// but cannot be read or parsed.
    pub fn at(dir: &Path) -> Result<Self> {
        let file = dir.join(BASES);
        let read = || Ok::<_, Error>(Input::open(&file)?.read_value()?.decode()?);
        let bases = file.exists().then(read).transpose();
        let afresh = |error: Error| {
            Error::from(PageError::BadSyncState { file: file.clone(), cause: error.to_string() })
        };
        Ok(Self { dir: dir.into(), bases: bases.map_err(afresh)? })
    }

    pub(super) fn base(&self, path: &str) -> Option<NodeId> {
        self.last_seen(path).map(|base| base.version)
    }

    pub(super) fn last_seen(&self, path: &str) -> Option<&Base> {
        self.bases.as_ref()?.get(path)
    }

    pub(super) fn tracked(&self) -> impl Iterator<Item = &String> {
        self.bases.iter().flat_map(BTreeMap::keys)
    }

    /// Replaces `error` with a clearer one if its cause is that the folder was synced with another log.
    pub(super) fn explain(&self, log: &impl PageStore, error: Error) -> Error {
        let is_unknown = |base: &Base| log.lacks_node(base.version);
        if error.fault() != Fault::Input || !self.bases.iter().flat_map(BTreeMap::values).any(is_unknown) {
            return error;
        }
        let file = self.dir.join(BASES);
        Error::from(PageError::SyncedElsewhere(file))
    }

    pub(super) fn keep_bases(&mut self, bases: BTreeMap<String, Base>) -> Result<()> {
        if self.bases.as_ref() != Some(&bases) {
            replace(&self.dir.join(BASES), &to_json(&Value::encode(&bases)?)?)?;
        }
        self.bases = Some(bases);
        Ok(())
    }
}

/// Writes a file atomically. A new file is accessible only to its owner, as the log is.
pub(super) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(stage(path, contents)?.commit().map_err(DiskError::at("write", path))?)
}

pub(super) fn stage(path: &Path, contents: &[u8]) -> Result<Replacement> {
    Ok(Replacement::stage(path, contents, 0o600).map_err(DiskError::at("write", path))?)
}

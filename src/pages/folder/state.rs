//! What a folder of pages remembers of its last sync.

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

/// A folder whose files are pages, named by their paths in it.
pub struct PageFolder {
    pub(super) dir: PathBuf,
    /// None if it was never synced or checked out.
    pub(super) bases: Option<BTreeMap<String, Base>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Base {
    version: NodeId,
    /// Of the file's text then, which the log may have masked or erased since.
    hash: String,
}

impl Base {
    pub(super) fn of(version: NodeId, text: &str) -> Self {
        Self { version, hash: blake3::keyed_hash(&version.0, text.as_bytes()).to_string() }
    }
}

impl PageFolder {
    /// The one at a path, which need not exist yet.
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

    /// Says so if the cause is that the folder was synced with another log.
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

/// Writes a file whole or not at all. A new one is for its owner alone, as the log is.
pub(super) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(stage(path, contents)?.commit().map_err(DiskError::at("write", path))?)
}

pub(super) fn stage(path: &Path, contents: &[u8]) -> Result<Replacement> {
    Ok(Replacement::stage(path, contents, 0o600).map_err(DiskError::at("write", path))?)
}

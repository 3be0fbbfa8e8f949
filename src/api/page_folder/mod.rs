//! Pages as a folder of files.
//!
//! A hidden file there says which version each file was when it was last synced or checked out. That tells an edit
//! from a stale copy, and a deleted file from a page that was written since.

mod checkout;
mod sync;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{call::Answers, lists::Show};
use crate::{
    disk::{Replacement, error::DiskError},
    error::{Error, Fault, PageError, Result},
    ingest::Input,
    log::config::to_json,
    node::{NodeId, Value},
};

pub use checkout::CheckedOut;

const BASES: &str = ".stepseal-pages";

/// A folder whose files are pages, named by their paths in it.
pub struct PageFolder {
    dir: PathBuf,
    /// None if it was never synced or checked out.
    bases: Option<BTreeMap<String, Base>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Base {
    version: NodeId,
    /// Of the file's text then, which the log may have masked or erased since.
    hash: String,
}

impl Base {
    fn of(version: NodeId, text: &str) -> Self {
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

    fn base(&self, path: &str) -> Option<NodeId> {
        self.last_seen(path).map(|base| base.version)
    }

    fn last_seen(&self, path: &str) -> Option<&Base> {
        self.bases.as_ref()?.get(path)
    }

    fn tracked(&self) -> impl Iterator<Item = &String> {
        self.bases.iter().flat_map(BTreeMap::keys)
    }

    /// Says so if the cause is that the folder was synced with another log.
    fn explain(&self, log: &impl Answers, error: Error) -> Error {
        let is_unknown = |Base { version: id, .. }: &Base| {
            log.one(&Show { node: id.to_string() }).is_err_and(|error| error.fault() == Fault::Input)
        };
        if error.fault() != Fault::Input || !self.bases.iter().flat_map(BTreeMap::values).any(is_unknown) {
            return error;
        }
        let file = self.dir.join(BASES);
        Error::from(PageError::SyncedElsewhere(file))
    }

    fn keep_bases(&mut self, bases: BTreeMap<String, Base>) -> Result<()> {
        if self.bases.as_ref() != Some(&bases) {
            replace(&self.dir.join(BASES), &to_json(&Value::encode(&bases)?)?)?;
        }
        self.bases = Some(bases);
        Ok(())
    }
}

/// Writes a file whole or not at all. A new one is for its owner alone, as the log is.
fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(stage(path, contents)?.commit().map_err(DiskError::at("write", path))?)
}

fn stage(path: &Path, contents: &[u8]) -> Result<Replacement> {
    Ok(Replacement::stage(path, contents, 0o600).map_err(DiskError::at("write", path))?)
}

//! A log's archive, as its segments read it.

use std::{io, ops::Range, path::PathBuf, sync::Arc};

use bytes::Bytes;

use super::{
    damage::{Affected, Damage},
    error::{Error, Result},
};
use crate::{
    disk::{absent_as_none, error::DiskError},
    object_store::Store,
};

/// Reaches the log's archive, when that is first needed.
pub(crate) type Connect = Arc<dyn Fn() -> Result<Remote> + Send + Sync>;

/// A store whose errors name their objects.
#[derive(Clone)]
pub(crate) struct Remote {
    pub url: String,
    pub store: Arc<dyn Store>,
}

impl Remote {
    /// The action in the error for an object whose whole archive is not there.
    pub const ABSENT: &str = "find";

    /// The object that says whose archive it is.
    pub const NAMEPLATE: &str = "archive.json";

    /// An object's URL, as errors hold it.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.url).into()
    }

    pub fn damage(&self, name: &str, nodes: Affected, cause: impl Into<String>) -> Damage {
        Damage::new(&self.path(name), 0, nodes, cause)
    }

    /// The error for an object that is not there. If the archive itself is not, nothing is known to be lost.
    pub fn missing(&self, name: &str, nodes: Affected) -> Error {
        let away = format!(
            "there is no {} there; mount the archive, or tell the log its new place",
            Self::NAMEPLATE
        );
        match self.size(Self::NAMEPLATE) {
            Ok(Some(_)) => self.damage(name, nodes, "the object is missing").into(),
            Ok(None) => DiskError::at(Self::ABSENT, &self.path(name))(io::Error::other(away)).into(),
            Err(error) => error,
        }
    }

    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(absent_as_none(self.store.size(name).map_err(DiskError::at("read", &self.path(name))))?)
    }

    /// Exactly this range of an object that holds `nodes`.
    pub fn read(&self, name: &str, range: Range<u64>, nodes: &Affected) -> Result<Bytes> {
        let length = range.end - range.start;
        match if length == 0 { Ok(Bytes::new()) } else { self.store.read(name, range) } {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Ok(_) => Err(self.damage(name, nodes.clone(), "the object is cut short").into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing(name, nodes.clone())),
            Err(error) => Err(Error::Disk(DiskError::at("read", &self.path(name))(error))),
        }
    }

    pub fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<(String, u64)>> {
        Ok(self.store.list(is_wanted).map_err(DiskError::at("list", self.url.as_ref()))?)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        Ok(self.store.remove(name).map_err(DiskError::at("delete", &self.path(name)))?)
    }

    pub fn create(&self, name: &str, contents: Bytes) -> Result<()> {
        Ok(self.store.create(name, contents).map_err(DiskError::at("upload", &self.path(name)))?)
    }
}

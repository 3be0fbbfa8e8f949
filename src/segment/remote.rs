//! A log's archive, as its segments read it.

use std::{io, ops::Range, path::PathBuf, sync::Arc};

use bytes::Bytes;

use super::{
    damage::{Affected, Damage},
    error::{Error, Result},
    objects::{Listing, Object},
};
use crate::{
    disk::{absent_as_none, error::DiskError},
    object_store::Store,
};

/// A function that connects to the log's archive. It is called only when the archive is needed.
pub(crate) type Connect = Arc<dyn Fn() -> Result<Remote> + Send + Sync>;

/// An archive's object store, wrapped so that errors include the object's URL.
#[derive(Clone)]
pub(crate) struct Remote {
    pub url: String,
    pub store: Arc<dyn Store>,
}

impl Remote {
    /// The `action` of the [`DiskError`] that is returned when an object is missing because the whole archive is
    /// absent.
    pub const ABSENT: &str = "find";

    /// Returns an object's URL as a path, which is the form that errors hold.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.url).into()
    }

    pub fn damage(&self, name: &str, nodes: Affected, cause: impl Into<String>) -> Damage {
        Damage::new(&self.path(name), 0, nodes, cause)
    }

    /// Returns the error for a missing object. The error is damage only if the archive itself is present, since
    /// otherwise nothing is known to be lost.
    pub fn missing(&self, name: &str, nodes: Affected) -> Error {
        let away = "the archive is not there; mount the archive, or tell the log its new place";
        match self.size(Object::NAMEPLATE) {
            Ok(Some(_)) => self.damage(name, nodes, "the object is missing").into(),
            Ok(None) => DiskError::at(Self::ABSENT, &self.path(name))(io::Error::other(away)).into(),
            Err(error) => error,
        }
    }

    /// Returns the size of an object, or `None` if there is no such object. It fails if the store cannot be read.
    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(absent_as_none(self.store.size(name).map_err(DiskError::at("read", &self.path(name))))?)
    }

    /// Reads exactly `range` of an object that holds `nodes`. It fails if the object is missing or too short, or if the
    /// store cannot be read.
    pub fn read(&self, name: &str, range: Range<u64>, nodes: &Affected) -> Result<Bytes> {
        let length = range.end - range.start;
        match if length == 0 { Ok(Bytes::new()) } else { self.store.read(name, range) } {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Ok(_) => Err(self.damage(name, nodes.clone(), "the object is cut short").into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing(name, nodes.clone())),
            Err(error) => Err(Error::Disk(DiskError::at("read", &self.path(name))(error))),
        }
    }

    /// Returns the name and size of each object that `is_wanted` accepts. It fails if the store cannot be listed.
    pub fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<(String, u64)>> {
        Ok(self.store.list(is_wanted).map_err(DiskError::at("list", self.url.as_ref()))?)
    }

    /// Lists the archive's objects, leaving out any with a name that no archive has. It fails if the store cannot be
    /// listed.
    pub fn listing(&self) -> Result<Listing> {
        let listed = self.list(&|name| Object::named(name).is_some())?.into_iter();
        Ok(Listing::new(listed.filter_map(|(name, size)| Some((Object::named(&name)?, size))).collect()))
    }

    /// Returns the name of each deleted object that `is_wanted` accepts and of which the store still keeps a version. It
    /// fails if the store cannot tell.
    pub fn list_hidden(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
        Ok(self
            .store
            .list_hidden(is_wanted)
            .map_err(DiskError::at("list the versions in", self.url.as_ref()))?)
    }

    /// Deletes an object. It fails if the store reports an error.
    pub fn remove(&self, name: &str) -> Result<()> {
        Ok(self.store.remove(name).map_err(DiskError::at("delete", &self.path(name)))?)
    }

    /// Uploads a new object. It fails if the store reports an error.
    pub fn create(&self, name: &str, contents: Bytes) -> Result<()> {
        Ok(self.store.create(name, contents).map_err(DiskError::at("upload", &self.path(name)))?)
    }
}

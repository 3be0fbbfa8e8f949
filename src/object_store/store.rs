//! What an archive or a standby store needs of the place that holds its objects.

use std::{io, ops::Range};

use bytes::Bytes;

use crate::node::Time;

/// A flat set of named objects. They never change, except through [`Self::replace`], though they may be removed. Every
/// call ends in bounded time.
///
/// An object that is not there gives [`io::ErrorKind::NotFound`].
pub trait Store: Send + Sync {
    /// Returns an object's length in bytes. It fails if the object is missing or the store cannot be read.
    fn size(&self, name: &str) -> io::Result<u64>;
    /// Reads a byte range of an object. The range must not be empty, and must lie within the object. It fails if the
    /// object is missing or the store cannot be read.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes>;
    /// Returns the name and length of every object whose name `is_wanted` accepts. It fails if the store cannot be
    /// listed.
    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>>;
    /// Stores an object atomically and durably, unless one of that name exists. Both cases succeed, and every visible
    /// object is then durable. It fails if the store cannot be written.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<()>;
    /// Returns whether the store refuses to replace the existing object `name`, which has these contents. A store that
    /// does not refuse stores them again. It fails if the store cannot be written.
    fn refuses_to_overwrite(&self, _name: &str, _contents: Bytes) -> io::Result<bool> {
        Ok(true)
    }
    /// Deletes an object durably, along with all its versions and whatever an interrupted upload left of it. A missing
    /// object is not an error. It fails if the store cannot be written, or would keep a copy. If it keeps one because of
    /// a lock, the error holds a [`Locked`], and if for lack of rights, its kind is [`io::ErrorKind::PermissionDenied`].
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Deletes objects as [`Self::remove`] does. `newest` names an object that was written after all of them, which shows
    /// whether the store keeps versions. It fails if any of them cannot be deleted.
    fn remove_all(&self, names: &[String], _newest: &str) -> io::Result<()> {
        names.iter().try_for_each(|name| self.remove(name))
    }
    /// Reads a whole object of at most `max_bytes`, and returns it with a tag that identifies this version of it. It fails
    /// if the object is missing or larger, or if the store cannot be read. Only a standby store needs this.
    fn read_tagged(&self, _name: &str, _max_bytes: u64) -> io::Result<(Bytes, String)> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Stores an object atomically and durably, provided that its current version has the tag `expected`, where `None`
    /// means that it must not exist. Returns the new version's tag, or `None` if the condition did not hold. If it fails,
    /// the write may still take effect, then or later. Only a standby store needs this.
    fn replace(&self, _name: &str, _contents: Bytes, _expected: Option<&str>) -> io::Result<Option<String>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Returns the name of every object that `is_wanted` accepts, that is no longer listed, and of which the store still
    /// keeps a version. It fails if the store may keep versions and cannot list them.
    fn list_hidden(&self, _is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// Returns the commands with which an administrator deletes every version of an object.
    fn how_to_remove(&self, name: &str) -> String {
        format!("delete every version of {name}")
    }
}

/// The cause of a failed deletion when the store has locked the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the object is locked")]
pub struct Locked {
    /// The time at which the lock ends, or `None` if it lasts until someone lifts it.
    pub until: Option<Time>,
}

impl Locked {
    pub(crate) fn cause_of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

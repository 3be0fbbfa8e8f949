//! What an archive needs of the place that holds its objects.

use std::{io, ops::Range};

use bytes::Bytes;

/// A flat set of named objects that never change, though they may be removed. Every call ends in bounded time.
///
/// An object that is not there gives [`io::ErrorKind::NotFound`].
pub trait Store: Send + Sync {
    /// An object's length in bytes.
    fn size(&self, name: &str) -> io::Result<u64>;
    /// Some of an object. The range is not empty, and lies within it.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes>;
    /// The name and length of every object whose name is wanted.
    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>>;
    /// Stores an object whole and durably, unless there is one of that name. Either way it succeeds,
    /// and every object that can be seen is then durable.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<()>;
    /// Destroys an object durably, and whatever a stopped upload left of it. It is no error if there is none,
    /// and it is one if the store would keep a copy.
    fn remove(&self, name: &str) -> io::Result<()>;
}

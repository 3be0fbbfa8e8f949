//! The requests that are made of a standby store.

use std::{collections::HashSet, io};

use bytes::Bytes;

use super::head::{Contents, Digest, Head, ObjectRef, Piece, SignedHead, Turn};
use crate::{
    disk::error::DiskError,
    error::{Error, Result, StandbyError},
    log::folder::Folder,
    parallel::locked,
    segment::{Affected, Remote},
};

pub(crate) const HEAD: &str = "head";
/// The size limit of a head. That is room for the pieces of several hundred segments that the archive lacks.
const MAX_HEAD_BYTES: u64 = 16 << 20;

/// A head that a standby store has, and the tag of that version of the object.
#[derive(Clone)]
pub(crate) struct StoredHead {
    pub signed: SignedHead,
    pub tag: String,
}

impl StoredHead {
    pub fn contents(&self) -> Option<&Contents> {
        self.signed.head.contents()
    }
}

/// A connection to a standby store.
pub(crate) struct StandbyStore(pub Remote);

impl StandbyStore {
    /// Returns the store at `url`, over the connection that `folder` last used for it.
    pub fn of(folder: &Folder, url: &str) -> Result<Self> {
        let mut kept = locked(&folder.standby_connection);
        let remote = match kept.take().filter(|kept| kept.url == url) {
            Some(remote) => remote,
            None => folder.env.remote(url).map_err(|error| StandbyError::Unreachable(error.to_string()))?,
        };
        Ok(Self(kept.insert(remote).clone()))
    }

    pub fn url(&self) -> String {
        self.0.url.clone()
    }

    fn failed(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> Error {
        let path = self.0.path(name);
        move |cause| StandbyError::Unreachable(DiskError::at(action, &path)(cause).to_string()).into()
    }

    /// Returns the store's head, or `None` if it has none. It fails if the head is damaged.
    pub fn head(&self) -> Result<Option<StoredHead>> {
        let (bytes, tag) = match self.0.store.read_tagged(HEAD, MAX_HEAD_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found.map_err(self.failed("read", HEAD))?,
        };
        let damage = || self.0.damage(HEAD, Affected::None, "it is damaged, or is of a newer format");
        Ok(Some(StoredHead { signed: SignedHead::parse(&bytes).ok_or_else(damage)?, tag }))
    }

    /// Replaces the head if its tag is still `expected`, and returns `None` if it is not. After an error, the write may
    /// yet take effect.
    pub fn replace_head(&self, signed: &SignedHead, expected: Option<&str>) -> Result<Option<StoredHead>> {
        let replaced = self.0.store.replace(HEAD, signed.text.clone().into(), expected);
        Ok(replaced
            .map_err(self.failed("write", HEAD))?
            .map(|tag| StoredHead { signed: signed.clone(), tag }))
    }

    pub fn upload(&self, name: &str, contents: Bytes) -> Result<()> {
        self.0.store.create(name, contents).map_err(self.failed("upload", name))
    }

    /// Fetches an object that a head refers to. It fails unless the object has the hash that the head gives.
    pub fn fetch(&self, name: &str, object: ObjectRef) -> Result<Bytes> {
        let bytes = self.0.store.read(name, 0..object.bytes).map_err(self.failed("read", name))?;
        if Digest::of(&bytes) != object.blake3 {
            return Err(self.0.damage(name, Affected::None, "it does not have the hash in its name").into());
        }
        Ok(bytes)
    }

    /// Deletes every object that neither `head`, which the store has had, nor any later head can refer to. With
    /// `with_hidden`, it also deletes the versions that a bucket has kept of such objects.
    ///
    /// A later head refers only to this one's objects, and to ones that were uploaded for a later turn. So this is safe even
    /// in a primary that has been replaced meanwhile.
    pub fn collect_garbage(&self, head: &Head, with_hidden: bool) -> Result<()> {
        let mut needed = HashSet::new();
        if let Some(contents) = head.contents() {
            needed.extend(contents.pieces.iter().map(Piece::name));
            needed.insert(settings_name(contents.settings));
        }
        let archived = head.contents().map_or(0, Contents::archived);
        let is_garbage = |name: &str| {
            let name = name.trim_end_matches(".tmp");
            parse_name(name).is_some_and(|(turn, segment)| {
                let is_archived = segment.is_some_and(|segment| segment < archived);
                (turn <= head.turn || is_archived) && !needed.contains(name)
            })
        };
        let store = &self.0.store;
        let listed = store.list(&is_garbage).map_err(self.failed("list", ""))?;
        let names: Vec<_> =
            listed.into_iter().map(|(name, _)| name.trim_end_matches(".tmp").to_owned()).collect();
        store.remove_all(&names, HEAD).map_err(self.failed("delete from", ""))?;
        if with_hidden {
            for name in store.list_hidden(&is_garbage).map_err(self.failed("list the versions in", ""))? {
                store.remove(&name).map_err(self.failed("delete", &name))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn settings_name(object: ObjectRef) -> String {
    format!("{object}.settings")
}

/// Returns the turn in an object's name and, for a piece, its segment. Returns `None` for any other name.
fn parse_name(name: &str) -> Option<(Turn, Option<u64>)> {
    let (term, counter, segment) = match name.split('.').collect::<Vec<_>>()[..] {
        [term, counter, _, "settings"] => (term, counter, None),
        [term, counter, _, segment, "commits"] => (term, counter, Some(segment.parse().ok()?)),
        _ => return None,
    };
    Some((Turn { term: term.parse().ok()?, counter: counter.parse().ok()? }, segment))
}

//! Comparing a log with what its key is known to have signed, so that a rollback is noticed even if nobody has kept a
//! checkpoint.
//!
//! A primary must have every signed node. A copy may be behind, and then reports by how much.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    reader::FolderReader,
    view::{IndexAccess, View},
};
use crate::{
    error::{ConsistencyError, Error, Result},
    log::role::Role,
    merkle::{hash::Hash, size::TreeSize},
    node::counted,
    segment::cold::Cold,
    verify::InclusionProof,
};

/// How far a copy or a replica is behind a checkpoint that the log's key has signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lag {
    /// The number of the checkpoint's nodes that the copy or replica lacks.
    pub nodes: u64,
    /// The checkpoint's size.
    pub signed: TreeSize,
    /// The file or object in which the checkpoint was found.
    pub found_in: String,
}

impl fmt::Display for Lag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, signed, found_in } = self;
        write!(
            f,
            "by {}; its key has signed a checkpoint of {signed}, as {found_in} shows",
            counted(*nodes, "node")
        )
    }
}

impl Lag {
    /// Returns whichever of two lags is measured against the larger checkpoint, or `None` if there is neither.
    pub(crate) fn worst(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).max_by_key(|lag| lag.signed)
    }
}

impl View {
    /// Returns how far the log is behind a signed tree, or `None` if it extends that tree. It fails if a primary does
    /// not extend the tree, or if a copy has sealed at least as many nodes and does not extend it.
    pub(crate) fn lag_behind(
        &self,
        role: Role,
        tree: (TreeSize, Hash),
        found_in: &Path,
    ) -> Result<Option<Lag>> {
        if self.extends(tree)? {
            return Ok(None);
        }
        let signed = tree.0;
        let sealed = self.epochs().last.end.size;
        if role == Role::Primary {
            // A writer may have signed that tree after this view was taken.
            let mut now = View::open(&self.folder, IndexAccess::Inspect)?;
            now.healing(View::catch_up)?;
            if now.healing(|now| now.extends(tree))? {
                return Ok(None);
            }
        } else if signed.0 > sealed {
            // Where a replaced primary's last nodes differ, they were never signed.
            let shared = if signed.0 > self.size() { self.size() } else { sealed };
            return Ok(Some(Lag {
                nodes: signed.0 - shared,
                signed,
                found_in: found_in.display().to_string(),
            }));
        }
        Err(ConsistencyError::Behind { size: TreeSize(self.size()), signed, file: PathBuf::from(found_in) }
            .into())
    }

    fn extends(&self, (size, root): (TreeSize, Hash)) -> Result<bool> {
        Ok(size.0 <= self.size() && self.root(size.0)? == root)
    }

    /// Returns how far the log is behind the key folder's last checkpoint, or `None` if it is not behind or this user
    /// has no such checkpoint.
    pub(crate) fn lag_behind_key_folder(&self, role: Role) -> Result<Option<Lag>> {
        let Some(keys) = &self.folder.keys else { return Ok(None) };
        let Some(last) = keys.last_if_intact(&self.epochs().last.key)? else { return Ok(None) };
        self.lag_behind(role, last.tree(), &keys.last_path())
    }

    /// Checks that the erasure records that a cold file carries are nodes of this log. In a copy they may lie beyond
    /// its end, and then the lag is returned. Who signed them is checked by [`Cold::check_erasers`].
    pub(crate) fn lag_behind_erasures(&self, role: Role, cold: &Cold) -> Result<Option<Lag>> {
        self.check_summaries(cold)?;
        let replaced_keys = || {
            let mut keys = self.epochs().keys()?;
            keys.retain(|key| *key != self.epochs().last.key);
            Ok::<_, Error>(keys)
        };
        let mut worst = None;
        for carried in &cold.identity().erasures {
            let (record, _) = carried.read()?;
            let foreign = || {
                let cause = format!(
                    "its payloads were erased by a record, @{}, that is not in this log's tree; \
                     a copy of the log erased them, or the log was rolled back",
                    record.index
                );
                Error::from(cold.damage(cause))
            };
            let is_own = match record.index.0 < self.epochs().last.end.size {
                true => self.id(record.index.0)? == record.id,
                // A key that the log has replaced can have signed nothing later.
                false => carried.check(&replaced_keys()?, self.epochs().last.key.origin()).is_err(),
            };
            if !is_own {
                return Err(foreign());
            }
            let tree = carried.proof.parse::<InclusionProof>()?.checkpoint().tree();
            match self.lag_behind(role, tree, &cold.file().path) {
                Err(Error::Consistency(ConsistencyError::Behind { .. })) => return Err(foreign()),
                lag => worst = Lag::worst(worst, lag?),
            }
        }
        Ok(worst)
    }
}

impl FolderReader {
    /// Returns how far this copy or replica is behind the last checkpoint in the key folder, or `None` if it is not
    /// behind or there is no such checkpoint.
    ///
    /// It fails with [`ConsistencyError::Behind`] if a primary does not extend the checkpoint, since the log was then
    /// rolled back, or if a copy has sealed at least as many nodes and does not extend it. It also fails if the log is
    /// damaged or unreadable.
    pub fn lag(&self) -> Result<Option<Lag>> {
        let role = self.role()?;
        self.with_view(|view| view.lag_behind_key_folder(role))
    }

    /// Returns how far the log is behind the last checkpoint in the key folder, treating it as a copy whatever its
    /// role.
    pub(crate) fn lag_as_copy(&self) -> Result<Option<Lag>> {
        self.with_view(|view| view.lag_behind_key_folder(Role::Copy))
    }

    /// Returns how far the log is behind a signed tree. Being behind is an error only if `role` is the primary.
    pub(crate) fn lag_behind(
        &self,
        role: Role,
        tree: (TreeSize, Hash),
        found_in: &Path,
    ) -> Result<Option<Lag>> {
        self.with_view(|view| view.lag_behind(role, tree, found_in))
    }

    /// Checks that the erasure records that a cold file carries are nodes of this log. In a copy they may lie beyond
    /// its end, and the result then says how far the copy is behind.
    pub(crate) fn lag_behind_erasures(&self, role: Role, cold: &Cold) -> Result<Option<Lag>> {
        self.with_view(|view| view.lag_behind_erasures(role, cold))
    }
}

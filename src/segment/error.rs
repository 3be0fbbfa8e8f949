//! Why a segment cannot be read.

use super::damage::{Affected, Damage};
use crate::disk::error::DiskError;

#[derive(Clone, Debug)]
pub(crate) enum Error {
    Disk(DiskError),
    Damaged(Box<Damage>),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Extends damage to a range of nodes so that the range includes node `index`, which comes after its start.
    pub(super) fn reaching(mut self, index: u64) -> Self {
        if let Self::Damaged(damage) = &mut self
            && let Affected::Among(nodes) = &mut damage.nodes
        {
            nodes.end = nodes.end.max(index + 1);
        }
        self
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Disk(error)
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.into())
    }
}

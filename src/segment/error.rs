//! Why a segment cannot be read.

use super::damage::Damage;
use crate::disk::error::DiskError;

#[derive(Clone, Debug)]
pub(crate) enum Error {
    Disk(DiskError),
    Damaged(Box<Damage>),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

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

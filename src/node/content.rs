//! A node's stored bytes, apart from its parents.

use super::{
    erasure::{self, Fields},
    hash::{self, Digest, Seed},
    payloads::{Field, Payloads},
    remains::{Remains, Remnant},
};

#[derive(Clone, Copy)]
pub(crate) struct Content<'a> {
    pub header: &'a [u8],
    /// Or the nonce, if there are remnants.
    pub seed: Seed,
    pub payloads: Payloads<Option<&'a [u8]>>,
    /// The rest of its [`Remains`], encoded. It is empty for a node that has its seed.
    pub remnants: &'a [u8],
}

impl Content<'_> {
    #[inline]
    pub fn remains(&self) -> Option<Remains> {
        if self.remnants.is_empty() {
            None
        } else {
            Remains::decode_fields(self.seed.0, &mut &*self.remnants)
        }
    }

    /// Its remains, or as much from its seed.
    pub fn opened(&self) -> Remains {
        self.remains().unwrap_or_else(|| Remains::of_seed(&self.seed, &self.payloads))
    }

    /// The payloads that are gone.
    #[inline]
    pub fn erased(&self) -> Fields {
        self.remains().map_or(0, |remains| remains.erased())
    }

    /// Those that are stored, encrypted or not.
    pub fn kept(&self) -> Fields {
        let is_locked = |field: &Field| {
            self.remains().is_some_and(|own| matches!(own.fields[*field], Remnant::Locked(_)))
        };
        Field::ALL
            .into_iter()
            .filter(is_locked)
            .fold(hash::presence(&self.payloads), |all, field| all | erasure::bit(field))
    }

    /// What would be left if these payloads went too.
    pub fn remains_without(&self, fields: Fields) -> Remains {
        let mut remains = self.opened();
        erasure::each(fields).for_each(|field| remains.erase(field, self.payloads[field]));
        remains
    }

    /// The content hash by the blake3 crate alone. [`super::lanes`] does many at once.
    pub fn digest(&self) -> Digest {
        self.opened().digest(self.header, &self.payloads)
    }
}

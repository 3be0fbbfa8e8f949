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
    /// The node's seed, or its nonce if `remnants` is not empty.
    pub seed: Seed,
    pub payloads: Payloads<Option<&'a [u8]>>,
    /// The encoded salts and commitments of the node's [`Remains`], without the nonce. The slice is empty for a node
    /// that still has its seed.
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

    /// Returns the node's nonce and each payload's salt or commitment, decoded from its stored remains or derived from
    /// its seed.
    pub fn opened(&self) -> Remains {
        self.remains().unwrap_or_else(|| Remains::of_seed(&self.seed, &self.payloads))
    }

    /// Returns the set of payloads that have been erased.
    #[inline]
    pub fn erased(&self) -> Fields {
        self.remains().map_or(0, |remains| remains.erased())
    }

    /// Returns the set of payloads that are still stored, encrypted or not.
    pub fn kept(&self) -> Fields {
        let is_locked = |field: &Field| {
            self.remains().is_some_and(|own| matches!(own.fields[*field], Remnant::Locked(_)))
        };
        Field::ALL
            .into_iter()
            .filter(is_locked)
            .fold(hash::presence(&self.payloads), |all, field| all | erasure::bit(field))
    }

    /// Returns the nonce, salts and commitments that the node would keep if the payloads in `fields` were erased too.
    pub fn remains_without(&self, fields: Fields) -> Remains {
        let mut remains = self.opened();
        for field in erasure::each(fields) {
            remains.erase(field, self.payloads[field]);
        }
        remains
    }

    /// Returns the content hash, computed by the blake3 crate alone. [`super::lanes`] hashes many nodes at once.
    pub fn digest(&self) -> Digest {
        self.opened().digest(self.header, &self.payloads)
    }
}

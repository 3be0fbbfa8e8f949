//! The data that replaces a node's seed once a payload is erased, since the seed would let anyone test guesses at that
//! payload.

use std::{fmt, str::FromStr};

#[cfg(feature = "cold")]
use super::erasure::{self, Fields};
use super::{
    hash::{self, Digest, Salt, Salts, Seed},
    invalid::Invalid,
    payloads::{Field, Payloads},
};

/// A node's nonce and payload commitments. They are all that an encrypted log shows of a node's body without the
/// secret, and are enough to check the node's id.
#[cfg(feature = "cold")]
pub(crate) type Cover = [u8; Remains::COVER_BYTES];

/// The salt or commitment (salted hash) that a node's [`Remains`] keep for one payload.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Remnant {
    #[default]
    Absent,
    /// The payload is present, and has this salt.
    Salt(Salt),
    Erased(Digest),
    /// The payload is encrypted, and only this commitment can be read.
    Locked(Digest),
}

impl Remnant {
    pub fn commitment(&self) -> Option<&Digest> {
        if let Self::Erased(commitment) | Self::Locked(commitment) = self { Some(commitment) } else { None }
    }

    #[cfg(feature = "cold")]
    pub fn is_erased(&self) -> bool {
        matches!(self, Self::Erased(_))
    }

    fn parts(&self) -> (u8, &[u8]) {
        match self {
            Self::Absent => (0, &[]),
            Self::Salt(salt) => (1, salt),
            Self::Erased(commitment) => (2, commitment),
            Self::Locked(commitment) => (3, commitment),
        }
    }
}

/// The data that replaces a node's seed once a payload is erased: the node's nonce and, for each payload, its salt or
/// only its commitment (its salted hash). It is displayed as hex.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Remains {
    pub(crate) nonce: Salt,
    pub(crate) fields: Payloads<Remnant>,
}

impl Remains {
    /// Derives the nonce, and a salt for each payload that is present, from `seed`.
    pub(crate) fn of_seed<T>(seed: &Seed, payloads: &Payloads<Option<T>>) -> Self {
        let salts = Salts::of(seed);
        let remnant =
            |field| payloads[field].as_ref().map_or(Remnant::Absent, |_| Remnant::Salt(*salts.salt(field)));
        Self { nonce: *salts.nonce(), fields: Payloads(Field::ALL.map(remnant)) }
    }

    /// Returns a payload's commitment, or `None` if the node does not have that payload.
    pub(crate) fn commitment(&self, field: Field, payload: Option<&[u8]>) -> Option<Digest> {
        match self.fields[field] {
            Remnant::Salt(salt) => Some(hash::commitment(&salt, payload?)),
            remnant => remnant.commitment().copied(),
        }
    }

    /// Appends the encoded salt or commitment of each payload to `out`. This is the encoding of the remains without the
    /// nonce.
    pub(crate) fn encode_fields(&self, out: &mut Vec<u8>) {
        out.push(self.kinds());
        for remnant in self.fields.0.iter() {
            out.extend_from_slice(remnant.parts().1);
        }
    }

    fn kinds(&self) -> u8 {
        self.fields.0.iter().rfold(0, |kinds, remnant| kinds << 2 | remnant.parts().0)
    }

    pub(crate) fn decode_fields(nonce: Salt, rest: &mut &[u8]) -> Option<Self> {
        let kinds = *rest.split_off_first().filter(|&&kinds| kinds < 64)?;
        let mut fields = Payloads::default();
        for field in Field::ALL {
            fields[field] = match kinds >> (2 * field as u8) & 3 {
                0 => Remnant::Absent,
                1 => Remnant::Salt(rest.split_off(..16)?.try_into().ok()?),
                2 => Remnant::Erased(rest.split_off(..32)?.try_into().ok()?),
                _ => Remnant::Locked(rest.split_off(..32)?.try_into().ok()?),
            };
        }
        Some(Self { nonce, fields })
    }
}

#[cfg(feature = "cold")]
impl Remains {
    pub(crate) const COVER_BYTES: usize = 113;

    /// Returns the node's content hash, computed by the blake3 crate alone.
    pub(crate) fn digest(&self, header: &[u8], payloads: &Payloads<Option<&[u8]>>) -> Digest {
        let commitments = Field::ALL.map(|field| self.commitment(field, payloads[field]));
        hash::content(header, &self.nonce, Payloads(commitments.each_ref().map(Option::as_ref)))
    }

    /// Marks a payload as erased, by replacing its salt with its commitment (its salted hash).
    pub(crate) fn erase(&mut self, field: Field, payload: Option<&[u8]>) {
        self.fields[field] = self.commitment(field, payload).map_or(Remnant::Absent, Remnant::Erased);
    }

    /// Returns the nonce and salts in the layout that a seed gives, with zeros for each payload that has no salt.
    pub(crate) fn salts(&self) -> Salts {
        let [input, output, meta] =
            self.fields.0.map(|remnant| if let Remnant::Salt(salt) = remnant { salt } else { [0; 16] });
        Salts([self.nonce, input, output, meta].as_flattened().try_into().expect("the lengths are fixed"))
    }

    /// Returns whether these remains have a salt for exactly the payloads that are present, with at least one payload
    /// erased and none encrypted.
    pub(crate) fn is_erasure_of<T>(&self, payloads: &Payloads<Option<T>>) -> bool {
        let fits = |field| match self.fields[field] {
            Remnant::Locked(_) => false,
            remnant => matches!(remnant, Remnant::Salt(_)) == payloads[field].is_some(),
        };
        Field::ALL.into_iter().all(fits) && self.fields.0.iter().any(Remnant::is_erased)
    }

    /// Encodes a node's nonce and payload commitments as a fixed-size [`Cover`]. The payloads in `erased` are marked as
    /// erased, and the others as encrypted.
    #[inline]
    pub(crate) fn cover(nonce: &Salt, commitments: Payloads<Option<&Digest>>, erased: Fields) -> Cover {
        let mut bytes = [0; Self::COVER_BYTES];
        bytes[..16].copy_from_slice(nonce);
        for field in Field::ALL {
            let Some(commitment) = commitments[field] else { continue };
            bytes[16] |= if erased & erasure::bit(field) == 0 { 3 } else { 2 } << (2 * field as u8);
            bytes[17..].as_chunks_mut().0[field as usize] = *commitment;
        }
        bytes
    }

    /// Marks the payloads in `erased` as erased in `cover`, a node's encoded nonce and commitments, and returns the
    /// result.
    pub(crate) fn cover_without(mut cover: Cover, erased: Fields) -> Cover {
        for field in erasure::each(erased) {
            cover[16] &= !(1 << (2 * field as u8));
        }
        cover
    }

    pub(crate) fn erased(&self) -> Fields {
        hash::presence(&Payloads(self.fields.0.map(|remnant| remnant.is_erased().then_some(()))))
    }

    pub(crate) fn from_cover(bytes: &Cover) -> Option<Self> {
        let remnant = |field: Field| {
            let commitment = bytes[17..].as_chunks().0[field as usize];
            [Remnant::Absent, Remnant::Absent, Remnant::Erased(commitment), Remnant::Locked(commitment)]
                [usize::from(bytes[16] >> (2 * field as u8) & 3)]
        };
        Some(Self { nonce: *bytes.first_chunk()?, fields: Payloads(Field::ALL.map(remnant)) }).filter(|own| {
            Self::cover(&own.nonce, Payloads(own.fields.0.each_ref().map(Remnant::commitment)), own.erased())
                == *bytes
        })
    }
}

impl fmt::Display for Remains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.nonce.to_vec();
        self.encode_fields(&mut bytes);
        f.write_str(&hex::encode(bytes))
    }
}

impl fmt::Debug for Remains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remains(..)")
    }
}

impl FromStr for Remains {
    type Err = Invalid;

    /// Parses remains from hex. It fails if the text is not hex, or does not hold exactly one encoded `Remains`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let read = |bytes: Vec<u8>| {
            let (nonce, mut rest) = bytes.split_first_chunk()?;
            Self::decode_fields(*nonce, &mut rest).filter(|_| rest.is_empty())
        };
        hex::decode(text)
            .ok()
            .and_then(read)
            .ok_or_else(|| Invalid::field("remains", "must be the hex from an export"))
    }
}

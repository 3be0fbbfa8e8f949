//! The body of a stored node: its seed and its payloads, or what remains of them.

use super::fields::{put_sized, take, take_sized};
use crate::node::{Content, Field, Payloads, Remains, Seed, hash::presence};

/// The bit in a node body's flags byte that marks a body with remains in place of a seed. The seed's place then holds
/// the nonce, and each payload's salt or commitment follows the payloads.
pub(super) const HAS_REMNANTS: u8 = 8;

pub(super) fn encode_remains(remains: &Remains, payloads: Payloads<Option<&[u8]>>, out: &mut Vec<u8>) {
    let mut remnants = Vec::new();
    remains.encode_fields(&mut remnants);
    encode_body(&Content { header: &[], seed: Seed(remains.nonce), payloads, remnants: &remnants }, out);
}

/// Builds node bodies without payloads from `covers`, the nonces and commitments that an encrypted log stores in clear.
/// Each body gives the same content hash as the encrypted body that it stands for. Returns `None` if a cover is
/// malformed.
pub(super) fn spell_covers(covers: &[u8]) -> Option<Vec<u8>> {
    let mut bodies = Vec::with_capacity(covers.len());
    for cover in covers.as_chunks().0 {
        encode_remains(&Remains::from_cover(cover)?, Payloads::default(), &mut bodies);
    }
    Some(bodies)
}

pub(super) fn encode_body(content: &Content<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&content.seed.0);
    out.push(presence(&content.payloads) | if content.remnants.is_empty() { 0 } else { HAS_REMNANTS });
    for payload in content.payloads.0.iter().flatten() {
        put_sized(out, payload);
    }
    out.extend_from_slice(content.remnants);
}

/// Consumes the flags byte and the payloads from a node body whose seed has already been read, and returns both. Any
/// salts and commitments after them are left in `rest`.
#[inline(always)]
pub(super) fn take_payloads<'a>(rest: &mut &'a [u8]) -> Option<(u8, Payloads<Option<&'a [u8]>>)> {
    let &[present] = take(rest)?;
    let input = take_if_present(present, Field::Input, rest)?;
    let output = take_if_present(present, Field::Output, rest)?;
    let meta = take_if_present(present, Field::Meta, rest)?;
    Some((present, Payloads([input, output, meta])))
}

#[inline(always)]
fn take_if_present<'a>(present: u8, field: Field, rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    if present >> field as u8 & 1 == 1 { take_sized(rest).map(Some) } else { Some(None) }
}

/// Returns whether `test` passes any of the bodies in `tails`, which have no seeds. `test` gets a body's bytes and its
/// payloads. A malformed body also passes.
pub(crate) fn any_payload_in(
    mut tails: &[u8],
    test: impl Fn(&[u8], Payloads<Option<&[u8]>>) -> bool,
) -> bool {
    while !tails.is_empty() {
        let whole = tails;
        let Some((present, payloads)) = take_payloads(&mut tails) else { return true };
        let is_malformed =
            present & HAS_REMNANTS != 0 && Remains::decode_fields([0; 16], &mut tails).is_none();
        if is_malformed || test(&whole[..whole.len() - tails.len()], payloads) {
            return true;
        }
    }
    false
}

//! Walking and building the DER values of a timestamp, which has too many optional parts to be worth a type for each.

use x509_cert::der::{
    Decode, Encode, Reader, SliceReader, Tag, Tagged,
    asn1::{AnyRef, ObjectIdentifier},
};

/// Returns the values inside a sequence, a set or a tagged value, or `None` if it is malformed.
pub(super) fn parts<'a>(value: &AnyRef<'a>) -> Option<Vec<AnyRef<'a>>> {
    let mut reader = SliceReader::new(value.value()).ok().filter(|_| value.tag().is_constructed())?;
    let mut parts = Vec::new();
    while !reader.is_finished() {
        parts.push(AnyRef::decode(&mut reader).ok()?);
    }
    Some(parts)
}

/// Returns the first value inside a sequence, a set or a tagged value.
pub(super) fn first<'a>(value: &AnyRef<'a>) -> Option<AnyRef<'a>> {
    parts(value)?.into_iter().next()
}

/// Returns the object identifier that a sequence starts with, as an algorithm or an attribute does.
pub(super) fn identifier(sequence: &AnyRef<'_>) -> Option<ObjectIdentifier> {
    first(sequence)?.decode_as().ok()
}

/// Returns the value with this context-specific tag number, if `values` has one.
pub(super) fn tagged<'a>(values: &[AnyRef<'a>], number: u32) -> Option<AnyRef<'a>> {
    values.iter().find(|value| value.tag().is_context_specific() && value.tag().number().0 == number).copied()
}

/// Encodes one value with this tag and these contents.
pub(super) fn encode(tag: Tag, contents: &[u8]) -> Vec<u8> {
    AnyRef::new(tag, contents).and_then(|value| value.to_der()).expect("a timestamp's parts are small")
}

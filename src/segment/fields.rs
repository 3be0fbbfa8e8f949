//! The pieces that stored structures are made of: varints, and fixed records that end in a checksum.

/// Returns the CRC-32 of `context`, which is not stored, followed by `bytes`.
fn checksum(context: &[&[u8]], bytes: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    for part in context.iter() {
        crc.update(part);
    }
    crc.update(bytes);
    crc.finalize().to_le_bytes()
}

pub(crate) fn with_checksum(context: &[&[u8]], mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(checksum(context, &bytes));
    bytes
}

/// Verifies the checksum that ends the first `length` bytes of `record`, and returns the bytes before it. Returns
/// `None` if `record` is too short or the checksum does not match. This is the inverse of [`with_checksum`].
pub(crate) fn checked<'a>(context: &[&[u8]], record: &'a [u8], length: usize) -> Option<&'a [u8]> {
    let (bytes, crc) = record.get(..length)?.split_last_chunk()?;
    (*crc == checksum(context, bytes)).then_some(bytes)
}

#[inline]
pub(crate) fn take<'a, const N: usize>(rest: &mut &'a [u8]) -> Option<&'a [u8; N]> {
    let (bytes, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(bytes)
}

/// Appends `value` as an unsigned LEB128 varint.
#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Consumes a varint of up to 63 bits. Returns `None` unless the varint is in its shortest encoding.
#[inline]
pub(crate) fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (byte != 0 || shift == 0).then_some(value);
        }
    }
    None
}

#[inline]
pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn take_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_varint(rest)?.try_into().ok()?;
    rest.split_off(..length)
}

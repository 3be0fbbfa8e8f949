//! Writing values in their stored form, the canonical MessagePack encoding.

use std::collections::HashMap;

use rmp::{
    Marker,
    encode::{self, ByteBuf},
};

use super::{
    payload_value::Value,
    token::{self, BIG_INTEGER, Token},
};

/// The canonical NaN. Every NaN is stored as this one, since JSON cannot tell NaNs apart.
const NAN: f64 = f64::from_bits(0x7ff8 << 48);
/// The maximum length of a MessagePack list or map whose length fits in its first byte.
const SHORT: usize = 15;
const NEVER_FAILS: &str = "a vector takes any write";

/// An encoder that appends values to a buffer. Lists and maps are opened before their length is known.
#[derive(Clone, Default)]
pub(crate) struct Builder {
    out: ByteBuf,
    /// The offset in `out` of each entry of the maps that are still being written.
    entries: Vec<usize>,
    sort_keys: bool,
    pub repeated_keys: u64,
}

/// A list or map that is still being written.
#[must_use]
pub(crate) struct Open {
    marker: usize,
    first_entry: usize,
}

impl Builder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { out: ByteBuf::with_capacity(bytes), ..Self::default() }
    }

    #[cfg(feature = "cold")]
    pub fn sorting() -> Self {
        Self { sort_keys: true, ..Self::default() }
    }

    pub fn written(&self) -> &[u8] {
        self.out.as_slice()
    }

    #[cfg(feature = "cold")]
    pub fn clear(&mut self) {
        self.out.as_mut_vec().clear();
        self.entries.clear();
    }

    pub fn finish(self) -> Value<'static> {
        Value(self.out.into_vec().into())
    }

    #[cfg(feature = "history")]
    pub fn into_bytes(self) -> Vec<u8> {
        self.out.into_vec()
    }

    pub fn null(&mut self) {
        encode::write_nil(&mut self.out).expect(NEVER_FAILS);
    }

    pub fn bool(&mut self, value: bool) {
        encode::write_bool(&mut self.out, value).expect(NEVER_FAILS);
    }

    pub fn unsigned(&mut self, value: u64) {
        encode::write_uint(&mut self.out, value).expect(NEVER_FAILS);
    }

    pub fn signed(&mut self, value: i64) {
        encode::write_sint(&mut self.out, value).expect(NEVER_FAILS);
    }

    /// Writes an integer given in decimal, with no leading zero or plus sign.
    pub fn decimal(&mut self, digits: &str) {
        if let Ok(value) = digits.parse() {
            self.signed(value);
        } else if let Ok(value) = digits.parse() {
            self.unsigned(value);
        } else {
            encode::write_ext_meta(&mut self.out, length(digits.len()), BIG_INTEGER).expect(NEVER_FAILS);
            self.stored(digits.as_bytes());
        }
    }

    pub fn float(&mut self, value: f64) {
        encode::write_f64(&mut self.out, if value.is_nan() { NAN } else { value }).expect(NEVER_FAILS);
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        self.utf8(text.as_bytes());
    }

    /// Appends a MessagePack string, from bytes that are known to be UTF-8.
    #[inline]
    pub fn utf8(&mut self, text: &[u8]) {
        match text.len() {
            short @ ..32 => self.out.as_mut_vec().push(Marker::FixStr(short as u8).to_u8()),
            long => _ = encode::write_str_len(&mut self.out, length(long)).expect(NEVER_FAILS),
        }
        self.stored(text);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        encode::write_bin_len(&mut self.out, length(bytes.len())).expect(NEVER_FAILS);
        self.stored(bytes);
    }

    /// Appends bytes that are already in the canonical MessagePack encoding, without checking them.
    #[inline]
    pub fn stored(&mut self, bytes: &[u8]) {
        self.out.as_mut_vec().extend_from_slice(bytes);
    }

    pub fn open(&mut self) -> Open {
        self.out.as_mut_vec().push(0);
        Open { marker: self.written().len() - 1, first_entry: self.entries.len() }
    }

    /// Starts an entry of the innermost open map.
    #[inline]
    pub fn key(&mut self, key: &str) {
        self.key_utf8(key.as_bytes());
    }

    /// Starts an entry of the innermost open map, with a key whose bytes are known to be UTF-8.
    #[inline]
    pub fn key_utf8(&mut self, key: &[u8]) {
        self.entries.push(self.written().len());
        self.utf8(key);
    }

    pub fn close_list(&mut self, list: Open, items: usize) {
        self.write_count(list.marker, items, 0x90, 0xdc);
    }

    pub fn close_map(&mut self, map: Open) {
        let mut count = self.entries.len() - map.first_entry;
        if count > 1 && (self.sort_keys || self.may_repeat_a_key(&map)) {
            count = self.rearrange(&map);
        }
        self.entries.truncate(map.first_entry);
        self.write_count(map.marker, count, 0x80, 0xde);
    }

    fn write_count(&mut self, marker: usize, count: usize, short_marker: u8, long_marker: u8) {
        let out = self.out.as_mut_vec();
        if count <= SHORT {
            out[marker] = short_marker | count as u8;
            return;
        }
        let wide = count > usize::from(u16::MAX);
        out[marker] = long_marker + u8::from(wide);
        let count = length(count).to_be_bytes();
        out.splice(marker + 1..marker + 1, count[if wide { 0 } else { 2 }..].iter().copied());
    }

    /// Returns whether the map may have a repeated key. The answer is exact for short maps, which are nearly all maps.
    /// It is always true for long maps, which [`Self::rearrange`] then checks.
    fn may_repeat_a_key(&self, map: &Open) -> bool {
        let starts = &self.entries[map.first_entry..];
        let out = self.written();
        let same = |a: usize, b: usize| out[a] == out[b] && key_at(&out[a..]) == key_at(&out[b..]);
        starts.len() > SHORT || (1..starts.len()).any(|n| starts[..n].iter().any(|&a| same(a, starts[n])))
    }

    /// Removes repeated keys, sorts the keys if requested, and returns the number of entries. A repeated key keeps its
    /// first position and its last value, as in Python and JavaScript.
    fn rearrange(&mut self, map: &Open) -> usize {
        let starts = &self.entries[map.first_entry..];
        let out = self.out.as_slice();
        let ends = starts.iter().skip(1).copied().chain([out.len()]);
        let mut kept = Vec::with_capacity(starts.len());
        let mut places = HashMap::with_capacity(starts.len());
        for entry in starts.iter().zip(ends).map(|(&start, end)| &out[start..end]) {
            let place = *places.entry(key_at(entry)).or_insert(kept.len());
            match kept.get_mut(place) {
                Some(earlier) => *earlier = entry,
                None => kept.push(entry),
            }
        }
        let count = kept.len();
        self.repeated_keys += (starts.len() - count) as u64;
        if self.sort_keys {
            kept.sort_unstable_by_key(|entry| key_at(entry));
        } else if count == starts.len() {
            return count;
        }
        let entries = kept.concat();
        self.out.as_mut_vec().truncate(map.marker + 1);
        self.stored(&entries);
        count
    }
}

fn key_at(mut entry: &[u8]) -> &[u8] {
    match token::next(&mut entry) {
        Ok(Token::Text(key)) => key,
        _ => unreachable!("entries are started by `Builder::key`"),
    }
}

/// Converts a length to `u32`, saturating. A value that saturates is far past the size limit, and is refused before it
/// is stored.
fn length(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

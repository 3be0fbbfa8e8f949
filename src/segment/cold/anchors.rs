//! Choosing the places in a payload at which to look for repeats.
//!
//! Whether a place is an *anchor* depends only on a few bytes before it, so a repeat has its anchors where its source has.
//! About one place in 32 is an anchor.

use std::ops::Range;

use wide::u8x16;
use xxhash_rust::xxh3::xxh3_64;

/// The number of places that are tested at once, and the number of bytes before an anchor that make its fingerprint.
pub(super) const BLOCK: usize = 64;
/// How far before a place the bytes lie that decide whether it is an anchor.
const DISTANCES: [usize; 5] = [1, 2, 5, 11, 16];
/// The value, modulo 32, to which those bytes add up at an anchor. It is not that of spaces, zeros or other common padding.
const ANCHOR_SUM: u8 = 14;

/// Calls `visit` with each anchor of `bytes` among `places`, in order. `bytes` must be at least two blocks long, and `places`
/// must be whole blocks, which may reach beyond the end.
#[inline]
pub(super) fn each(bytes: &[u8], places: Range<usize>, mut visit: impl FnMut(usize)) {
    for start in (places.start.max(BLOCK)..places.end.min(bytes.len())).step_by(BLOCK) {
        // The last block overlaps the one before.
        let whole = start.min(bytes.len() - BLOCK);
        let mut found = in_block(bytes, whole) >> (start - whole);
        while found != 0 {
            visit(start + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
}

/// Returns the hash of the bytes just before an anchor.
#[inline]
pub(super) fn fingerprint(bytes: &[u8], anchor: usize) -> u64 {
    xxh3_64(&bytes[anchor - BLOCK..][..BLOCK])
}

/// Returns a mask of the anchors among the [`BLOCK`] places from `start` on.
#[inline(always)]
fn in_block(bytes: &[u8], start: usize) -> u64 {
    let around = &bytes[start - BLOCK..][..2 * BLOCK];
    let mut found = 0;
    for quarter in (0..BLOCK).step_by(16) {
        let mut mixed = u8x16::splat(0);
        for distance in DISTANCES {
            let before = around[BLOCK + quarter - distance..].as_chunks().0[0];
            mixed = mixed + mixed + mixed + u8x16::from_array(before);
        }
        let is_anchor = (mixed & u8x16::splat(31)).simd_eq(u8x16::splat(ANCHOR_SUM));
        found |= u64::from(is_anchor.to_bitmask()) << quarter;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn anchors_of(bytes: &[u8]) -> Vec<usize> {
        let mut anchors = Vec::new();
        each(bytes, 0..bytes.len().next_multiple_of(BLOCK), |anchor| anchors.push(anchor));
        anchors
    }

    #[test]
    fn a_text_has_the_same_anchors_wherever_it_starts() {
        for alphabet in [&b"0123456789"[..], b"0123456789abcdef", b"ACGT", b"the quick brown fox"] {
            let letter = |n: u64| alphabet[xxh3_64(&n.to_le_bytes()) as usize % alphabet.len()];
            let text: Vec<_> = (0..64_000).map(letter).collect();
            let all = anchors_of(&text);
            assert!((1000..4000).contains(&all.len()), "{}", all.len());
            for skipped in 1..=BLOCK {
                let moved = anchors_of(&text[skipped..]).into_iter().map(|anchor| anchor + skipped);
                assert!(moved.eq(all.iter().copied().filter(|&anchor| anchor >= skipped + BLOCK)));
            }
        }
    }
}

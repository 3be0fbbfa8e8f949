//! A Bloom filter in 32-byte blocks, so that asking about an absent term touches one cache line.

use super::entry::TERM_BITS;

pub(super) const BLOCK_BYTES: usize = 32;
/// The filter's size in bits for each entry, at which about one absent term in 200 is a false positive.
const BITS_PER_ENTRY: u64 = 12;

pub(super) fn blocks_for(entries: u64) -> u64 {
    (entries * BITS_PER_ENTRY).div_ceil(8 * BLOCK_BYTES as u64)
}

/// Returns the number of the Bloom filter block that holds `term`. The number rises with the term, so a sorted table
/// fills its filter from front to back.
#[inline]
pub(super) fn block_of(term: u64, blocks: u64) -> usize {
    ((u128::from(term) * u128::from(blocks)) >> TERM_BITS) as usize
}

/// Returns a term's bit masks: one bit for each of a block's eight words.
#[inline]
fn bits(term: u64) -> impl Iterator<Item = u32> {
    let mixed = term.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..8).map(move |word| 1 << (mixed >> (24 + 5 * word) & 31))
}

#[inline]
pub(super) fn insert(block: &mut [u8; BLOCK_BYTES], term: u64) {
    for (word, bit) in block.as_chunks_mut().0.iter_mut().zip(bits(term)) {
        *word = (u32::from_le_bytes(*word) | bit).to_le_bytes();
    }
}

#[inline]
pub(super) fn may_hold(block: &[u8; BLOCK_BYTES], term: u64) -> bool {
    let words = block.as_chunks().0.iter().zip(bits(term));
    words.fold(0, |missing, (word, bit)| missing | bit & !u32::from_le_bytes(*word)) == 0
}

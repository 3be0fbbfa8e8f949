//! The lowest levels of the tree, two hashes at a time. Each SHA-256 instruction waits for the one before, so the
//! processor has room for two messages side by side. Results are the sha2 crate's, bit for bit.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, array::from_fn, mem::transmute};

use super::hash::{GROUP, Hash, SHA256_START, leaf_blocks, parent_blocks};

const WAYS: usize = 2;
/// The SHA-256 round constants (FIPS 180-4, section 4.2.2): the first 32 bits of the fractional parts of the cube roots
/// of the first 64 primes.
const ROUND_CONSTANTS: [u32; 64] = {
    let mut constants = [0; 64];
    let mut found = 0;
    let mut number = 2u128;
    while found < 64 {
        let mut divisor = 2;
        while !number.is_multiple_of(divisor) {
            divisor += 1;
        }
        let mut root = 0u128;
        let mut bit = 1 << 35;
        while bit > 0 {
            root |= if (root | bit).pow(3) <= number << 96 { bit } else { 0 };
            bit >>= 1;
        }
        constants[found] = root as u32;
        found += (divisor == number) as usize;
        number += 1;
    }
    constants
};

/// Returns the root over these ids, or `None` if this processor lacks the SHA or SSE4.1 instructions.
#[inline]
pub(super) fn root_over(ids: &[[u8; 32]; GROUP]) -> Option<Hash> {
    let has_features = is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1");
    // SAFETY: the features that the function enables were just detected.
    has_features.then(|| unsafe { root_in_pairs(ids) })
}

#[target_feature(enable = "sha,sse4.1")]
fn root_in_pairs(ids: &[[u8; 32]; GROUP]) -> Hash {
    let mut hashes = [Hash([0; 32]); GROUP];
    for (ids, leaves) in ids.as_chunks::<WAYS>().0.iter().zip(hashes.as_chunks_mut().0) {
        *leaves = hash(&ids.each_ref().map(leaf_blocks));
    }
    let mut parents = GROUP / 2;
    while parents > 1 {
        for first in (0..parents).step_by(WAYS) {
            let blocks =
                from_fn(|way| parent_blocks(&hashes[2 * (first + way)], &hashes[2 * (first + way) + 1]));
            hashes[first..first + WAYS].copy_from_slice(&hash(&blocks));
        }
        parents /= 2;
    }
    Hash::parent(&hashes[0], &hashes[1])
}

#[inline]
#[target_feature(enable = "sha,sse4.1")]
fn hash<const BLOCKS: usize>(padded: &[[[u8; 64]; BLOCKS]; WAYS]) -> [Hash; WAYS] {
    let words = |[first, second, third, fourth]: [u32; 4]| {
        _mm_set_epi32(fourth as i32, third as i32, second as i32, first as i32)
    };
    let big_endian = words([0x0001_0203, 0x0405_0607, 0x0809_0a0b, 0x0c0d_0e0f]);
    // The instructions take the state in these two halves.
    let [a, b, c, d, e, f, g, h] = SHA256_START;
    let mut states = [[words([f, e, b, a]), words([h, g, d, c])]; WAYS];
    for block in 0..BLOCKS {
        let before = states;
        let mut schedules = [[big_endian; 4]; WAYS];
        for (schedule, message) in schedules.iter_mut().zip(padded) {
            // SAFETY: both types are 64 bytes, for which every bit pattern is a value.
            *schedule = unsafe { transmute::<[u8; 64], [__m128i; 4]>(message[block]) };
            for four in schedule.iter_mut() {
                *four = _mm_shuffle_epi8(*four, big_endian);
            }
        }
        // Four rounds, and then the four words that are needed sixteen rounds on.
        macro_rules! rounds {
            ($($n:literal)+) => {$(
                for ([abef, cdgh], schedule) in states.iter_mut().zip(&mut schedules) {
                    let [oldest, older, newer, newest] = *schedule;
                    let added = _mm_add_epi32(oldest, words(ROUND_CONSTANTS.as_chunks().0[$n]));
                    *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, added);
                    *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0b1110>(added));
                    let partial = _mm_add_epi32(_mm_sha256msg1_epu32(oldest, older), _mm_alignr_epi8::<4>(newest, newer));
                    *schedule = [older, newer, newest, _mm_sha256msg2_epu32(partial, newest)];
                }
            )+};
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (half, before) in states.as_flattened_mut().iter_mut().zip(before.as_flattened()) {
            *half = _mm_add_epi32(*half, *before);
        }
    }
    let reversed = words([0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203]);
    let mut hashes = [Hash([0; 32]); WAYS];
    for (hash, [abef, cdgh]) in hashes.iter_mut().zip(states) {
        let [first, second] = [_mm_unpackhi_epi64(cdgh, abef), _mm_unpacklo_epi64(cdgh, abef)];
        let halves = [_mm_shuffle_epi8(first, reversed), _mm_shuffle_epi8(second, reversed)];
        // SAFETY: both types are 32 bytes, for which every bit pattern is a value.
        hash.0 = unsafe { transmute::<[__m128i; 2], [u8; 32]>(halves) };
    }
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_crate() {
        for seed in 0..100 {
            let ids = from_fn(|n| *blake3::hash(&[seed, n as u8]).as_bytes());
            let Some(root) = root_over(&ids) else { return };
            assert_eq!(root, crate::merkle::hash::fold(&mut ids.map(|id| Hash::leaf(&id))));
        }
    }
}

//! BLAKE3's compression function on 8 or 16 lanes, after the BLAKE3 specification, section 2.2.
//!
//! The widths share one body and differ only in how they add, xor and rotate.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];
/// The order in which each of BLAKE3's seven rounds uses the message words. Each row is the specification's permutation
/// applied to the row before.
const SCHEDULE: [[usize; 16]; 7] = {
    let permutation = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
    let mut schedule = [[0; 16]; 7];
    let mut n = 0;
    while n < 7 * 16 {
        let round = n / 16;
        let word = n % 16;
        schedule[round][word] = if round == 0 { word } else { schedule[round - 1][permutation[word]] };
        n += 1;
    }
    schedule
};

/// The state of the compression function in all lanes. Word `w` of lane `l` is at `[w][l]`.
#[repr(C, align(64))]
pub struct State<const LANES: usize> {
    /// The chaining value, then the second half of the extended output.
    pub output: [[u32; LANES]; 16],
    pub block: [[u32; LANES]; 16],
    pub counter: [u32; LANES],
    pub length: [u32; LANES],
    pub flags: [u32; LANES],
}

/// Defines a compression function. It is unrolled here, so that its speed does not depend on inlining.
macro_rules! compress {
    ($name:ident, $features:literal, $lanes:literal, $vector:ty, $add:ident, $xor:ident, $rotate:ident) => {
        #[target_feature(enable = $features)]
        pub fn $name(state: &mut State<$lanes>) {
            // SAFETY: a vector and its lanes have the same size, and every bit pattern is a value of both.
            let load = |lanes: [u32; $lanes]| unsafe { transmute::<[u32; $lanes], $vector>(lanes) };
            // SAFETY: as above.
            let store = |vector: $vector| unsafe { transmute::<$vector, [u32; $lanes]>(vector) };
            let mut v = [load([0; $lanes]); 16];
            for word in 0..8 {
                v[word] = load(state.output[word]);
            }
            for word in 0..4 {
                v[8 + word] = load([IV[word]; $lanes]);
            }
            [v[12], v[14], v[15]] = [load(state.counter), load(state.length), load(state.flags)];

            // Half of the quarter-round G, on four columns or diagonals at a time.
            macro_rules! half {
                ($round:literal, $word:literal, $first:literal, $second:literal, $groups:expr) => {
                    for (n, [a, b, _, _]) in $groups.into_iter().enumerate() {
                        v[a] = $add($add(v[a], load(state.block[SCHEDULE[$round][$word + 2 * n]])), v[b]);
                    }
                    for [a, b, c, d] in $groups {
                        v[d] = $rotate::<$first>($xor(v[d], v[a]));
                        v[c] = $add(v[c], v[d]);
                        v[b] = $rotate::<$second>($xor(v[b], v[c]));
                    }
                };
            }
            macro_rules! round {
                ($round:literal) => {
                    half!($round, 0, 16, 12, COLUMNS);
                    half!($round, 1, 8, 7, COLUMNS);
                    half!($round, 8, 16, 12, DIAGONALS);
                    half!($round, 9, 8, 7, DIAGONALS);
                };
            }
            round!(0);
            round!(1);
            round!(2);
            round!(3);
            round!(4);
            round!(5);
            round!(6);
            for word in 0..8 {
                state.output[word + 8] = store($xor(v[word + 8], load(state.output[word])));
                state.output[word] = store($xor(v[word], v[word + 8]));
            }
        }
    };
}

const COLUMNS: [[usize; 4]; 4] = [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
const DIAGONALS: [[usize; 4]; 4] = [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]];

compress!(compress_avx2, "avx2", 8, __m256i, _mm256_add_epi32, _mm256_xor_si256, rotate_avx2);

compress!(compress_avx512, "avx512f", 16, __m512i, _mm512_add_epi32, _mm512_xor_si512, _mm512_ror_epi32);

/// Rotates each word right by `BITS`. AVX2 has no rotate instruction, but for 8 and 16 bits the compiler turns these
/// shifts into one byte shuffle.
#[inline]
#[target_feature(enable = "avx2")]
fn rotate_avx2<const BITS: i32>(words: __m256i) -> __m256i {
    _mm256_or_si256(_mm256_srli_epi32::<BITS>(words), _mm256_sll_epi32(words, _mm_cvtsi32_si128(32 - BITS)))
}

/// Loads each lane's bytes into `words`, transposed so that word `w` of lane `l` is at `[w][l]`. It transposes eight
/// words by eight lanes at a time.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn spread<'a, const LANES: usize>(
    words: &mut [[u32; LANES]],
    bytes_of: impl Fn(usize) -> &'a [u8],
) {
    for (half, words) in words.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        for eighth in 0..LANES / 8 {
            let mut rows = [[0; 32]; 8];
            for (lane, row) in rows.iter_mut().enumerate() {
                *row = bytes_of(8 * eighth + lane).as_chunks().0[half];
            }
            for (word, column) in words.iter_mut().zip(transpose(rows)) {
                word.as_chunks_mut().0[eighth] = column;
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose(rows: [[u8; 32]; 8]) -> [[u32; 8]; 8] {
    // SAFETY: both types are 256 bytes, for which every bit pattern is a value.
    let rows: [__m256i; 8] = unsafe { transmute(rows) };
    let mut pairs = rows;
    let mut quads = rows;
    let mut columns = rows;
    for n in [0, 2, 4, 6] {
        pairs[n] = _mm256_unpacklo_epi32(rows[n], rows[n + 1]);
        pairs[n + 1] = _mm256_unpackhi_epi32(rows[n], rows[n + 1]);
    }
    for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
        quads[to] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
        quads[to + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
    }
    for n in 0..4 {
        columns[n] = _mm256_permute2x128_si256::<0x20>(quads[n], quads[n + 4]);
        columns[n + 4] = _mm256_permute2x128_si256::<0x31>(quads[n], quads[n + 4]);
    }
    // SAFETY: as above.
    unsafe { transmute(columns) }
}

/// The 16-lane compression function on plain integers, so that machines without AVX-512 can test it too.
#[cfg(test)]
#[allow(clippy::useless_transmute)]
pub(super) mod emulated {
    use super::*;

    type Lanes = [u32; 16];

    fn add(a: Lanes, b: Lanes) -> Lanes {
        std::array::from_fn(|lane| a[lane].wrapping_add(b[lane]))
    }

    fn xor(a: Lanes, b: Lanes) -> Lanes {
        std::array::from_fn(|lane| a[lane] ^ b[lane])
    }

    fn rotate<const BITS: u32>(a: Lanes) -> Lanes {
        a.map(|word| word.rotate_right(BITS))
    }

    compress!(compress_sixteen, "avx2", 16, Lanes, add, xor, rotate);
}

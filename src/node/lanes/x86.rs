//! The widths of 8 and 16 lanes, in AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::vector::{State, Width, compress};

/// The width of `LANES` lanes, which is 8 or 16, on a processor that has it.
#[derive(Clone, Copy)]
pub(super) struct Avx<const LANES: usize>(());

impl<const LANES: usize> Avx<LANES> {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && (LANES == 8 || is_x86_feature_detected!("avx512f")))
            .then_some(Self(()))
    }
}

macro_rules! width {
    ($lanes:literal, $compress:ident) => {
        impl Width<$lanes> for Avx<$lanes> {
            #[inline(always)]
            fn compress(self, state: &mut State<$lanes>) {
                // SAFETY: `detect` made `self` only after finding the features that this function enables.
                unsafe { $compress(state) }
            }

            #[inline(always)]
            fn spread<'a>(self, words: &mut [[u32; $lanes]], bytes_of: impl Fn(usize) -> &'a [u8]) {
                // SAFETY: as above.
                unsafe { spread(words, bytes_of) }
            }

            fn run(self, work: impl FnOnce()) {
                // SAFETY: as above.
                unsafe { with_avx2(work) }
            }
        }
    };
}

width!(8, compress_avx2);
width!(16, compress_avx512);

#[target_feature(enable = "avx2")]
fn with_avx2(work: impl FnOnce()) {
    work();
}

compress!(
    #[target_feature(enable = "avx2")]
    compress_avx2,
    8,
    __m256i,
    _mm256_add_epi32,
    _mm256_xor_si256,
    rotate_avx2
);

compress!(
    #[target_feature(enable = "avx512f")]
    compress_avx512,
    16,
    __m512i,
    _mm512_add_epi32,
    _mm512_xor_si512,
    _mm512_ror_epi32
);

/// Rotates each word right by `BITS`. AVX2 has no rotate instruction, but for 8 and 16 bits the compiler turns these
/// shifts into one byte shuffle.
#[inline]
#[target_feature(enable = "avx2")]
fn rotate_avx2<const BITS: i32>(words: __m256i) -> __m256i {
    _mm256_or_si256(_mm256_srli_epi32::<BITS>(words), _mm256_sll_epi32(words, _mm_cvtsi32_si128(32 - BITS)))
}

/// Does [`Width::spread`], eight words by eight lanes at a time.
#[inline]
#[target_feature(enable = "avx2")]
fn spread<'a, const LANES: usize>(words: &mut [[u32; LANES]], bytes_of: impl Fn(usize) -> &'a [u8]) {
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
    let rows: [__m256i; 8] = bytemuck::cast(rows);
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
    bytemuck::cast(columns)
}

//! The width of 4 lanes, which every processor has. It compiles to NEON on ARM, and to SSE2 on x86-64.

use wide::u32x4;

use super::vector::{State, Width, compress};

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Width<4> for Portable {
    #[inline(always)]
    fn compress(self, state: &mut State<4>) {
        compress_four(state);
    }

    #[inline(always)]
    fn spread<'a>(self, words: &mut [[u32; 4]], bytes_of: impl Fn(usize) -> &'a [u8]) {
        for (quarter, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let row = |lane| {
                let bytes: [[u8; 4]; 4] = bytemuck::cast(bytes_of(lane).as_chunks::<16>().0[quarter]);
                u32x4::from_array(bytes.map(u32::from_le_bytes))
            };
            *words = u32x4::transpose([0, 1, 2, 3].map(row)).map(u32x4::to_array);
        }
    }

    fn run(self, work: impl FnOnce()) {
        work();
    }
}

compress!(compress_four, 4, u32x4, add, xor, rotate);

#[inline(always)]
fn add(one: u32x4, other: u32x4) -> u32x4 {
    one + other
}

#[inline(always)]
fn xor(one: u32x4, other: u32x4) -> u32x4 {
    one ^ other
}

#[inline(always)]
fn rotate<const BITS: u32>(words: u32x4) -> u32x4 {
    words >> BITS | words << (32 - BITS)
}

/// The 16-lane compression function on plain integers, so that machines without AVX-512 can test it too.
#[cfg(test)]
pub(super) mod emulated {
    use super::*;

    #[derive(Clone, Copy)]
    pub struct Sixteen;

    impl Width<16> for Sixteen {
        fn compress(self, state: &mut State<16>) {
            compress_sixteen(state);
        }

        fn spread<'a>(self, words: &mut [Lanes], bytes_of: impl Fn(usize) -> &'a [u8]) {
            for (n, word) in words.iter_mut().enumerate() {
                *word = std::array::from_fn(|lane| u32::from_le_bytes(bytes_of(lane).as_chunks().0[n]));
            }
        }

        fn run(self, work: impl FnOnce()) {
            work();
        }
    }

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

    compress!(compress_sixteen, 16, Lanes, add, xor, rotate);
}

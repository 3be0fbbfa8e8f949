//! Keyed BLAKE3 on 8 or 16 messages in step, after the BLAKE3 specification, section 2.
//!
//! The compression function is plain Rust in a loop over the lanes, which the compiler turns into AVX2 or
//! AVX-512. So both widths are one source, and any machine with AVX2 can test both.
#![allow(unsafe_code)]
#![allow(clippy::redundant_closure, reason = "a closure takes on the target features of its function")]

use std::arch::x86_64::{
    __m256i, _mm256_permute2x128_si256, _mm256_unpackhi_epi32, _mm256_unpackhi_epi64, _mm256_unpacklo_epi32,
    _mm256_unpacklo_epi64,
};

use blake3::hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root_xof};

use super::{Message, hash_one};
use crate::node::hash::{Digest, Key};

const BLOCK: usize = 64;
const CHUNK: usize = 1024;
/// From here on one message fills the lanes by itself, and the crate does that well.
const LONG: usize = 16 * CHUNK;

const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
const CHUNK_START: u32 = 1;
const CHUNK_END: u32 = 2;
const ROOT: u32 = 8;
const KEYED_HASH: u32 = 16;

/// Proof that this processor has the instructions for a width.
#[derive(Clone, Copy)]
pub(super) struct Kernel(Width);

#[derive(Clone, Copy)]
enum Width {
    Avx2,
    Avx512,
    /// The AVX-512 arrangement in AVX2 instructions.
    #[cfg(test)]
    SixteenInAvx2,
}

/// Up to 1 KiB of a message, which BLAKE3 hashes apart from the rest.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    key: &'a Key,
    bytes: &'a [u8],
    counter: u32,
    /// [`ROOT`] if the chunk is the whole message.
    root: u32,
    /// Which output it fills.
    place: usize,
}

impl Kernel {
    pub fn widest() -> Option<Self> {
        let width = if is_x86_feature_detected!("avx512f") { Width::Avx512 } else { Width::Avx2 };
        is_x86_feature_detected!("avx2").then_some(Self(width))
    }

    pub fn hash_all<const N: usize>(self, messages: &[Message<'_>]) -> Vec<[u8; N]> {
        // Lanes move in step, so chunks are grouped by their number of blocks.
        let mut by_blocks: [Vec<Chunk<'_>>; CHUNK / BLOCK] = Default::default();
        // The chunks of longer messages get their outputs after the messages' own.
        let mut places = messages.len();
        for (place, Message { key, bytes }) in messages.iter().enumerate() {
            if bytes.len() <= CHUNK {
                by_blocks[last_block(bytes)].push(Chunk { key, bytes, counter: 0, root: ROOT, place });
            } else if bytes.len() < LONG {
                for (counter, bytes) in (0..).zip(bytes.chunks(CHUNK)) {
                    by_blocks[last_block(bytes)].push(Chunk { key, bytes, counter, root: 0, place: places });
                    places += 1;
                }
            }
        }
        let mut outputs = vec![[0; N]; places];
        for chunks in &by_blocks {
            // SAFETY: `widest` made `self` only after detecting the features that each function enables.
            unsafe {
                match self.0 {
                    Width::Avx2 => hash_with_avx2::<8, N>(chunks, &mut outputs),
                    Width::Avx512 => hash_with_avx512(chunks, &mut outputs),
                    #[cfg(test)]
                    Width::SixteenInAvx2 => hash_with_avx2::<16, N>(chunks, &mut outputs),
                }
            }
        }

        let (whole, mut parts) = outputs.split_at_mut(messages.len());
        for (output, message) in whole.iter_mut().zip(messages).filter(|(_, m)| m.bytes.len() > CHUNK) {
            if message.bytes.len() >= LONG {
                *output = hash_one(message);
            } else {
                let own;
                (own, parts) = parts.split_at_mut(message.bytes.len().div_ceil(CHUNK));
                let mode = Mode::KeyedHash(&message.key);
                let [left, right] = halves(own, mode);
                merge_subtrees_root_xof(&left, &right, mode).fill(output);
            }
        }
        outputs.truncate(messages.len());
        outputs
    }
}

fn last_block(chunk: &[u8]) -> usize {
    chunk.len().saturating_sub(1) / BLOCK
}

/// The chaining values of the two subtrees over two or more chunks.
fn halves<const N: usize>(chunks: &[[u8; N]], mode: Mode<'_>) -> [Digest; 2] {
    <[_; 2]>::from(chunks.split_at(chunks.len().next_power_of_two() / 2)).map(|half| match half {
        [chunk] => chunk.as_chunks().0[0],
        _ => {
            let [left, right] = halves(half, mode);
            merge_subtrees_non_root(&left, &right, mode)
        }
    })
}

/// Word `w` of lane `l` is at `[w][l]`.
type Words<const WORDS: usize, const LANES: usize> = [[u32; LANES]; WORDS];

#[repr(align(64))]
struct State<const LANES: usize> {
    /// The chaining value, then the second half of the extended output.
    output: Words<16, LANES>,
    block: Words<16, LANES>,
    counter: [u32; LANES],
    length: [u32; LANES],
    flags: [u32; LANES],
}

#[target_feature(enable = "avx2")]
fn hash_with_avx2<const LANES: usize, const N: usize>(chunks: &[Chunk<'_>], outputs: &mut [[u8; N]]) {
    hash_chunks::<LANES, N>(chunks, outputs, |state| compress(state));
}

#[target_feature(enable = "avx2,avx512f")]
fn hash_with_avx512<const N: usize>(chunks: &[Chunk<'_>], outputs: &mut [[u8; N]]) {
    hash_chunks::<16, N>(chunks, outputs, |state| compress(state));
}

/// Hashes chunks that all have the same number of blocks.
#[target_feature(enable = "avx2")]
fn hash_chunks<const LANES: usize, const N: usize>(
    chunks: &[Chunk<'_>],
    outputs: &mut [[u8; N]],
    compress: impl Fn(&mut State<LANES>),
) {
    let zero = [0; LANES];
    let mut state = State { output: [zero; 16], block: [zero; 16], counter: zero, length: zero, flags: zero };
    for group in chunks.chunks(LANES) {
        // Spare lanes repeat the last chunk.
        let lanes: [&Chunk<'_>; LANES] = std::array::from_fn(|lane| &group[lane.min(group.len() - 1)]);
        let last = last_block(group[0].bytes);
        let mut padded = [[0; BLOCK]; LANES];
        for (lane, chunk) in lanes.iter().enumerate() {
            let rest = &chunk.bytes[last * BLOCK..];
            padded[lane][..rest.len()].copy_from_slice(rest);
            state.counter[lane] = chunk.counter;
        }
        spread(&mut state.output[..8], |lane| lanes[lane].key);

        state.length = [BLOCK as u32; LANES];
        let mut flags = KEYED_HASH | CHUNK_START;
        for block in 0..last {
            spread(&mut state.block, |lane| &lanes[lane].bytes[block * BLOCK..][..BLOCK]);
            state.flags = [flags; LANES];
            compress(&mut state);
            flags = KEYED_HASH;
        }
        spread(&mut state.block, |lane| &padded[lane]);
        for (lane, chunk) in lanes.iter().enumerate() {
            state.length[lane] = (chunk.bytes.len() - last * BLOCK) as u32;
            state.flags[lane] = flags | CHUNK_END | chunk.root;
        }
        compress(&mut state);

        for (lane, chunk) in group.iter().enumerate() {
            for (bytes, words) in outputs[chunk.place].as_chunks_mut().0.iter_mut().zip(&state.output) {
                *bytes = words[lane].to_le_bytes();
            }
        }
    }
}

/// Fills `words` from each lane's bytes, in squares of eight words by eight lanes.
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
    // SAFETY: both types are 256 bytes, for which every bit pattern is a value.
    let rows: [__m256i; 8] = unsafe { std::mem::transmute(rows) };
    let (mut pairs, mut quads, mut columns) = (rows, rows, rows);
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
    unsafe { std::mem::transmute(columns) }
}

/// Everything in the loop's body must be unrolled and inlined, or the loop is not vectorised.
#[inline(always)]
fn compress<const LANES: usize>(state: &mut State<LANES>) {
    for lane in 0..LANES {
        let (mut v, mut m) = ([0; 16], [0; 16]);
        for word in 0..8 {
            v[word] = state.output[word][lane];
            m[word] = state.block[word][lane];
            m[word + 8] = state.block[word + 8][lane];
        }
        [v[8], v[9], v[10], v[11]] = IV;
        [v[12], v[14], v[15]] = [state.counter[lane], state.length[lane], state.flags[lane]];
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        round(&mut v, &mut m);
        for word in 0..8 {
            state.output[word + 8][lane] = v[word + 8] ^ state.output[word][lane];
            state.output[word][lane] = v[word] ^ v[word + 8];
        }
    }
}

#[inline(always)]
fn round(v: &mut [u32; 16], m: &mut [u32; 16]) {
    mix(v, [0, 4, 8, 12], m[0], m[1]);
    mix(v, [1, 5, 9, 13], m[2], m[3]);
    mix(v, [2, 6, 10, 14], m[4], m[5]);
    mix(v, [3, 7, 11, 15], m[6], m[7]);
    mix(v, [0, 5, 10, 15], m[8], m[9]);
    mix(v, [1, 6, 11, 12], m[10], m[11]);
    mix(v, [2, 7, 8, 13], m[12], m[13]);
    mix(v, [3, 4, 9, 14], m[14], m[15]);
    let before = *m;
    for word in 0..16 {
        m[word] = before[PERMUTATION[word]];
    }
}

/// The specification's quarter-round, G.
#[inline(always)]
fn mix(v: &mut [u32; 16], [a, b, c, d]: [usize; 4], x: u32, y: u32) {
    let mut half = |word: u32, first: u32, second: u32| {
        v[a] = v[a].wrapping_add(word).wrapping_add(v[b]);
        v[d] = (v[d] ^ v[a]).rotate_right(first);
        v[c] = v[c].wrapping_add(v[d]);
        v[b] = (v[b] ^ v[c]).rotate_right(second);
    };
    half(x, 16, 12);
    half(y, 8, 7);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_agrees_with_the_crate_at_every_length() {
        let Some(widest) = Kernel::widest() else { return };
        let bytes: Vec<u8> = (0..LONG + 200).map(|n| (n % 251) as u8).collect();
        let message = |length: usize| Message {
            key: *blake3::hash(&length.to_le_bytes()).as_bytes(),
            bytes: &bytes[length % 61..][..length],
        };
        let messages: Vec<_> = (0..LONG + 2 * BLOCK).map(message).collect();
        let long: Vec<[u8; 64]> = messages.iter().map(hash_one).collect();
        let short: Vec<Digest> =
            messages.iter().map(|m| blake3::keyed_hash(&m.key, m.bytes).into()).collect();
        for kernel in [widest, Kernel(Width::Avx2), Kernel(Width::SixteenInAvx2)] {
            assert!(kernel.hash_all(&messages) == long);
            assert!(kernel.hash_all(&messages) == short);
            for count in 0..34 {
                assert_eq!(kernel.hash_all(&messages[1000..][..count]), short[1000..][..count]);
            }
        }
    }
}

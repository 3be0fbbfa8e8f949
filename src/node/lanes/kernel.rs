//! Distributing messages across vector lanes, chunk by chunk and block by block.
#![allow(unsafe_code)]

use blake3::hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root_xof};

use super::{
    message::{Message, hash_one},
    vector::{self, State, spread},
};
use crate::node::hash::{Digest, Key};

const BLOCK: usize = 64;
const CHUNK: usize = 1024;
/// The length from which one message fills the lanes by itself, so that the blake3 crate hashes it efficiently.
const LONG: usize = 16 * CHUNK;
const CHUNK_START: u32 = 1;
const CHUNK_END: u32 = 2;
const ROOT: u32 = 8;
const KEYED_HASH: u32 = 16;

/// A vector width whose instructions this processor has been detected to support.
#[derive(Clone, Copy)]
pub(super) struct Kernel(Width);

#[derive(Clone, Copy)]
enum Width {
    Avx2,
    Avx512,
    #[cfg(test)]
    Emulated,
}

/// Up to 1 KiB of a message, which BLAKE3 hashes apart from the rest.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    key: &'a Key,
    bytes: &'a [u8],
    counter: u32,
    /// BLAKE3's [`ROOT`] flag if the chunk is the whole message, and otherwise 0.
    root: u32,
    /// The index of the output that receives the chunk's hash.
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
                    Width::Avx2 => hash_chunks(chunks, &mut outputs, |state| vector::compress_avx2(state)),
                    Width::Avx512 => {
                        hash_chunks(chunks, &mut outputs, |state| vector::compress_avx512(state))
                    }
                    #[cfg(test)]
                    Width::Emulated => {
                        hash_chunks(chunks, &mut outputs, |state| vector::emulated::compress_sixteen(state))
                    }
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

/// Returns the chaining values of the left and right subtrees over two or more chunks.
fn halves<const N: usize>(chunks: &[[u8; N]], mode: Mode<'_>) -> [Digest; 2] {
    <[_; 2]>::from(chunks.split_at(chunks.len().next_power_of_two() / 2)).map(|half| match half {
        [chunk] => chunk.as_chunks().0[0],
        _ => {
            let [left, right] = halves(half, mode);
            merge_subtrees_non_root(&left, &right, mode)
        }
    })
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
        for kernel in [widest, Kernel(Width::Avx2), Kernel(Width::Emulated)] {
            assert!(kernel.hash_all(&messages) == long);
            assert!(kernel.hash_all(&messages) == short);
            for count in 0..34 {
                assert_eq!(kernel.hash_all(&messages[1000..][..count]), short[1000..][..count]);
            }
        }
    }
}

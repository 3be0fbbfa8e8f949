//! Distributing messages across vector lanes, chunk by chunk and block by block.

use std::sync::LazyLock;

use blake3::hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root_xof};

#[cfg(target_arch = "x86_64")]
use super::x86::Avx;
use super::{
    message::{Message, hash_one},
    portable::Portable,
    vector::{State, Width},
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

/// The environment variable that limits the number of lanes, so that a narrower processor's speed can be measured.
const MAX_LANES: &str = "STEPSEAL_MAX_LANES";

/// A vector width that this processor has.
#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Four,
    #[cfg(target_arch = "x86_64")]
    Eight(Avx<8>),
    #[cfg(target_arch = "x86_64")]
    Sixteen(Avx<16>),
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
    pub fn widest() -> Self {
        static WIDEST: LazyLock<Kernel> = LazyLock::new(|| {
            Kernel::with_at_most(
                std::env::var(MAX_LANES).ok().and_then(|lanes| lanes.parse().ok()).unwrap_or(16),
            )
        });
        *WIDEST
    }

    fn with_at_most(lanes: usize) -> Self {
        match lanes {
            #[cfg(target_arch = "x86_64")]
            16.. => Avx::detect().map_or_else(|| Self::with_at_most(8), Self::Sixteen),
            #[cfg(target_arch = "x86_64")]
            8.. => Avx::detect().map_or(Self::Four, Self::Eight),
            _ => Self::Four,
        }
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
        match self {
            Self::Four => hash_groups(Portable, &by_blocks, &mut outputs),
            #[cfg(target_arch = "x86_64")]
            Self::Eight(width) => hash_groups(width, &by_blocks, &mut outputs),
            #[cfg(target_arch = "x86_64")]
            Self::Sixteen(width) => hash_groups(width, &by_blocks, &mut outputs),
            #[cfg(test)]
            Self::Emulated => hash_groups(super::portable::emulated::Sixteen, &by_blocks, &mut outputs),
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

fn hash_groups<const LANES: usize, const N: usize>(
    width: impl Width<LANES>,
    groups: &[Vec<Chunk<'_>>],
    outputs: &mut [[u8; N]],
) {
    for chunks in groups.iter().filter(|chunks| !chunks.is_empty()) {
        width.run(
            #[inline(always)]
            || hash_chunks(width, chunks, outputs),
        );
    }
}

/// Hashes chunks that all have the same number of blocks.
#[inline(always)]
fn hash_chunks<const LANES: usize, const N: usize>(
    width: impl Width<LANES>,
    chunks: &[Chunk<'_>],
    outputs: &mut [[u8; N]],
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
        width.spread(&mut state.output[..8], |lane| lanes[lane].key);

        state.length = [BLOCK as u32; LANES];
        let mut flags = KEYED_HASH | CHUNK_START;
        for block in 0..last {
            width.spread(&mut state.block, |lane| &lanes[lane].bytes[block * BLOCK..][..BLOCK]);
            state.flags = [flags; LANES];
            width.compress(&mut state);
            flags = KEYED_HASH;
        }
        width.spread(&mut state.block, |lane| &padded[lane]);
        for (lane, chunk) in lanes.iter().enumerate() {
            state.length[lane] = (chunk.bytes.len() - last * BLOCK) as u32;
            state.flags[lane] = flags | CHUNK_END | chunk.root;
        }
        width.compress(&mut state);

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
        let bytes: Vec<u8> = (0..LONG + 200).map(|n| (n % 251) as u8).collect();
        let message = |length: usize| Message {
            key: *blake3::hash(&length.to_le_bytes()).as_bytes(),
            bytes: &bytes[length % 61..][..length],
        };
        let messages: Vec<_> = (0..LONG + 2 * BLOCK).map(message).collect();
        let long: Vec<[u8; 64]> = messages.iter().map(hash_one).collect();
        let short: Vec<Digest> =
            messages.iter().map(|m| blake3::keyed_hash(&m.key, m.bytes).into()).collect();
        for kernel in [4, 8, 16].map(Kernel::with_at_most).into_iter().chain([Kernel::Emulated]) {
            assert!(kernel.hash_all(&messages) == long);
            assert!(kernel.hash_all(&messages) == short);
            for count in 0..34 {
                assert_eq!(kernel.hash_all(&messages[1000..][..count]), short[1000..][..count]);
            }
        }
    }
}

//! The readings of a text: itself, and what it becomes as its layers of escapes are decoded.
//!
//! Nothing says in which order the layers were applied, and a layer too many would garble text that only looks escaped,
//! such as `C:\new`. So every order is tried, and every step on the way is a reading.

use std::ops::ControlFlow;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::deltas::join_quoted;
use crate::escapes::Escaping;

/// The most layers that are decoded. JSON doubles its backslashes with each layer, so no payload can hold more.
const MAX_LAYERS: usize = 32;
/// The most readings of one text. The one with every layer decoded is always among the first.
const MAX_READINGS: usize = 256;

/// Calls `visit` with each distinct reading of `text`, starting with the text itself, until it breaks. A `+` is read as
/// a space only if `reads_plus` is set.
pub(super) fn each_reading(
    text: &[u8],
    reads_plus: bool,
    visit: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
) -> ControlFlow<()> {
    visit(text)?;
    // This test has no branch, and most texts end here.
    let is_special = |byte: u8| matches!(byte, b'\\' | b'%' | b'&' | b'+' | b'"' | b'\'' | 0x1b);
    if !text.iter().fold(false, |any, &byte| any | is_special(byte)) {
        return ControlFlow::Continue(());
    }
    Readings { seen: HashSet::default(), reads_plus, visit }.decode(text, 1)
}

struct Readings<V> {
    seen: HashSet<u128>,
    reads_plus: bool,
    visit: V,
}

impl<V: FnMut(&[u8]) -> ControlFlow<()>> Readings<V> {
    fn decode(&mut self, text: &[u8], layer: usize) -> ControlFlow<()> {
        for escaping in [
            Escaping::Backslash,
            Escaping::Entity,
            Escaping::Percent,
            Escaping::Colour,
            Escaping::Plus,
            Escaping::BackslashLatin1,
        ] {
            let applies = match escaping {
                Escaping::Plus => self.reads_plus,
                Escaping::BackslashLatin1 => {
                    memchr::memchr_iter(b'\\', text).any(|at| text.get(at + 1) == Some(&b'x'))
                }
                _ => true,
            };
            if applies && let Some(decoded) = escaping.decode(text, |_, _| {}) {
                self.follow(&decoded, layer)?;
            }
        }
        join_quoted(text).map_or(ControlFlow::Continue(()), |joined| self.follow(&joined, layer))
    }

    fn follow(&mut self, reading: &[u8], layer: usize) -> ControlFlow<()> {
        if self.seen.len() >= MAX_READINGS || !self.seen.insert(xxh3_128(reading)) {
            return ControlFlow::Continue(());
        }
        (self.visit)(reading)?;
        if layer < MAX_LAYERS { self.decode(reading, layer + 1) } else { ControlFlow::Continue(()) }
    }
}

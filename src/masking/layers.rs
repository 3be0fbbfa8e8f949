//! Finding a rule's matches behind a text's escapes, and widening or narrowing them so that no escape is cut in two.

use std::ops::Range;

use super::rules::Rule;
use crate::escapes::Escaping;

/// The most layers of escapes that are decoded.
const MAX_LAYERS: usize = 16;

/// A text, and what it becomes as each layer of its escapes is decoded.
pub(super) struct Layers<'a> {
    original: &'a [u8],
    layers: Vec<Layer>,
}

struct Layer {
    escaping: Escaping,
    text: Vec<u8>,
    /// Each escape's range in the layer before, and the range of its meaning in `text`.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

/// Returns false only if no rule matches in any layer of a text. It is much faster than finding where they do.
pub(super) fn may_match(rules: &[Rule], original: &[u8]) -> bool {
    let has_match = |text: &[u8]| rules.iter().any(|rule| rule.may_match(text));
    let decoded =
        |text: &[u8]| Some(next_layer(Some(text).filter(|text| may_have_escapes(text))?, |_, _| {})?.1);
    has_match(original)
        || std::iter::successors(decoded(original), |text| decoded(text))
            .take(MAX_LAYERS)
            .any(|text| has_match(&text))
}

fn may_have_escapes(text: &[u8]) -> bool {
    text.iter().fold(false, |any, &byte| any | matches!(byte, b'\\' | b'%' | b'&' | 0x1b))
}

/// Decodes one layer of a text's escapes, as [`Escaping::decode`] does.
fn next_layer(text: &[u8], mut note: impl FnMut(Range<usize>, Range<usize>)) -> Option<(Escaping, Vec<u8>)> {
    let order = [Escaping::Entity, Escaping::Percent, Escaping::Backslash, Escaping::Colour];
    order.into_iter().find_map(|escaping| Some((escaping, escaping.decode(text, &mut note)?)))
}

impl<'a> Layers<'a> {
    pub fn of(original: &'a [u8]) -> Self {
        let mut layers = Vec::<Layer>::new();
        let has_escapes = may_have_escapes(original);
        while has_escapes && layers.len() < MAX_LAYERS {
            let text = layers.last().map_or(original, |last| &last.text);
            let mut escapes = Vec::new();
            let Some((escaping, text)) = next_layer(text, |escape, meaning| escapes.push((escape, meaning)))
            else {
                break;
            };
            layers.push(Layer { escaping, text, escapes });
        }
        Self { original, layers }
    }

    /// Returns the ranges of the original text that `rule` matches in any layer. None of them begins or ends within an
    /// escape, so JSON that was valid stays valid when they are replaced.
    pub fn matches(&self, rule: &Rule) -> Vec<Range<usize>> {
        let texts = [self.original].into_iter().chain(self.layers.iter().map(|layer| &layer.text[..]));
        let mut found = Vec::new();
        for (depth, text) in texts.enumerate() {
            found.extend(rule.matches(text).filter_map(|range| self.match_in_original(range, depth)));
        }
        if found.is_empty() || self.layers.is_empty() {
            return found;
        }
        let escapes = self.outermost_escapes();
        let cut_by = |position: usize| {
            let next = escapes.get(escapes.partition_point(|escape| escape.end <= position));
            next.filter(|escape| escape.start < position)
        };
        let mut starts: Vec<_> = found.iter().map(|range| range.start).collect();
        starts.sort_unstable();
        for range in &mut found {
            if let Some(escape) = cut_by(range.start) {
                // In `\nkari@example.no`, a deeper layer has shown that the `n` is not part of the address.
                let is_apart = starts.binary_search(&escape.end).is_ok();
                range.start = if is_apart { escape.end } else { escape.start };
            }
            if let Some(escape) = cut_by(range.end) {
                let has_only_backslashes =
                    self.original[escape.start..range.end].iter().all(|&byte| byte == b'\\');
                range.end = if has_only_backslashes { escape.start } else { escape.end };
            }
        }
        found.retain(|range| !range.is_empty());
        found
    }

    /// Returns the range of the original text for a match in the text at `depth`, as far as that lies within one
    /// JSON string of each layer before.
    fn match_in_original(&self, range: Range<usize>, depth: usize) -> Option<Range<usize>> {
        self.layers[..depth].iter().rev().try_fold(range, |range, layer| {
            let within_string = range.start..layer.end_of_string(range);
            (!within_string.is_empty()).then(|| layer.sources_of(within_string))
        })
    }

    /// Returns the ranges in the original text of the escapes that are not part of another, in order.
    fn outermost_escapes(&self) -> Vec<Range<usize>> {
        let mut all = Vec::new();
        for (depth, layer) in self.layers.iter().enumerate() {
            let in_original = |escape| {
                self.layers[..depth].iter().rev().fold(escape, |range, before| before.sources_of(range))
            };
            all.extend(layer.escapes.iter().map(|(escape, _)| in_original(escape.clone())));
        }
        all.sort_unstable_by_key(|escape| escape.start);
        all.dedup_by(|next, outer| {
            let overlaps = next.start < outer.end;
            if overlaps {
                outer.end = outer.end.max(next.end);
            }
            overlaps
        });
        all
    }
}

impl Layer {
    /// Returns the position of the first quotation mark in `range` that was not escaped in the layer before, and so
    /// ends a string there. Without one, it returns the end of `range`.
    fn end_of_string(&self, range: Range<usize>) -> usize {
        let ends_string = |&at: &usize| self.text[at] == b'"' && self.source_of(at).len() == 1;
        range.clone().find(ends_string).filter(|_| self.escaping == Escaping::Backslash).unwrap_or(range.end)
    }

    /// Returns the range in the layer before from which `range`, which must not be empty, came.
    fn sources_of(&self, range: Range<usize>) -> Range<usize> {
        self.source_of(range.start).start..self.source_of(range.end - 1).end
    }

    /// Returns the range in the layer before from which the byte at `position` came.
    fn source_of(&self, position: usize) -> Range<usize> {
        let before = &self.escapes[..self.escapes.partition_point(|(_, meaning)| meaning.start <= position)];
        let source = match before.last() {
            Some((escape, meaning)) if position < meaning.end => return escape.clone(),
            Some((escape, meaning)) => escape.end + (position - meaning.end),
            None => position,
        };
        source..source + 1
    }
}

/// Returns the quotation mark to put around the marker that replaces `range`, if that is a number in JSON. The mark is
/// escaped as the one that ends the number's key is.
pub(super) fn quote_for_number(text: &[u8], range: Range<usize>) -> &[u8] {
    let is_number = text[range.clone()].iter().all(u8::is_ascii_digit)
        && text[range.end..].trim_ascii_start().first().is_some_and(|next| b",}\\".contains(next));
    let before = text[..range.start].trim_ascii_end().strip_suffix(b":").filter(|_| is_number);
    let Some(key) = before.filter(|key| key.ends_with(b"\"")) else { return b"" };
    let backslashes = key.iter().rev().skip(1).take_while(|&&byte| byte == b'\\').count();
    &key[key.len() - 1 - backslashes..]
}

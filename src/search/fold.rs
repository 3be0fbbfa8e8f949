//! Putting text in the one form in which it is compared.

use std::sync::{
    LazyLock,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use memchr::memmem::Finder;
use unicode_normalization::{
    IsNormalized, UnicodeNormalization, char::canonical_combining_class, is_nfc_quick,
};

static DOUBLE_SPACE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(b"  "));
/// The entry of [`FOLDED`] for a character that cannot be folded alone into one character.
const IRREGULAR: u16 = u16::MAX;

/// A cache of what each character below U+10000 folds to, without and with `match_case`. It is 0 until computed.
static FOLDED: [[AtomicU16; 1 << 16]; 2] = [const { [const { AtomicU16::new(0) }; 1 << 16] }; 2];

/// Replaces `out` with `text` in Unicode's form NFC, with one space for each stretch of white space, and with full
/// case folding unless `match_case` is set. A byte that is not UTF-8 is read as Latin-1.
pub(super) fn fold(text: &[u8], match_case: bool, out: &mut Vec<u8>) {
    out.clear();
    if text.is_ascii() {
        return fold_ascii(text, match_case, out);
    }
    let mut rest = text;
    while let Some(other) = rest.iter().position(|byte| !byte.is_ascii()) {
        let end = rest[other..].iter().position(u8::is_ascii).map_or(rest.len(), |length| other + length);
        // The last ASCII letter may take an accent.
        let start = other.saturating_sub(1);
        fold_ascii(&rest[..start], match_case, out);
        fold_unicode(&rest[start..end], match_case, out);
        rest = &rest[end..];
    }
    fold_ascii(rest, match_case, out);
}

fn fold_ascii(text: &[u8], match_case: bool, out: &mut Vec<u8>) {
    let start = out.len();
    let case_bit = if match_case { 0 } else { 0x20 };
    // This loop has no branch, so it compiles to vector instructions.
    out.extend(text.iter().map(|&byte| {
        let lower = byte | if byte.is_ascii_uppercase() { case_bit } else { 0 };
        if matches!(byte, b'\t'..=b'\r') { b' ' } else { lower }
    }));
    let from = start.saturating_sub(1);
    if let Some(double) = DOUBLE_SPACE.find(&out[from..]) {
        drop_repeated_spaces(out, from + double);
    }
}

/// Removes each space that follows another, from `start` on.
fn drop_repeated_spaces(text: &mut Vec<u8>, start: usize) {
    let mut kept = start + 1;
    let mut previous = text[start];
    for next in start + 1..text.len() {
        let byte = text[next];
        text[kept] = byte;
        kept += usize::from(byte != b' ' || previous != b' ');
        previous = byte;
    }
    text.truncate(kept);
}

fn fold_unicode(text: &[u8], match_case: bool, out: &mut Vec<u8>) {
    let characters = || {
        text.utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&byte| byte.into())))
    };
    let start = out.len();
    for character in characters() {
        let Some(folded) = fold_alone(character, match_case) else {
            out.truncate(start);
            return fold_together(characters(), match_case).for_each(|folded| push(folded, out));
        };
        push(folded, out);
    }
}

/// Returns the one character that `character` folds to whatever its neighbours are, if there is such a one.
fn fold_alone(character: char, match_case: bool) -> Option<char> {
    let known = FOLDED[usize::from(match_case)].get(character as usize)?;
    if known.load(Relaxed) == 0 {
        let stands_alone = is_nfc_quick([character].into_iter()) == IsNormalized::Yes
            && canonical_combining_class(character) == 0;
        let folded = match fold_together([character].into_iter(), match_case).collect::<Vec<_>>()[..] {
            [one] if stands_alone => u16::try_from(one).unwrap_or(IRREGULAR),
            _ => IRREGULAR,
        };
        known.store(folded, Relaxed);
    }
    Some(known.load(Relaxed))
        .filter(|&folded| folded != IRREGULAR)
        .and_then(|folded| char::from_u32(folded.into()))
}

fn fold_together(text: impl Iterator<Item = char>, match_case: bool) -> impl Iterator<Item = char> {
    let fold_case = move |character: char| {
        // Going through capitals turns ß into ss and ς into σ, as Unicode's full case folding does.
        let folded = character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        let kept = match_case.then_some(character);
        kept.into_iter().chain(folded.filter(move |_| !match_case))
    };
    text.nfd()
        .flat_map(fold_case)
        .nfc()
        .map(|character| if character.is_whitespace() { ' ' } else { character })
}

fn push(character: char, out: &mut Vec<u8>) {
    if character != ' ' || out.last() != Some(&b' ') {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(text: &str) -> String {
        let mut out = Vec::new();
        fold(text.as_bytes(), false, &mut out);
        String::from_utf8(out).expect("folding keeps UTF-8")
    }

    #[test]
    fn spellings_of_one_text_fold_alike() {
        for (text, expected) in [
            ("STRAẞE Straße", "strasse strasse"),
            ("ΣΟΦΌΣ σοφός", "σοφόσ σοφόσ"),
            ("Cafe\u{301} CAFÉ", "café café"),
            ("a \t\r\n\u{a0}\u{2003} b\u{b}c", "a b c"),
            ("ﬁn \u{212a} \u{1112}\u{1161}\u{11ab}", "fin k 한"),
            ("0123456789abcde  0123456789abcdef0123   x", "0123456789abcde 0123456789abcdef0123 x"),
        ] {
            assert_eq!(folded(text), expected);
        }
    }

    #[test]
    fn the_cache_agrees_with_folding_in_context() {
        for character in '\0'..='\u{ffff}' {
            for text in [format!("é{character}É"), format!("ᄀ{character}{character}")] {
                let mut expected = Vec::new();
                fold_together(text.chars(), false).for_each(|folded| push(folded, &mut expected));
                assert_eq!(folded(&text).as_bytes(), expected, "{character:?}");
            }
        }
    }
}

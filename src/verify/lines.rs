//! The line syntax that C2SP's text formats share.

use super::error::VerifyError;
use crate::merkle::hash::Hash;

/// The maximum size in bytes of a text that is parsed as a proof. It leaves room for the largest node in base64.
pub const MAX_PROOF_BYTES: usize = 96 << 20;

/// The maximum number of hashes in a proof: enough for a path through a tree of 2^64 leaves.
const MAX_HASHES: usize = 64;

/// The lines of a proof or checkpoint.
///
/// Mail programs and editors add carriage returns, spaces and blank lines at the ends. These are dropped, which is safe
/// because signatures are checked over the text as it is read here.
pub(super) struct Lines<'a>(std::iter::Peekable<std::str::Lines<'a>>);

impl<'a> Lines<'a> {
    /// Splits `text` into lines. It fails if the text is longer than [`MAX_PROOF_BYTES`].
    pub fn new(text: &'a str) -> Result<Self, VerifyError> {
        if text.len() > MAX_PROOF_BYTES {
            return Err(VerifyError::Malformed("it is larger than any proof can be"));
        }
        Ok(Self(
            text.trim_start_matches(|c: char| c == '\u{feff}' || c.is_whitespace())
                .trim_end()
                .lines()
                .peekable(),
        ))
    }

    /// Consumes the next line if it starts with `prefix`, and returns the rest of that line.
    pub fn after(&mut self, prefix: &str) -> Option<&'a str> {
        self.0.next_if(|line| line.starts_with(prefix)).map(|line| line[prefix.len()..].trim_end())
    }

    /// Reads one hash from each line, up to and including an empty line. It fails if a line is not a base64 hash, or if
    /// there are too many hashes.
    pub fn hashes(&mut self) -> Result<Vec<Hash>, VerifyError> {
        let hashes = self.by_ref().take_while(|line| !line.is_empty()).take(MAX_HASHES + 1);
        let hashes = hashes.map(Hash::from_base64).collect::<Option<Vec<_>>>();
        let hashes = hashes.filter(|hashes| hashes.len() <= MAX_HASHES);
        hashes.ok_or(VerifyError::Malformed("a line of the Merkle path is not a base64 hash"))
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.0.next().map(str::trim_end)
    }
}

/// Parses a decimal number that has no sign or leading zero.
pub(super) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

//! The line syntax that C2SP's text formats share.

use super::error::VerifyError;
use crate::merkle::hash::Hash;

/// The maximum size in bytes of a text that is parsed as a proof. It leaves room for the largest node in base64.
pub const MAX_PROOF_BYTES: usize = 96 << 20;

/// The maximum number of hashes in a proof: enough for a path through a tree of 2^64 leaves.
const MAX_HASHES: usize = 64;

/// The lines of a proof or checkpoint.
///
/// Mail programs and editors change the line ends, indent or quote every line, add spaces and blank lines at the ends,
/// and put the sender's signature below. All that is dropped, which is safe because signatures are checked over the text
/// as it is read here.
pub(super) struct Lines<'a> {
    /// The text that has not been read yet.
    rest: Option<&'a str>,
    /// What the first line starts with, which is taken off every line.
    indent: &'a str,
}

const LINE_ENDS: [char; 2] = ['\n', '\r'];
/// The line that mail programs put before the sender's signature.
const MAIL_SIGNATURE: &str = "-- ";

impl<'a> Lines<'a> {
    /// Splits `text` into lines. It fails if the text is longer than [`MAX_PROOF_BYTES`].
    pub fn new(text: &'a str) -> Result<Self, VerifyError> {
        if text.len() > MAX_PROOF_BYTES {
            return Err(VerifyError::Malformed("it is larger than any proof can be"));
        }
        // An origin may start with `>`, but then the last line does not.
        let is_quoted =
            text.trim_end().rsplit(LINE_ENDS).next().is_some_and(|last| last.trim_start().starts_with('>'));
        let is_margin = |c: char| c.is_whitespace() || c == '>' && is_quoted;
        let rest = text.trim_start_matches(|c| c == '\u{feff}' || is_margin(c));
        let before = &text[..text.len() - rest.len()];
        let indent = before.rsplit(['\n', '\r', '\u{feff}']).next().unwrap_or_default();
        let mut all = Self { rest: Some(rest), indent };
        let mut unsigned = rest;
        while let Some(from_here) = all.rest {
            if all.next() == Some(MAIL_SIGNATURE.trim_end())
                && from_here.strip_prefix(indent).unwrap_or(from_here).starts_with(MAIL_SIGNATURE)
            {
                unsigned = &rest[..rest.len() - from_here.len()];
                break;
            }
        }
        Ok(Self { rest: Some(unsigned.trim_end_matches(is_margin)).filter(|rest| !rest.is_empty()), indent })
    }

    /// Consumes the next line if it starts with `prefix`, and returns the rest of that line.
    pub fn after(&mut self, prefix: &str) -> Option<&'a str> {
        let mut ahead = Self { ..*self };
        let rest = ahead.next()?.strip_prefix(prefix)?;
        *self = ahead;
        Some(rest)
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
        let text = self.rest?;
        let (line, end) = text.split_at(text.find(LINE_ENDS).unwrap_or(text.len()));
        // Converting line ends twice gives two carriage returns.
        let after = end.strip_prefix("\r\r\n").or(end.strip_prefix("\r\n"));
        self.rest = after.or(end.get(1..));
        let line = line.trim_end();
        Some(if line == self.indent.trim_end() { "" } else { line.strip_prefix(self.indent).unwrap_or(line) })
    }
}

/// Parses a decimal number that has no sign or leading zero.
pub(super) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

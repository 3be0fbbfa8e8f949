//! Reading MessagePack values from a file one at a time, so that a bundle of any size takes little memory.

use std::io::Read;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    node::value::token::{self, Token, Unreadable},
    verify::{disclosure::decode_exactly, error::VerifyError},
};

const READ_BYTES: usize = 256 << 10;
pub(super) const CHANGED: VerifyError =
    VerifyError::Malformed("the bundle is not in its form, so it was changed");

pub(super) struct Values<R> {
    input: R,
    buffer: Vec<u8>,
    /// The offset in `buffer` of the next value.
    start: usize,
    max_value_bytes: usize,
}

impl<R: Read> Values<R> {
    pub fn new(input: R, max_value_bytes: usize) -> Self {
        Self { input, buffer: Vec::new(), start: 0, max_value_bytes }
    }

    /// Returns the bytes of the next value, whose encoding is not checked.
    #[inline]
    pub fn next(&mut self) -> Result<&[u8], VerifyError> {
        self.take(|rest| token::value(rest).map(drop))
    }

    /// Returns the next value, and those after it that start with the same byte and have been read already, up to `most`
    /// in all. Their encoding is not checked.
    pub fn next_alike(&mut self, most: usize) -> Result<Vec<&[u8]>, VerifyError> {
        let length = self.next()?.len();
        let (first, mut rest) = self.buffer[self.start - length..].split_at(length);
        let mut alike = vec![first];
        while alike.len() < most && rest.first() == first.first() {
            let Ok(value) = token::value(&mut { rest }) else { break };
            alike.push(value);
            rest = &rest[value.len()..];
        }
        self.start = self.buffer.len() - rest.len();
        Ok(alike)
    }

    /// Decodes the next value, which must be in its one encoding.
    pub fn decode<T: Serialize + DeserializeOwned>(&mut self) -> Result<T, VerifyError> {
        decode_exactly(self.next()?).ok_or(CHANGED)
    }

    /// Reads the start of a list, and returns its number of items, which follow as values.
    pub fn list(&mut self) -> Result<u32, VerifyError> {
        let start = self.take(|rest| token::next(rest).map(drop))?;
        match (token::next(&mut &*start), start.len()) {
            (Ok(Token::List(items @ ..16)), 1)
            | (Ok(Token::List(items @ 16..0x1_0000)), 3)
            | (Ok(Token::List(items @ 0x1_0000..)), 5) => Ok(items),
            _ => Err(CHANGED),
        }
    }

    /// Fails if anything follows the values that were read.
    pub fn finish(mut self) -> Result<(), VerifyError> {
        if self.start < self.buffer.len() || self.fill()? { Err(CHANGED) } else { Ok(()) }
    }

    /// Returns the bytes that `skip` passes over, after reading as much as it needs.
    #[inline]
    fn take(&mut self, skip: impl Fn(&mut &[u8]) -> Result<(), Unreadable>) -> Result<&[u8], VerifyError> {
        loop {
            let mut rest = &self.buffer[self.start..];
            match skip(&mut rest) {
                Ok(()) => {
                    let end = self.buffer.len() - rest.len();
                    return Ok(&self.buffer[std::mem::replace(&mut self.start, end)..end]);
                }
                Err(Unreadable::Reserved) => return Err(CHANGED),
                Err(_) if self.buffer.len() - self.start >= self.max_value_bytes => return Err(CHANGED),
                Err(_) if self.fill()? => {}
                Err(_) => return Err(VerifyError::Garbled("the bundle ends too soon")),
            }
        }
    }

    /// Reads more of the file, and returns whether there was any. The unread part doubles, so that a large value is not
    /// scanned often.
    fn fill(&mut self) -> Result<bool, VerifyError> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted =
            self.buffer.len().min(self.max_value_bytes.saturating_sub(self.buffer.len())).max(READ_BYTES);
        Ok(self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }
}

//! From JSON to the stored form, with no tree in between.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JiterResult, JsonErrorType, Peek};

use super::{builder::Builder, json_text};
use crate::node::invalid::Invalid;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A parser that reads JSON values one after another.
///
/// Keys and strings are most of the parsing in a bulk append, so their common forms have a fast path here. The jiter
/// crate parses or rejects everything else.
pub(crate) struct Parser<'a> {
    text: &'a [u8],
    /// The longest prefix of `text` that is valid UTF-8.
    valid: &'a str,
    at: usize,
    /// A buffer for strings whose escapes have been decoded.
    unescaped: Vec<u8>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let start = |error: simdutf8::compat::Utf8Error| {
            str::from_utf8(&text[..error.valid_up_to()]).unwrap_or_default()
        };
        Self {
            text,
            valid: simdutf8::compat::from_utf8(text).unwrap_or_else(start),
            at: 0,
            unescaped: Vec::new(),
        }
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    fn by_jiter<T>(&mut self, read: impl FnOnce(&mut Jiter<'a>) -> JiterResult<T>) -> Result<T, Invalid> {
        let mut jiter = Jiter::new(&self.text[self.at..]).with_allow_inf_nan();
        let read = read(&mut jiter)
            .map_err(|error| explained(self.text, (self.at + error.index).min(self.text.len()), &error))?;
        self.at += jiter.current_index();
        Ok(read)
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Moves to the start of the next top-level value, and returns whether there is one.
    pub fn has_more(&mut self) -> bool {
        // Joining files leaves their byte-order marks between the values.
        while self.next_byte().is_some() && self.text[self.at..].starts_with(BYTE_ORDER_MARK) {
            self.at += BYTE_ORDER_MARK.len();
        }
        self.at < self.text.len()
    }

    /// Checks that the input has ended. It fails if anything but whitespace remains.
    pub fn finish(&mut self) -> Result<(), Invalid> {
        self.by_jiter(Jiter::finish)
    }

    /// Returns the type of the next value without consuming the value. It fails at the end of the input.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<Peek, Invalid> {
        self.next_byte().map_or_else(|| self.by_jiter(Jiter::peek), |byte| Ok(Peek::new(byte)))
    }

    /// Reads an object's next key as UTF-8, or returns `None` at the object's end. `first` is true for the first key,
    /// when `peek` has just found the object. It fails if the JSON is malformed.
    #[inline(always)]
    pub fn key(&mut self, first: bool) -> Result<Option<&[u8]>, Invalid> {
        let start = match (first, &self.text[self.at..]) {
            (true, [b'{', b'"', ..]) | (false, [b',', b'"', ..]) => self.at + 2,
            (false, [b',', b' ', b'"', ..]) => self.at + 3,
            (false, [b'}', ..]) => {
                self.at += 1;
                return Ok(None);
            }
            _ => return self.unusual_key(first),
        };
        match json_text::plain(self.valid, start)
            .filter(|key| self.text.get(start + key.len() + 1) == Some(&b':'))
        {
            Some(key) => {
                self.at = start + key.len() + 2;
                Ok(Some(key.as_bytes()))
            }
            None => self.unusual_key(first),
        }
    }

    #[inline(never)]
    fn unusual_key(&mut self, first: bool) -> Result<Option<&[u8]>, Invalid> {
        let key = self.by_jiter(|jiter| {
            Ok(if first { jiter.next_object() } else { jiter.next_key() }?.map(Vec::from))
        })?;
        Ok(key.map(|key| {
            self.unescaped = key;
            &self.unescaped[..]
        }))
    }

    /// Reads the string that `peek` has found. It fails if the string is malformed.
    #[inline(always)]
    pub fn text(&mut self) -> Result<Cow<'a, str>, Invalid> {
        match self.plain_text() {
            Some(text) => Ok(text.into()),
            None => self.by_jiter(|jiter| Ok(jiter.known_str()?.to_owned().into())),
        }
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&'a str> {
        json_text::plain(self.valid, self.at + 1).inspect(|text| self.at += text.len() + 2)
    }

    #[inline]
    fn store_text(&mut self, out: &mut Builder) -> Result<(), Invalid> {
        if let Some(text) = self.plain_text() {
            out.text(text);
        } else if let Some((text, end)) = json_text::unescape(self.valid, self.at + 1, &mut self.unescaped) {
            out.utf8(text);
            self.at = end;
        } else {
            self.by_jiter(|jiter| jiter.known_str().map(|text| out.text(text)))?;
        }
        Ok(())
    }

    /// Copies the next value to `out`, and returns its nesting depth. It fails if the JSON is malformed, has a float
    /// that is too large, or is nested more than `room` levels deep.
    pub fn value(&mut self, out: &mut Builder, room: usize) -> Result<usize, Invalid> {
        let mut depth = 0;
        match self.peek()? {
            Peek::String => self.store_text(out)?,
            Peek::Null => self.by_jiter(Jiter::known_null).map(|()| out.null())?,
            peek @ (Peek::True | Peek::False) => out.bool(self.by_jiter(|jiter| jiter.known_bool(peek))?),
            Peek::Array | Peek::Object if room == 0 => return Err(Invalid::TooDeep),
            Peek::Array => {
                let list = out.open();
                let mut items = 0;
                let mut more = self.by_jiter(Jiter::known_array)?;
                while more.is_some() {
                    depth = depth.max(self.value(out, room - 1)?);
                    items += 1;
                    more = self.by_jiter(Jiter::array_step)?;
                }
                out.close_list(list, items);
                depth += 1;
            }
            Peek::Object => {
                let map = out.open();
                let mut first = true;
                while let Some(key) = self.key(std::mem::take(&mut first))? {
                    out.key_utf8(key);
                    depth = depth.max(self.value(out, room - 1)?);
                }
                out.close_map(map);
                depth += 1;
            }
            _ => self.store_number(out)?,
        }
        Ok(depth)
    }

    fn store_number(&mut self, out: &mut Builder) -> Result<(), Invalid> {
        let offset = self.offset();
        let number = self.number()?;
        if number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            out.decimal(number);
            return Ok(());
        }
        match number.parse::<f64>() {
            Ok(float) if !float.is_infinite() || number.ends_with("Infinity") => out.float(float),
            _ => {
                return Err(Invalid::Json {
                    cause: "a number is too large for a 64-bit float".into(),
                    offset,
                });
            }
        }
        Ok(())
    }

    /// Reads the next number, and returns its text as written. It fails if the next value is not a valid number.
    pub fn number(&mut self) -> Result<&'a str, Invalid> {
        let peek = self.peek()?;
        let start = self.at;
        let is_too_long = |error: &JiterError| {
            error.error_type == JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange)
        };
        // jiter stops at 4,300 digits, to bound a conversion that is not made here.
        let was_cut = self.by_jiter(|jiter| match jiter.known_number_bytes(peek) {
            Err(error) if is_too_long(&error) => Ok(true),
            read => read.map(|_| false),
        })?;
        if was_cut {
            self.at =
                start + 1 + self.text[start + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        }
        let number = || str::from_utf8(&self.text[start..self.at]).unwrap_or_default();
        Ok(self.valid.get(start..self.at).unwrap_or_else(number))
    }
}

/// Converts a jiter error to an error that names the most likely mistake in the input.
#[cold]
fn explained(text: &[u8], offset: usize, error: &JiterError) -> Invalid {
    use {JiterErrorType::JsonError, JsonErrorType::*};
    let cause = match (&error.error_type, &text[offset..]) {
        (JsonError(InvalidUnicodeCodePoint), _) | (_, [0, ..]) => {
            "the text is not UTF-8; save it as UTF-8, or as UTF-16 with a byte-order mark".into()
        }
        (JsonError(ControlCharacterWhileParsingString), [b'\n' | b'\r', ..]) => {
            "the line ends inside a string".into()
        }
        (JsonError(InvalidEscape), _) => "a backslash in text must be doubled".into(),
        (_, [b'`', ..]) => "remove the Markdown fence around it".into(),
        (_, [b'/' | b'#', ..]) => "JSON has no comments; remove this one".into(),
        (_, [b'\'', ..] | [0xe2, 0x80, 0x98..=0x9d, ..]) => "text needs plain double quotes".into(),
        (cause, _) => cause.to_string().replace("EOF while parsing", "the input ends inside"),
    };
    Invalid::Json { cause, offset }
}

/// Replaces each `\u` escape that is an unpaired UTF-16 surrogate with `\ufffd`, and returns the new text and the
/// offsets of those escapes. Both escapes have six bytes, so offsets into the text stay valid.
pub(crate) fn mend_half_characters(text: &[u8]) -> (Cow<'_, [u8]>, Vec<usize>) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = Cow::from(text);
    let mut places = Vec::new();
    let mut pair_end = 0;
    for at in memchr::memmem::find_iter(text, b"\\u") {
        let is_escaped = || text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        match unit(at) {
            Some(0xd800..0xe000) if at < pair_end || is_escaped() => {}
            Some(0xd800..0xdc00) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => pair_end = at + 12,
            Some(0xd800..0xe000) => {
                mended.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd");
                places.push(at);
            }
            _ => {}
        }
    }
    (mended, places)
}

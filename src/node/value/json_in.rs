//! From JSON to the stored form, with no tree in between.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::builder::Builder;
use crate::node::Invalid;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads JSON values one after another.
pub(crate) struct Parser<'a> {
    text: &'a [u8],
    jiter: Jiter<'a>,
    /// Where in `text` the jiter's data starts.
    base: usize,
    /// The last key that needed decoding.
    key: String,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, jiter: Jiter::new(text).with_allow_inf_nan(), base: 0, key: String::new() }
    }

    pub fn offset(&self) -> usize {
        self.base + self.jiter.current_index()
    }

    fn skip(&mut self, bytes: usize) {
        self.base = self.offset() + bytes;
        self.jiter = Jiter::new(&self.text[self.base..]).with_allow_inf_nan();
    }

    /// Moves to the start of the next top-level value, if there is one.
    pub fn has_more(&mut self) -> bool {
        // Joining files leaves their byte-order marks between the values.
        while self.jiter.peek().is_ok() && self.text[self.offset()..].starts_with(BYTE_ORDER_MARK) {
            self.skip(BYTE_ORDER_MARK.len());
        }
        self.jiter.peek().is_ok()
    }

    pub fn finish(&mut self) -> Result<(), Invalid> {
        self.jiter.finish().map_err(explain(self.text, self.base))
    }

    #[inline]
    pub fn peek(&mut self) -> Result<Peek, Invalid> {
        self.jiter.peek().map_err(explain(self.text, self.base))
    }

    /// The next key, in UTF-8, of the object that `peek` has found (`first`) or that is being read.
    #[inline(always)]
    pub fn key(&mut self, first: bool) -> Result<Option<&[u8]>, Invalid> {
        let (text, explain) = (self.text, explain(self.text, self.base));
        // Keys are nearly always plain ASCII, and jiter finds their ends faster than it decodes them.
        let found = if first { self.jiter.next_object_bytes() } else { self.jiter.next_key_bytes() };
        let Some(raw) = found.map_err(explain)? else { return Ok(None) };
        let start = raw.as_ptr().addr() - text.as_ptr().addr();
        if raw.iter().all(|&byte| byte.is_ascii() && byte != b'\\') {
            return Ok(Some(&text[start..][..raw.len()]));
        }
        self.decode_key(start - 1).map(Some)
    }

    fn decode_key(&mut self, quote: usize) -> Result<&[u8], Invalid> {
        Jiter::new(&self.text[quote..])
            .next_str()
            .map_err(explain(self.text, quote))?
            .clone_into(&mut self.key);
        Ok(self.key.as_bytes())
    }

    /// The string that `peek` has found.
    #[inline(always)]
    pub fn text(&mut self) -> Result<&str, Invalid> {
        self.jiter.known_str().map_err(explain(self.text, self.base))
    }

    /// Moves the next value to `out`, allowing `room` levels of nesting. Returns how many it has.
    pub fn value(&mut self, out: &mut Builder, room: usize) -> Result<usize, Invalid> {
        let explain_here = explain(self.text, self.base);
        let mut depth = 0;
        match self.peek()? {
            Peek::String => out.text(self.text()?),
            Peek::Null => self.jiter.known_null().map(|()| out.null()).map_err(explain_here)?,
            peek @ (Peek::True | Peek::False) => out.bool(self.jiter.known_bool(peek).map_err(explain_here)?),
            Peek::Array | Peek::Object if room == 0 => return Err(Invalid::TooDeep),
            Peek::Array => {
                let (list, mut items) = (out.open(), 0);
                let mut more = self.jiter.known_array().map_err(explain_here)?;
                while more.is_some() {
                    depth = depth.max(self.value(out, room - 1)?);
                    items += 1;
                    more = self.jiter.array_step().map_err(explain(self.text, self.base))?;
                }
                out.close_list(list, items);
                depth += 1;
            }
            Peek::Object => {
                let (map, mut first) = (out.open(), true);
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
        let (offset, number) = (self.offset(), self.number()?);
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

    /// The next number, as it was written.
    pub fn number(&mut self) -> Result<&'a str, Invalid> {
        let (peek, start) = (self.peek()?, self.offset());
        if let Err(error) = self.jiter.known_number_bytes(peek) {
            // jiter stops at 4,300 digits, to bound a conversion that is not made here.
            if error.error_type != JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange) {
                return Err(explain(self.text, self.base)(error));
            }
            self.skip(1 + self.text[start + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count());
        }
        Ok(str::from_utf8(&self.text[start..self.offset()]).unwrap_or_default())
    }
}

/// Turns the parser's complaint into one that names what people usually did.
fn explain(text: &[u8], base: usize) -> impl Fn(JiterError) -> Invalid {
    move |error| explained(text, (base + error.index).min(text.len()), &error.error_type)
}

#[cold]
fn explained(text: &[u8], offset: usize, error: &JiterErrorType) -> Invalid {
    use {JiterErrorType::JsonError, JsonErrorType::*};
    let cause = match (error, &text[offset..]) {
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

/// Replaces each `\u` escape that is half a UTF-16 pair with `\ufffd`, and says where they were.
/// Both have six bytes, so offsets keep their meaning.
pub(crate) fn mend_half_characters(text: &[u8]) -> (Cow<'_, [u8]>, Vec<usize>) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut places, mut pair_end) = (Cow::from(text), Vec::new(), 0);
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

//! The permanent part of a node.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    invalid::Invalid,
    limits,
    time::Time,
    value::{
        stored,
        token::{Token, next, optional_text},
    },
};

/// Whether a step succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The step succeeded, or its producer gave no status.
    #[default]
    Ok,
    /// The step failed.
    Error,
}

impl Status {
    /// Returns `Error` if `has_failed` is true, and `Ok` otherwise.
    pub fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Error } else { Self::Ok }
    }

    /// Returns the status as text: `ok` or `error`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
        }
    }
}

/// Everything about a node but its parents and payloads.
///
/// A header can never be erased, and anyone who holds a proof of the node sees it, so keep users' content out of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name of the run (the line of history) that the node extends.
    pub run: Cow<'a, str>,
    /// The producer's own name for the step, unique in the log.
    pub key: Option<Cow<'a, str>>,
    /// The kind of step, such as `llm_call` or `tool_call`.
    pub kind: Cow<'a, str>,
    /// The name of the tool, model or routine that ran.
    pub name: Option<Cow<'a, str>>,
    /// The name of the agent that took the step.
    pub agent: Option<Cow<'a, str>>,
    /// The key of an enclosing step. The key is only a label: the enclosing step may be appended later, or never.
    pub within: Option<Cow<'a, str>>,
    /// The time at which the step happened, according to its producer.
    pub time: Option<Time>,
    /// Whether the step succeeded.
    pub status: Status,
    /// The id of the token with which a server received the node. Only a server sets it, and a copy of the node keeps
    /// it.
    pub writer: Option<Cow<'a, str>>,
}

type Text<'a> = Option<&'a str>;

/// The stored form of a [`Header`] that has no writer: its fields in order, as one MessagePack array.
type Stored<'a> = (&'a str, Text<'a>, &'a str, Text<'a>, Text<'a>, Text<'a>, Option<i64>, bool);

/// The first byte of a stored header that has no writer, which starts a MessagePack array of eight items.
const WITHOUT_WRITER: u8 = 0x98;
/// The first byte of a stored header that has a writer, which starts a MessagePack array of nine items.
const WITH_WRITER: u8 = 0x99;

/// Returns whether a stored header has a writer, which readers of format 1 do not know.
#[inline]
pub(crate) fn has_writer(header: &[u8]) -> bool {
    header.first() == Some(&WITH_WRITER)
}

impl<'a> Header<'a> {
    /// Returns the name and value of each text field that a step's producer sets, in display order.
    pub fn texts(&self) -> [(&'static str, Option<&str>); 6] {
        [
            ("key", self.key.as_deref()),
            ("run", Some(&self.run)),
            ("agent", self.agent.as_deref()),
            ("kind", Some(&self.kind)),
            ("name", self.name.as_deref()),
            ("within", self.within.as_deref()),
        ]
    }

    /// Returns whether the node is one of a log's own records, such as a tag. Such records belong to no run.
    pub fn is_record(&self) -> bool {
        self.kind.starts_with(OWN_PREFIX)
    }

    /// Returns whether the node is an ordinary step: neither one of a log's own records nor a version of a page.
    #[cfg(feature = "cold")]
    pub(crate) fn is_in_a_run(&self) -> bool {
        !self.is_record() && !self.run.starts_with(super::page::RUN_PREFIX)
    }

    /// Returns a short summary of the agent, kind, name and status, such as `planner tool_call search (error)`.
    pub fn title(&self) -> String {
        let failed = (self.status == Status::Error).then_some("(error)");
        let words = [self.agent.as_deref(), Some(&self.kind), self.name.as_deref(), failed];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Converts the header into one that owns all its text.
    pub fn into_owned(self) -> Header<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        Header {
            run: owned(self.run),
            key: self.key.map(owned),
            kind: owned(self.kind),
            name: self.name.map(owned),
            agent: self.agent.map(owned),
            within: self.within.map(owned),
            time: self.time,
            status: self.status,
            writer: self.writer.map(owned),
        }
    }

    #[cfg(feature = "cold")]
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        for (field, text) in self.texts().into_iter().chain([("writer", self.writer.as_deref())]) {
            let Some(text) = text else { continue };
            if text.len() > limits::HEADER_TEXT_BYTES {
                let limit = limits::HEADER_TEXT_BYTES;
                return Err(Invalid::field(
                    field,
                    format!("is over {limit} bytes; put long text in a payload"),
                ));
            }
            if text.is_empty() && matches!(field, "key" | "run" | "kind" | "writer") {
                return Err(Invalid::field(field, "is empty"));
            }
        }
        Ok(())
    }

    /// Appends the header's MessagePack encoding to `out`, with `time` in place of the header's own time.
    pub(crate) fn encode_at(&self, time: Option<Time>, out: &mut Vec<u8>) {
        let stored: Stored<'_> = (
            &self.run,
            self.key.as_deref(),
            &self.kind,
            self.name.as_deref(),
            self.agent.as_deref(),
            self.within.as_deref(),
            time.map(|time| time.0),
            self.status == Status::Error,
        );
        let start = out.len();
        rmp_serde::encode::write(out, &stored).expect("a vector takes any write");
        if let Some(writer) = &self.writer {
            out[start] = WITH_WRITER;
            rmp::encode::write_str(out, writer).expect("a vector takes any write");
        }
    }

    pub(crate) fn encoded(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        self.encode_at(self.time, &mut bytes);
        bytes
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Invalid> {
        let (texts, time, status) = parts_of(bytes).ok_or(MALFORMED)?;
        // The texts are known to be UTF-8.
        let [run, key, kind, name, agent, within, writer] =
            texts.map(|text| text.map(|text| str::from_utf8(text).unwrap_or_default().into()));
        Ok(Self {
            run: run.unwrap_or_default(),
            key,
            kind: kind.unwrap_or_default(),
            name,
            agent,
            within,
            time,
            status,
            writer,
        })
    }

    /// Checks a stored header without building it. It fails exactly when [`Self::decode`] would.
    #[cfg(feature = "cold")]
    pub(crate) fn check_stored(bytes: &[u8]) -> Result<(), Invalid> {
        parts_of(bytes).map(drop).ok_or(MALFORMED)
    }
}

const MALFORMED: Invalid = Invalid::MessagePack("a header is not in its stored form");

type Parts<'a> = ([Option<&'a [u8]>; 7], Option<Time>, Status);

/// Splits a stored header into its fields. Only the canonical encoding is accepted, since another encoding would give
/// one header two ids.
#[inline(always)]
fn parts_of(header: &[u8]) -> Option<Parts<'_>> {
    let (&marker @ (WITHOUT_WRITER | WITH_WRITER), mut rest) = header.split_first()? else { return None };
    let run = take_name(&mut rest)??;
    let key = take_name(&mut rest)?;
    let kind = take_name(&mut rest)??;
    let name = take_text(&mut rest)?;
    let agent = take_text(&mut rest)?;
    let within = take_text(&mut rest)?;
    let time = take_time(&mut rest)?;
    let status = match rest.split_off_first()? {
        0xc2 => Status::Ok,
        0xc3 => Status::Error,
        _ => return None,
    };
    let writer = if marker == WITH_WRITER { Some(take_name(&mut rest)??) } else { None };
    rest.is_empty().then_some(([Some(run), key, Some(kind), name, agent, within, writer], time, status))
}

/// Consumes a header's field, which must be `null` or a text in its stored form.
#[inline(always)]
fn take_text<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    if let [0xc0, after @ ..] = *rest {
        *rest = after;
        return Some(None);
    }
    stored::take_text(rest).filter(|text| text.len() <= limits::HEADER_TEXT_BYTES).map(Some)
}

/// Consumes a header's field like [`take_text`], but refuses an empty text.
#[inline(always)]
fn take_name<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    take_text(rest).filter(|text| text.is_none_or(|text| !text.is_empty()))
}

/// Consumes a header's time, which must be `null` or a number in its stored form.
#[inline(always)]
fn take_time(rest: &mut &[u8]) -> Option<Option<Time>> {
    let whole = *rest;
    let time = match next(rest).ok()? {
        Token::Unsigned(time) => Some(Time(time.try_into().ok()?)),
        Token::Signed(time) => Some(Time(time)),
        Token::Null => None,
        _ => return None,
    };
    stored::check(&whole[..whole.len() - rest.len()]).ok().map(|()| time)
}

/// The prefix of the kinds of a log's own records. The `run` of such a record is this prefix and the log's id,
/// optionally followed by a slash and the record's subject.
pub(crate) const OWN_PREFIX: &str = "stepseal.";

/// The kind of an adoption record, which precedes nodes that were adopted (copied in) from another log. The record's
/// `name` is the number of those nodes.
pub(crate) const ADOPTION: &str = "stepseal.adoption";

/// The text between the log's id and the source's name in the `run` of an adoption record.
pub(crate) const SOURCE_INFIX: &str = "/source/";

/// Returns the log's id and the source's name, if `run` is the run of a source's adoption records.
#[inline]
pub(crate) fn source_in(run: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, rest) = run.strip_prefix(OWN_PREFIX.as_bytes())?.split_at_checked(32)?;
    Some((id, rest.strip_prefix(SOURCE_INFIX.as_bytes())?))
}

/// Returns what a log calls the source whose adoption records have this `run`, or `None` if `run` is of no such records.
/// `own_run` is the run name of that log's own records. If the records were themselves copied from another log, the
/// name is prefixed with the start of that other log's id.
pub(crate) fn source_name(run: &[u8], own_run: &str) -> Option<String> {
    let (log, name) = source_in(run)?;
    let [log, name] = [log, name].map(String::from_utf8_lossy);
    Some(if run.starts_with(own_run.as_bytes()) { name.into() } else { format!("{log:.8}.{name}") })
}

/// Returns the run name of the own records of the log with this id.
pub(crate) fn own_run_of(log: &[u8; 16]) -> String {
    format!("{OWN_PREFIX}{}", hex::encode(log))
}

/// Returns the number of adopted nodes that an adoption record announces, given its stored header. Returns 0 for any
/// other header.
#[inline]
pub(crate) fn adopted_by(header: &[u8]) -> u64 {
    let count = || {
        source_in(Names::of(header)?.run)?;
        let digits = HeaderView::of(header).filter(|header| header.kind == ADOPTION.as_bytes())?.name?;
        str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?.parse::<u32>().ok()
    };
    count().map_or(0, u64::from)
}

#[cfg(feature = "cold")]
#[inline]
pub(crate) fn is_own_run(run: &[u8]) -> bool {
    let parts = run.strip_prefix(OWN_PREFIX.as_bytes()).and_then(|rest| rest.split_at_checked(32));
    parts.is_some_and(|(id, rest)| id.iter().all(u8::is_ascii_hexdigit) && matches!(rest, [] | [b'/', ..]))
}

/// Returns the `within` of a stored header, without decoding the other fields.
#[cfg(feature = "cold")]
#[inline]
pub(crate) fn within_of(header: &[u8]) -> Option<&[u8]> {
    let rest = &mut header.get(1..)?;
    for _ in 0..5 {
        optional_text(rest)?;
    }
    optional_text(rest)?
}

/// The run and key of a stored header, by which nodes are looked up. They are read without decoding the other fields.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub run: &'a [u8],
    #[cfg_attr(not(feature = "cold"), allow(dead_code))]
    pub key: Option<&'a [u8]>,
}

impl<'a> Names<'a> {
    #[inline(always)]
    pub fn of(header: &'a [u8]) -> Option<Self> {
        let rest = &mut header.get(1..)?;
        Some(Self { run: optional_text(rest)??, key: optional_text(rest)? })
    }
}

/// The fields by which stored headers are filtered, read without allocating or validating.
pub(crate) struct HeaderView<'a> {
    pub kind: &'a [u8],
    pub name: Option<&'a [u8]>,
    pub agent: Option<&'a [u8]>,
    pub time: Option<i64>,
    pub has_failed: bool,
    pub writer: Option<&'a [u8]>,
}

impl<'a> HeaderView<'a> {
    #[inline]
    pub fn of(header: &'a [u8]) -> Option<Self> {
        let rest = &mut header.get(1..)?;
        let _run = optional_text(rest)?;
        let _key = optional_text(rest)?;
        let kind = optional_text(rest)??;
        let name = optional_text(rest)?;
        let agent = optional_text(rest)?;
        let _within = optional_text(rest)?;
        let time = match next(rest).ok()? {
            Token::Unsigned(time) => time.try_into().ok(),
            Token::Signed(time) => Some(time),
            _ => None,
        };
        let has_failed = matches!(next(rest).ok()?, Token::Bool(true));
        let writer = match has_writer(header).then(|| next(rest)) {
            Some(Ok(Token::Text(writer))) => Some(writer),
            _ => None,
        };
        Some(Self { kind, name, agent, time, has_failed, writer })
    }

    pub fn at(header: &'a Header<'_>) -> Self {
        let [name, agent, writer] =
            [&header.name, &header.agent, &header.writer].map(|text| text.as_deref().map(str::as_bytes));
        let time = header.time.map(|time| time.0);
        let has_failed = header.status == Status::Error;
        Self { kind: header.kind.as_bytes(), name, agent, time, has_failed, writer }
    }
}

#[cfg(all(test, feature = "cold"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_one_encoding_of_a_valid_header_is_read() {
        let long = "é".repeat(130);
        let plain = Header {
            run: "run".into(),
            key: None,
            kind: "k".into(),
            name: Some("".into()),
            agent: Some(long[..40].into()),
            within: Some(long.as_str().into()),
            time: None,
            status: Status::Ok,
            writer: None,
        };
        for time in [None, Some(5), Some(300), Some(-200), Some(1 << 60), Some(-1 << 60)] {
            let writer = time.map(|_| "w".into());
            let header = Header { time: time.map(Time), key: writer.clone(), writer, ..plain.clone() };
            let stored = header.encoded();
            assert_eq!(Header::decode(&stored), Ok(header));
            for (place, byte) in (0..stored.len()).flat_map(|place| (0..=255).map(move |byte| (place, byte)))
            {
                for end in [place, place + 1] {
                    let changed = [&stored[..place], &[byte], &stored[end..]].concat();
                    if let Ok(read) = Header::decode(&changed) {
                        assert_eq!((read.check(), read.encoded()), (Ok(()), changed.clone()));
                    }
                }
            }
        }
    }
}

//! Reading a step from a JSON or MessagePack object, in our own field names or other tools'.

use std::{borrow::Cow, mem, ops::Range};

use jiter::Peek;

use super::{
    fields::{SPELLINGS, Slot},
    hash::Seed,
    header::Status,
    invalid::Invalid,
    limits,
    payloads::Field,
    step::{Precondition, Step},
    text::shortened,
    time::Time,
    value::{
        builder::Builder,
        json_in::Parser,
        msgpack_in::{self, Markers},
        payload_value::Value,
        token::{self, TIMESTAMP, Token},
    },
};

const SLOTS: usize = Slot::Tagged as usize + 1;
const PAYLOAD_SLOTS: [Slot; 3] = [Slot::Input, Slot::Output, Slot::Meta];

#[inline(always)]
fn slot_of(name: &[u8]) -> Result<(Slot, &'static str), Invalid> {
    Slot::named(name).ok_or_else(|| unknown(&String::from_utf8_lossy(name)))
}

/// Returns whether a node in an input may have a field of this name.
#[cfg(feature = "history")]
pub(crate) fn is_field_of_node(name: &str) -> bool {
    Slot::named(name.as_bytes()).is_some()
}

#[cold]
fn unknown(name: &str) -> Invalid {
    if matches!(name, "role" | "messages" | "traj") {
        return Invalid::ChatField(name.into());
    }
    let typed = shortened(name).to_lowercase();
    let likeness = |known: &&&str| (strsim::jaro_winkler(&typed, known) * 1e6) as u32;
    let nearest = SPELLINGS.iter().rev().max_by_key(likeness).unwrap_or(&"meta");
    Invalid::field(
        name,
        format!("is not a field of a node; the nearest is {nearest:?}, and \"meta\" takes anything"),
    )
}

#[derive(Clone)]
struct Given {
    spelling: &'static str,
    place: Place,
}

#[derive(Clone)]
enum Place {
    /// The value of a text field, as a range of the reader's `texts`. It is kept as text so that it is not encoded and
    /// checked again.
    Text(Range<usize>),
    /// A payload or a value that is not text, as a range of the reader's MessagePack buffer, and its nesting depth.
    Scratch(Range<usize>, usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found<'a> {
    Text(&'a str),
    Other(&'a [u8]),
}

/// A parser that reads steps one at a time. Each step borrows a buffer that is reused for the next step.
#[derive(Clone, Default)]
pub(crate) struct StepReader {
    scratch: Builder,
    texts: String,
    given: [Option<Given>; SLOTS],
}

impl StepReader {
    /// Returns the number of repeated keys that were found since the last call, and resets the count.
    pub fn take_repeated_keys(&mut self) -> u64 {
        mem::take(&mut self.scratch.repeated_keys)
    }

    /// Reads the next JSON value as a step. It fails if the JSON is malformed or is not an object, or if a field is
    /// unknown, missing or invalid.
    pub fn json(&mut self, parser: &mut Parser<'_>) -> Result<Step<'_>, Invalid> {
        self.clear();
        if parser.peek()? != Peek::Object {
            parser.value(&mut self.scratch, limits::NESTING)?;
            return Err(not_an_object());
        }
        let mut first = true;
        while let Some(name) = parser.key(mem::take(&mut first))? {
            let (slot, spelling) = slot_of(name)?;
            let start = self.scratch.written().len();
            let place = match parser.peek()? {
                Peek::String if !slot.is_payload() => self.keep_text(&parser.text()?),
                peek if slot == Slot::Time && peek.is_num() => {
                    self.keep_time(Time::from_seconds(parser.number()?)?)
                }
                _ => {
                    // Allow one extra level of nesting, which a `$bytes` tag may use.
                    let depth = parser.value(&mut self.scratch, limits::NESTING + 1)?;
                    Place::Scratch(start..self.scratch.written().len(), depth)
                }
            };
            self.note(slot, Given { spelling, place })?;
        }
        self.step()
    }

    /// Reads the next JSON value as a node that `export` wrote. It fails as [`Self::json`] does, and if the node lacks
    /// its id or its index.
    #[cfg(feature = "history")]
    pub fn exported_node(&mut self, parser: &mut Parser<'_>) -> Result<super::Node, Invalid> {
        use super::{Node, NodeId, Payload, Payloads};

        let incomplete = || Invalid::Shape("a node lacks its id, its index or its parents' ids".into());
        let Step { header, parents, payloads, seed, remains, id, .. } = self.json(parser)?;
        let parents = parents
            .ok_or_else(incomplete)?
            .iter()
            .map(|id| id.parse().map_err(|_| incomplete()))
            .collect::<Result<_, _>>()?;
        let header = header.into_owned();
        let mut payloads = Payloads(
            payloads
                .0
                .map(|value| value.map_or(Payload::Absent, |value| Payload::Present(value.into_owned()))),
        );
        if let Some((_, Found::Other(erased))) = self.field(Slot::Erased) {
            for (field, record) in
                Value::built(erased).decode::<std::collections::BTreeMap<Field, NodeId>>()?
            {
                payloads[field] = Payload::Erased(record);
            }
        }
        let index = self
            .text(Slot::Index)?
            .and_then(|index| index.parse().ok())
            .map(super::Index)
            .ok_or_else(incomplete)?;
        let remains = remains.map(|remains| *remains);
        Ok(Node {
            index,
            id: id.ok_or_else(incomplete)?,
            header,
            parents,
            payloads,
            seed,
            remains,
            source: None,
        })
    }

    /// Reads the next MessagePack value as a step. It fails if the value is malformed or is not a map, or if a field is
    /// unknown, missing or invalid.
    pub fn msgpack(&mut self, rest: &mut &[u8]) -> Result<Step<'_>, Invalid> {
        self.clear();
        let Token::Map(fields) = token::next(rest)? else { return Err(not_an_object()) };
        for _ in 0..fields {
            let (slot, spelling) = slot_of(msgpack_in::key(rest)?.as_bytes())?;
            let start = self.scratch.written().len();
            let place = if !slot.is_payload()
                && let Some(text) = token::text(rest)
            {
                token::next(rest)?;
                self.keep_text(text)
            } else if slot == Slot::Time
                && let Some(time) = msgpack_time(rest)?
            {
                self.keep_time(time)
            } else {
                msgpack_in::copy(rest, &mut self.scratch, limits::NESTING, Markers::AreMaps)?;
                Place::Scratch(start..self.scratch.written().len(), 0)
            };
            self.note(slot, Given { spelling, place })?;
        }
        self.step()
    }

    fn clear(&mut self) {
        self.scratch.clear();
        self.texts.clear();
        self.given = Default::default();
    }

    #[inline]
    fn keep_text(&mut self, text: &str) -> Place {
        self.texts.push_str(text);
        Place::Text(self.texts.len() - text.len()..self.texts.len())
    }

    fn keep_time(&mut self, time: Time) -> Place {
        let start = self.scratch.written().len();
        self.scratch.signed(time.0);
        Place::Scratch(start..self.scratch.written().len(), 0)
    }

    #[inline(always)]
    fn note(&mut self, slot: Slot, given: Given) -> Result<(), Invalid> {
        match &self.given[slot as usize] {
            None => {}
            Some(earlier) if earlier.spelling == given.spelling => self.scratch.repeated_keys += 1,
            Some(earlier) if self.found(earlier) == self.found(&given) => {}
            Some(earlier) => {
                let problem = format!("and {:?} are the same field, and differ; keep one", earlier.spelling);
                return Err(Invalid::field(given.spelling, problem));
            }
        }
        self.given[slot as usize] = Some(given);
        Ok(())
    }

    #[inline(always)]
    fn found(&self, given: &Given) -> Found<'_> {
        match &given.place {
            Place::Text(range) => Found::Text(&self.texts[range.clone()]),
            Place::Scratch(range, _) => Found::Other(&self.scratch.written()[range.clone()]),
        }
    }

    /// Returns a parsed field's name, as the input spelt it, and its value. Returns `None` if the field is absent or
    /// `null`.
    #[inline(always)]
    fn field(&self, slot: Slot) -> Option<(&'static str, Found<'_>)> {
        let given = self.given[slot as usize].as_ref()?;
        match self.found(given) {
            Found::Other([marker]) if *marker == rmp::Marker::Null.to_u8() => None,
            found => Some((given.spelling, found)),
        }
    }

    #[inline(always)]
    fn text(&self, slot: Slot) -> Result<Option<Cow<'_, str>>, Invalid> {
        match self.field(slot) {
            None => Ok(None),
            Some((_, Found::Text(text))) => Ok(Some(text.into())),
            Some((spelling, Found::Other(value))) => name(spelling, value).map(Some),
        }
    }

    fn step(&self) -> Result<Step<'_>, Invalid> {
        let kind = self.text(Slot::Kind)?.or_else(|| self.content_type().map(Cow::from));
        let missing = || Invalid::field("kind", "is missing; every node needs one, such as \"tool_call\"");
        let mut step = Step::new(kind.ok_or_else(missing)?);
        if let Some(run) = self.text(Slot::Run)? {
            step.header.run = run;
        }
        step.header.key = self.text(Slot::Key)?;
        step.header.agent = self.text(Slot::Agent)?;
        step.header.name = self.text(Slot::Name)?;
        step.header.within = self.text(Slot::Within)?;
        step.header.time = self.field(Slot::Time).map(time).transpose()?;
        step.header.status = self.text(Slot::Status)?.map_or(Ok(Status::Ok), |text| status(&text))?;
        step.parents = self.field(Slot::Parents).map(names).transpose()?;
        if let Some(inferred) = self.field(Slot::Inferred).filter(|_| step.parents.is_none()) {
            (step.parents, step.precondition) = (Some(names(inferred)?), Precondition::InferredParents);
        }
        self.read_payloads(&mut step)?;
        self.read_identity(&mut step)?;
        Ok(step)
    }

    fn content_type(&self) -> Option<&str> {
        let Some(("content", Found::Other(content))) = self.field(Slot::Output) else { return None };
        token::entries(content)?.find(|&(key, _)| key == "type").and_then(|(_, kind)| token::text(kind))
    }

    fn read_payloads<'a>(&'a self, step: &mut Step<'a>) -> Result<(), Invalid> {
        let tagged = self.field(Slot::Tagged).map(names).transpose()?.unwrap_or_default();
        let tagged = tagged.iter().map(|name| name.parse()).collect::<Result<Vec<Field>, _>>()?;
        for (field, slot) in Field::ALL.into_iter().zip(PAYLOAD_SLOTS) {
            let Some(Given { place: Place::Scratch(range, depth), .. }) = &self.given[slot as usize] else {
                continue;
            };
            let mut value = &self.scratch.written()[range.clone()];
            step.payloads[field] = Some(if tagged.contains(&field) {
                let mut untagged = Builder::default();
                msgpack_in::copy(&mut value, &mut untagged, limits::NESTING, Markers::AreTags)?;
                untagged.finish()
            } else if *depth > limits::NESTING {
                return Err(Invalid::TooDeep);
            } else {
                Value::built(value)
            });
        }
        Ok(())
    }

    /// Reads the fields that an exported node adds: its seed, remains and id. A copy's index and source are ignored,
    /// since they follow from where the copy is appended.
    fn read_identity<'a>(&'a self, step: &mut Step<'a>) -> Result<(), Invalid> {
        if let Some(seed) = self.text(Slot::Seed)? {
            let problem = "must be the 32 hex digits from an export; put a model's seed under \"meta\"";
            step.seed =
                Some(Seed(hex::FromHex::from_hex(&*seed).map_err(|_| Invalid::field("seed", problem))?));
        }
        step.remains = self.text(Slot::Remains)?.map(|remains| remains.parse().map(Box::new)).transpose()?;
        if let Some(id) = self.text(Slot::Id)? {
            let problem = "is only read from an export, with its \"seed\"; to name a step, use \"key\"";
            let id = id.parse().ok().filter(|_| step.is_copy());
            step.id = Some(id.ok_or_else(|| Invalid::field("id", problem))?);
        }
        step.header.writer = self.text(Slot::Writer)?;
        if step.header.writer.is_some() && step.id.is_none() {
            let problem = "is set by a server, and is only read from an export; name who acted in \"agent\"";
            return Err(Invalid::field("writer", problem));
        }
        let erased = self.field(Slot::Erased).filter(|_| step.remains.is_none());
        match self.field(Slot::Index).or(self.field(Slot::Source)).filter(|_| !step.is_copy()).or(erased) {
            Some((name, _)) => {
                Err(Invalid::field(name, "is only read from an export; put your own under \"meta\""))
            }
            None => Ok(()),
        }
    }
}

fn not_an_object() -> Invalid {
    Invalid::Shape(r#"a node must be an object, such as {"kind": "tool_call"}"#.into())
}

/// Reads a value as text. An integer becomes its digits, because many producers number their steps.
#[inline]
fn name<'a>(spelling: &str, value: &'a [u8]) -> Result<Cow<'a, str>, Invalid> {
    match (token::text(value), token::next(&mut &*value)?) {
        (Some(text), _) => Ok(text.into()),
        (_, Token::Unsigned(_) | Token::Signed(_) | Token::Extension(..)) => {
            Ok(Value::built(value).to_string().into())
        }
        _ => Err(Invalid::field(spelling, format!("needs text, not {}", shown(value)))),
    }
}

fn names<'a>((spelling, found): (&str, Found<'a>)) -> Result<Vec<Cow<'a, str>>, Invalid> {
    match found {
        Found::Text(text) => Ok(vec![text.into()]),
        Found::Other(value) => match token::items(value) {
            // One past the limit is enough to be refused.
            Some(items) => items.take(limits::PARENTS + 1).map(|item| name(spelling, item)).collect(),
            None => Ok(vec![name(spelling, value)?]),
        },
    }
}

fn status(text: &str) -> Result<Status, Invalid> {
    let found = [Status::Ok, Status::Error].into_iter().find(|s| s.name().eq_ignore_ascii_case(text.trim()));
    found
        .ok_or_else(|| Invalid::field("status", format!("is \"ok\" or \"error\", not {:?}", shortened(text))))
}

/// Reads the value of a time field. A number has already been converted to nanoseconds when it was parsed.
fn time((spelling, found): (&str, Found<'_>)) -> Result<Time, Invalid> {
    match found {
        Found::Text(text) => text.parse(),
        Found::Other(value) => Value::built(value).decode().map(Time).map_err(|_| {
            Invalid::field(spelling, format!("needs RFC 3339 text or Unix seconds, not {}", shown(value)))
        }),
    }
}

/// Consumes the next value and returns it as a time, if the value is a number or a MessagePack timestamp.
fn msgpack_time(rest: &mut &[u8]) -> Result<Option<Time>, Invalid> {
    let mut after = *rest;
    let time = match token::next(&mut after)? {
        Token::Unsigned(seconds) => Time::from_seconds(&seconds.to_string())?,
        Token::Signed(seconds) => Time::from_seconds(&seconds.to_string())?,
        Token::Float(seconds) => Time::from_seconds(&seconds.to_string())?,
        Token::Extension(TIMESTAMP, data) => timestamp(data)
            .ok_or_else(|| Invalid::field("time", "is not a timestamp between the years 1678 and 2261"))?,
        Token::Extension(kind, _) => {
            return Err(Invalid::field("time", format!("has extension type {kind}")));
        }
        _ => return Ok(None),
    };
    *rest = after;
    Ok(Some(time))
}

/// Decodes any of the three layouts of MessagePack's timestamp extension.
fn timestamp(data: &[u8]) -> Option<Time> {
    let bits = data.iter().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    let (seconds, nanoseconds) = match data.len() {
        4 => (bits as i64, 0),
        8 => ((bits & ((1 << 34) - 1)) as i64, bits >> 34),
        12 => (bits as i64, bits >> 64),
        _ => return None,
    };
    let total = i128::from(seconds) * 1_000_000_000 + nanoseconds as i128;
    (nanoseconds < 1_000_000_000).then_some(Time(total.try_into().ok()?))
}

fn shown(value: &[u8]) -> String {
    shortened(&Value::built(value).to_string())
}

//! Server-sent events: reading them as they arrive, storing them, and writing them again.

use serde::{Deserialize, Serialize};

use super::body::{bytes_of, value_of};
use crate::{
    error::Result,
    history::{pack_events, unpack_events},
    node::Value,
};

/// The types of the events with which a model's stream ends, and of those among them with which it fails.
const ENDINGS: [&str; 3] = ["message_stop", "response.completed", "response.incomplete"];
const FAILURES: [&str; 2] = ["error", "response.failed"];

/// The events of a stream so far. Comments, ids and times for reconnecting are left out.
#[derive(Default)]
pub(super) struct Events {
    pub data: Vec<Value<'static>>,
    names: Vec<Option<String>>,
    /// The bytes after the last whole event, and how many of them are whole lines.
    rest: Vec<u8>,
    read: usize,
    /// The name and the lines of data of the event that has begun.
    next: (Option<String>, Vec<String>),
}

/// A stream's events in a step's `meta`. Each streamed text is in one piece there, where masks can match it.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredEvents {
    packed: Value<'static>,
    names: Vec<Option<String>>,
    /// An event that the stream ended in the middle of. It is stored only if its lines are whole, since masks could not match
    /// a text that is cut.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    rest: String,
}

impl Events {
    /// Reads more of the stream, and returns whether that completes an event after which clients stop reading.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        let before = self.data.len();
        let mut searched = self.rest.len();
        let mut consumed = 0;
        self.rest.extend_from_slice(bytes);
        while let Some(length) = memchr::memchr(b'\n', &self.rest[searched..]) {
            searched += length + 1;
            let line = String::from_utf8_lossy(&self.rest[self.read..searched - 1]).into_owned();
            self.read = searched;
            let line = line.trim_start_matches('\u{feff}').trim_end_matches('\r');
            let (field, text) = line.split_once(':').unwrap_or((line, ""));
            let text = text.strip_prefix(' ').unwrap_or(text);
            match field {
                "event" => self.next.0 = Some(text.into()),
                "data" => self.next.1.push(text.into()),
                _ if line.is_empty() => {
                    self.dispatch();
                    consumed = searched;
                }
                _ => {}
            }
        }
        self.rest.drain(..consumed);
        self.read -= consumed;
        let is_last = |event: &Value<'_>| event.as_str() == Some("[DONE]") || has_type(event, &ENDINGS);
        self.data[before..].iter().any(|event| is_last(event) || is_failure(event))
    }

    fn dispatch(&mut self) {
        let (name, lines) = std::mem::take(&mut self.next);
        if !lines.is_empty() {
            self.names.push(name);
            self.data.push(value_of(lines.join("\n").as_bytes()));
        }
    }

    /// Returns the event with which the stream has reported a failure, if it has.
    pub fn failure(&self) -> Option<&Value<'static>> {
        self.data.iter().find(|event| is_failure(event))
    }

    /// Returns the stored form. It fails if an event is nested too deeply.
    pub fn stored(&self) -> Result<StoredEvents> {
        Ok(StoredEvents {
            packed: pack_events(self.data.iter().map(Value::borrowed))?,
            names: self.names.clone(),
            rest: String::from_utf8_lossy(&self.rest[..self.read]).into(),
        })
    }
}

fn has_type(event: &Value<'_>, types: &[&str]) -> bool {
    event.get("type").is_some_and(|name| name.as_str().is_some_and(|name| types.contains(&name)))
}

fn is_failure(event: &Value<'_>) -> bool {
    has_type(event, &FAILURES) || event.get("error").is_some_and(|error| !error.is_null())
}

impl StoredEvents {
    /// Returns the text of each event. It fails if one is nested too deeply.
    pub fn texts(&self) -> Result<Vec<String>> {
        let events = unpack_events(&self.packed)?;
        let text_of = |(event, name): (Value<'_>, &Option<String>)| {
            let mut text = name.as_ref().map(|name| format!("event: {name}\n")).unwrap_or_default();
            text.extend(
                String::from_utf8_lossy(&bytes_of(&event)).split('\n').map(|line| format!("data: {line}\n")),
            );
            text + "\n"
        };
        let texts = events.items().into_iter().flatten().zip(&self.names).map(text_of);
        Ok(texts.chain(Some(self.rest.clone()).filter(|rest| !rest.is_empty())).collect())
    }
}

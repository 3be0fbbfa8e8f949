//! The parts of a node that can be withheld.

use std::{ops, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{id::NodeId, invalid::Invalid, value::payload_value::Value};

/// One of a node's three payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    /// The input that the step was given.
    Input,
    /// The output that the step produced.
    Output,
    /// Any other data about the step.
    Meta,
}

impl Field {
    /// All three payload fields, in stored order.
    pub const ALL: [Self; 3] = [Self::Input, Self::Output, Self::Meta];

    /// Returns the field's name: `input`, `output` or `meta`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
            Self::Meta => "meta",
        }
    }
}

impl FromStr for Field {
    type Err = Invalid;

    /// Parses a payload's name. It fails unless the trimmed name is `input`, `output` or `meta`.
    fn from_str(name: &str) -> Result<Self, Invalid> {
        let found = Self::ALL.into_iter().find(|field| field.name() == name.trim());
        found.ok_or_else(|| Invalid::field(name, "is not a payload; they are input, output and meta"))
    }
}

/// One `T` for each [`Field`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Payloads<T>(pub [T; 3]);

impl<T> ops::Index<Field> for Payloads<T> {
    type Output = T;

    fn index(&self, field: Field) -> &T {
        &self.0[field as usize]
    }
}

impl<T> ops::IndexMut<Field> for Payloads<T> {
    fn index_mut(&mut self, field: Field) -> &mut T {
        &mut self.0[field as usize]
    }
}

/// The state of one payload of a recorded node: absent, withheld, erased or present.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Payload {
    /// The node never had this payload.
    #[default]
    Absent,
    /// The node has this payload, but only its salted hash is available.
    Withheld,
    /// The payload was erased by the erasure record with this id.
    Erased(NodeId),
    /// The payload is available, and has this value.
    Present(Value<'static>),
}

impl Payload {
    /// Returns the id of the record that erased the payload, or `None` if the payload is not erased.
    pub fn erased_by(&self) -> Option<NodeId> {
        if let Self::Erased(record) = self { Some(*record) } else { None }
    }

    /// Returns the payload's value, or `None` if the payload is absent, withheld or erased.
    pub fn value(&self) -> Option<&Value<'static>> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Withheld | Self::Erased(_) => None,
        }
    }
}

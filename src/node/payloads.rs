//! The parts of a node that can be withheld.

use std::{ops, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{id::NodeId, invalid::Invalid, value::payload_value::Value};

/// One of a node's three payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    /// What the step was given.
    Input,
    /// What it produced.
    Output,
    /// Anything else about it.
    Meta,
}

impl Field {
    /// All three, in stored order.
    pub const ALL: [Self; 3] = [Self::Input, Self::Output, Self::Meta];

    /// `input`, `output` or `meta`.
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

/// What is known of one payload of a recorded node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Payload {
    /// The node never had it.
    #[default]
    Absent,
    /// The node has it, but only its salted hash is at hand.
    Withheld,
    /// The node had it, until the record with this id erased it.
    Erased(NodeId),
    /// Its value.
    Present(Value<'static>),
}

impl Payload {
    /// The id of the record that erased it, if one did.
    pub fn erased_by(&self) -> Option<NodeId> {
        if let Self::Erased(record) = self { Some(*record) } else { None }
    }

    /// The value, if it is at hand.
    pub fn value(&self) -> Option<&Value<'static>> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Withheld | Self::Erased(_) => None,
        }
    }
}

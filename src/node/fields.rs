//! The fields that a node has in JSON and in MessagePack. Encoders and parsers take the field names from here.

use std::borrow::Cow;

use super::{
    hash::Seed, header::Header, id::NodeId, payloads::Field, remains::Remains, time::Time,
    value::payload_value::Value,
};

/// The name of the field that lists a node's withheld payloads. A step to append may not have this field.
pub(crate) const WITHHELD: &str = "withheld";

macro_rules! slots {
    ($($slot:ident: $name:literal $(| $alias:literal)*,)+) => {
        /// Identifies one field of a node or a step in JSON or MessagePack, such as `kind` or `parents`.
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[cfg_attr(not(feature = "cold"), allow(dead_code))]
        pub(crate) enum Slot {
            $($slot),+
        }

        /// Every field name and alias that is accepted when a step is parsed.
        #[cfg(feature = "cold")]
        pub(super) const SPELLINGS: &[&str] = &[$($name $(, $alias)*),+];

        impl Slot {
            /// Returns the name under which the field is written.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$slot => $name),+
                }
            }

            /// Looks up a field by its name or an alias. Returns the field and the spelling that matched.
            #[cfg(feature = "cold")]
            #[inline(always)]
            pub fn named(name: &[u8]) -> Option<(Self, &'static str)> {
                $(
                    if name == $name.as_bytes() {
                        return Some((Self::$slot, $name));
                    }
                    $(if name == $alias.as_bytes() {
                        return Some((Self::$slot, $alias));
                    })*
                )+
                None
            }
        }
    };
}

slots! {
    Key: "key" | "node_id" | "thought_id",
    Run: "run",
    Agent: "agent" | "agent_id",
    Kind: "kind" | "action_type" | "type",
    Name: "name",
    Time: "time" | "timestamp",
    Parents: "parents" | "parent_ids" | "parent_node_ids",
    Status: "status",
    Within: "within",
    Writer: "writer",
    Input: "input" | "input_data",
    Output: "output" | "output_data" | "content",
    Meta: "meta" | "metadata",
    Id: "id",
    Seed: "seed",
    Index: "index",
    Source: "source",
    Erased: "erased",
    Remains: "remains",
    Inferred: "inferred_parents",
    Tagged: "tagged",
}

#[cfg(feature = "cold")]
impl Slot {
    pub(super) fn is_payload(self) -> bool {
        matches!(self, Self::Input | Self::Output | Self::Meta)
    }
}

/// What one field holds, for an encoder to write.
pub(crate) enum FieldValue<'a> {
    Number(u64),
    /// Optional text. JSON leaves an absent field out, and MessagePack writes nil.
    Text(Option<&'a str>),
    Texts(&'a [Cow<'a, str>]),
    /// Bytes, which are written as text in hex.
    Hex(&'a [u8]),
    Ids(&'a [NodeId]),
    Time(Time),
    Payload(&'a Value<'a>),
    /// Each erased payload, with the id of the record that erased it.
    Erased(&'a [(Field, NodeId)]),
}

/// A callback that receives each field's name and value in turn.
pub(crate) type FieldWriter<'a> = &'a mut dyn FnMut(&'static str, FieldValue<'_>);

/// Calls `write` with each of the header's fields, and with `source`.
#[inline]
pub(super) fn write_header(header: &Header<'_>, source: Option<&str>, write: FieldWriter<'_>) {
    for (name, text) in header.texts() {
        write(name, FieldValue::Text(text));
    }
    write(Slot::Writer.name(), FieldValue::Text(header.writer.as_deref()));
    write(Slot::Source.name(), FieldValue::Text(source));
    write(Slot::Time.name(), header.time.map_or(FieldValue::Text(None), FieldValue::Time));
    write(Slot::Status.name(), FieldValue::Text(Some(header.status.name())));
}

/// Writes the seed or the remains, which another log needs in order to compute the same node id.
pub(super) fn write_secrets(seed: Option<Seed>, remains: Option<&Remains>, write: FieldWriter<'_>) {
    write(Slot::Seed.name(), seed.as_ref().map_or(FieldValue::Text(None), |seed| FieldValue::Hex(&seed.0)));
    if let Some(remains) = remains {
        write(Slot::Remains.name(), FieldValue::Text(Some(&remains.to_string())));
    }
}

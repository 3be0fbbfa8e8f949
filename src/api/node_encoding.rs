//! The MessagePack encoding of a node or a step, which uses the same field names as the JSON.

use std::{borrow::Cow, collections::BTreeMap};

use crate::{
    error::Result,
    node::{
        Field, Header, Index, Invalid, Node, NodeId, Payload, Payloads, Seed, Value,
        fields::{FieldValue, FieldWriter, Slot, WITHHELD},
        value::{builder::Builder, token},
    },
};

/// The name of the field that holds a node's distance, in links, from the start of a walk.
pub(super) const DEPTH: &str = "depth";

/// Encodes the fields that `write_fields` emits as a MessagePack map.
pub(crate) fn encode_fields(write_fields: impl FnOnce(FieldWriter<'_>)) -> Vec<u8> {
    let mut out = Builder::default();
    let map = out.open();
    write_fields(&mut |name, value| {
        out.key(name);
        match value {
            FieldValue::Number(number) => out.unsigned(number),
            FieldValue::Text(Some(text)) => out.text(text),
            FieldValue::Text(None) => out.null(),
            FieldValue::Texts(texts) => {
                let list = out.open();
                for text in texts {
                    out.text(text);
                }
                out.close_list(list, texts.len());
            }
            FieldValue::Hex(bytes) => out.text(&const_hex::encode(bytes)),
            FieldValue::Ids(ids) => {
                let list = out.open();
                for id in ids {
                    out.text(id.to_hex().as_str());
                }
                out.close_list(list, ids.len());
            }
            FieldValue::Time(time) => out.text(&time.to_string()),
            FieldValue::Payload(value) => out.stored(value.as_msgpack()),
            FieldValue::Erased(erased) => {
                let records = out.open();
                for (field, record) in erased {
                    out.key(field.name());
                    out.text(&record.to_string());
                }
                out.close_map(records);
            }
        }
    });
    out.close_map(map);
    out.into_bytes()
}

/// Decodes a node that a server sent, with its depth, or 0 if it has none. Unknown fields are ignored.
pub(super) fn decode_node(bytes: &[u8]) -> Result<(Node, u64), Invalid> {
    let incomplete = || Invalid::Shape("a node is incomplete".into());
    let entries: Vec<_> = token::entries(bytes).ok_or_else(incomplete)?.collect();
    let fields = Fields(&entries);
    let text = |slot: Slot| fields.optional::<Cow<'static, str>>(slot.name());
    let header = Header {
        run: text(Slot::Run)?.ok_or_else(incomplete)?,
        key: text(Slot::Key)?,
        kind: text(Slot::Kind)?.ok_or_else(incomplete)?,
        name: text(Slot::Name)?,
        agent: text(Slot::Agent)?,
        within: text(Slot::Within)?,
        time: fields.optional(Slot::Time.name())?,
        status: fields.optional(Slot::Status.name())?.unwrap_or_default(),
        writer: text(Slot::Writer)?,
    };
    let mut payloads = Payloads([const { Payload::Absent }; 3]);
    for field in Field::ALL {
        if let Some(stored) = fields.stored(field.name()) {
            payloads[field] = Payload::Present(Value::from_stored(stored)?);
        }
    }
    for field in fields.optional::<Vec<Field>>(WITHHELD)?.unwrap_or_default() {
        payloads[field] = Payload::Withheld;
    }
    for (field, record) in
        fields.optional::<BTreeMap<Field, NodeId>>(Slot::Erased.name())?.unwrap_or_default()
    {
        payloads[field] = Payload::Erased(record);
    }
    let seed =
        text(Slot::Seed)?.map(|hex| hex::FromHex::from_hex(&*hex).map_err(|_| incomplete())).transpose()?;
    let node = Node {
        index: fields.optional::<Index>(Slot::Index.name())?.ok_or_else(incomplete)?,
        id: fields.optional(Slot::Id.name())?.ok_or_else(incomplete)?,
        header,
        parents: fields.optional(Slot::Parents.name())?.ok_or_else(incomplete)?,
        payloads,
        seed: seed.map(Seed),
        remains: text(Slot::Remains)?.map(|hex| hex.parse().map_err(|_| incomplete())).transpose()?,
        source: fields.optional(Slot::Source.name())?,
    };
    Ok((node, fields.optional(DEPTH)?.unwrap_or_default()))
}

/// The entries of a MessagePack map, each with its value still encoded.
struct Fields<'a>(&'a [(&'a str, &'a [u8])]);

impl Fields<'_> {
    fn stored(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
    }

    /// Decodes the field `name`, or returns `None` if it is absent or nil.
    fn optional<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Invalid> {
        self.stored(name).map_or(Ok(None), |value| Value::built(value).decode())
    }
}

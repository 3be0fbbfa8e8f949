//! The encoding of answers for transport.

use serde::{Serialize, de::DeserializeOwned};

use super::node_encoding::{DEPTH, decode_node, encode_fields};
use crate::{
    erasure::{Erased, Hold, Preview},
    error::Result,
    log::config::FixedSettings,
    node::{Node, NodeId, Value, fields::FieldValue, invalid::Invalid},
    pages::{Page, PageWritten},
    snapshot::Coverage,
    tokens::{NewToken, Token},
    verify::Snapshot,
};

/// An answer to a request, which can be encoded for transport.
pub trait Item: Sized + Send {
    /// The media type of an answer that is sent as raw text or bytes. With `None`, the answer is sent as JSON or
    /// MessagePack.
    const MEDIA_TYPE: Option<&str> = None;
    /// Whether an answer of this type has payloads, if the caller may see them.
    const HAS_PAYLOADS: bool = false;

    /// Encodes the answer as MessagePack, or as raw bytes if it has a media type. It fails if the answer cannot be
    /// serialized.
    fn encode(&self) -> Result<Vec<u8>>;

    /// Decodes the bytes that [`Self::encode`] produced. It fails if they are malformed.
    fn decode(bytes: &[u8]) -> Result<Self>;

    /// Converts the answer to a value, which is text or bytes if the answer has a media type. It fails if the answer
    /// cannot be encoded.
    fn to_value(&self) -> Result<Value<'static>> {
        self.encode().map(|bytes| match Self::MEDIA_TYPE {
            None => Value::built(&bytes).into_owned(),
            Some(media_type) if media_type.starts_with("text/") => (&*String::from_utf8_lossy(&bytes)).into(),
            Some(_) => Value::bytes(&bytes),
        })
    }

    /// Appends the answer as one line of JSON. It fails if the answer cannot be encoded.
    fn write_json(&self, out: &mut Vec<u8>) -> Result<()> {
        Value::built(&self.encode()?).write_json(None, out);
        Ok(())
    }
}

pub(crate) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(record).map_err(|error| Invalid::Shape(error.to_string()))?)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(rmp_serde::from_slice(bytes).map_err(|error| Invalid::Shape(error.to_string()))?)
}

/// A marker for the answer types that are encoded for transport by their serde implementation.
pub trait Record: Serialize + DeserializeOwned + Send {}

impl<T: Record> Item for T {
    fn encode(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        decode(bytes)
    }
}

impl Item for String {
    const MEDIA_TYPE: Option<&str> = Some("text/plain; charset=utf-8");

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(self.clone().into())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self::from_utf8_lossy(bytes).into())
    }
}

impl Item for Vec<u8> {
    const MEDIA_TYPE: Option<&str> = Some("application/octet-stream");

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(self.clone())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(bytes.into())
    }
}

/// A node that a walk of causes or effects reached, with its distance from the start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WalkedNode {
    /// The node that the walk of causes or effects reached.
    pub node: Node,
    /// The number of links on the shortest path from the walk's start to the node.
    pub depth: u64,
}

impl Item for Node {
    const HAS_PAYLOADS: bool = true;

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(encode_fields(|write| self.write_fields(true, write)))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        WalkedNode::decode(bytes).map(|distant| distant.node)
    }

    fn write_json(&self, out: &mut Vec<u8>) -> Result<()> {
        self.write_json(true, out);
        Ok(())
    }
}

impl Item for WalkedNode {
    const HAS_PAYLOADS: bool = true;

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(encode_fields(|write| {
            self.node.write_fields(true, write);
            write(DEPTH, FieldValue::Number(self.depth));
        }))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (node, depth) = decode_node(bytes)?;
        node.header.check()?;
        Ok(Self { node, depth })
    }

    fn write_json(&self, out: &mut Vec<u8>) -> Result<()> {
        self.node.write_json(false, out);
        out.pop();
        out.extend_from_slice(format!(",\"{DEPTH}\":{}}}", self.depth).as_bytes());
        Ok(())
    }
}

impl Record for Option<NodeId> {}
impl Record for Snapshot {}
impl Record for Coverage {}
impl Record for FixedSettings {}
impl Record for Token {}
impl Record for NewToken {}
impl Record for Value<'static> {}
impl Record for crate::log::Receipt {}
impl Record for crate::history::Tag {}
impl Record for crate::import::Imported {}
impl Record for Preview {}
impl Record for Erased {}
impl Record for Hold {}
impl Record for Page {}
impl Record for PageWritten {}

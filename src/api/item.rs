//! Answers as bytes.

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

/// An answer that can be sent.
pub trait Item: Sized + Send {
    /// The type of one that is sent as it is. Any other is JSON or MessagePack.
    const MEDIA_TYPE: Option<&str> = None;

    /// As MessagePack, or as it is.
    fn encode(&self) -> Result<Vec<u8>>;

    /// Reads that.
    fn decode(bytes: &[u8]) -> Result<Self>;

    /// As a value: text or bytes, if it is sent as it is.
    fn to_value(&self) -> Result<Value<'static>> {
        self.encode().map(|bytes| match Self::MEDIA_TYPE {
            None => Value::built(&bytes).into_owned(),
            Some(media_type) if media_type.starts_with("text/") => (&*String::from_utf8_lossy(&bytes)).into(),
            Some(_) => Value::bytes(&bytes),
        })
    }

    /// As one line of JSON.
    fn to_json(&self) -> Result<String> {
        Ok(Value::built(&self.encode()?).to_string())
    }
}

pub(crate) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(record).map_err(|error| Invalid::Shape(error.to_string()))?)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(rmp_serde::from_slice(bytes).map_err(|error| Invalid::Shape(error.to_string()))?)
}

/// Marks the answers that are sent as their serde form.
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

/// A node that a walk has come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalkedNode {
    /// The node.
    pub node: Node,
    /// How many links away from the start it is.
    pub depth: u64,
}

impl Item for Node {
    fn encode(&self) -> Result<Vec<u8>> {
        Ok(encode_fields(|write| self.write_fields(true, write)))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        WalkedNode::decode(bytes).map(|distant| distant.node)
    }

    fn to_json(&self) -> Result<String> {
        Ok(self.to_export_json())
    }
}

impl Item for WalkedNode {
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

    fn to_json(&self) -> Result<String> {
        let node = self.node.to_json();
        Ok(format!("{},\"depth\":{}}}", &node[..node.len() - 1], self.depth))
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
impl Record for crate::log::Run {}
impl Record for crate::history::Tag {}
impl Record for crate::import::Imported {}
impl Record for Preview {}
impl Record for Erased {}
impl Record for Hold {}
impl Record for Page {}
impl Record for PageWritten {}

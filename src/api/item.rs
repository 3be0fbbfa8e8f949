//! Answers as bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    erasure::{Erased, Hold, Preview},
    error::Result,
    log::config::FixedSettings,
    node::{
        Field, Header, Index, Node, NodeId, Payload, Payloads, Remains, Seed, Status, Time, Value,
        invalid::Invalid,
    },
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
        encode(&Fields::of(self))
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
        encode(&Fields { depth: Some(self.depth), ..Fields::of(&self.node) })
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let fields: Fields = decode(bytes)?;
        let depth = fields.depth.unwrap_or_default();
        let node = fields.into_node().ok_or_else(|| Invalid::Shape("a node is incomplete".into()))?;
        node.header.check()?;
        Ok(Self { node, depth })
    }

    fn to_json(&self) -> Result<String> {
        let node = self.node.to_json();
        Ok(format!("{},\"depth\":{}}}", &node[..node.len() - 1], self.depth))
    }
}

/// A node or a step in MessagePack, under the names that its JSON has.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<Index>,
    id: Option<NodeId>,
    key: Option<String>,
    run: String,
    agent: Option<String>,
    kind: String,
    name: Option<String>,
    within: Option<String>,
    source: Option<String>,
    time: Option<Time>,
    status: Status,
    parents: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inferred_parents: Option<Vec<String>>,
    #[serde(deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    input: Option<Value<'static>>,
    #[serde(deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    output: Option<Value<'static>>,
    #[serde(deserialize_with = "Value::if_present", skip_serializing_if = "Option::is_none")]
    meta: Option<Value<'static>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<Field>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    erased: BTreeMap<Field, NodeId>,
    seed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remains: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u64>,
}

impl Fields {
    fn new(header: &Header<'_>, payloads: [Option<&Value<'_>>; 3], seed: Option<Seed>) -> Self {
        let [key, run, agent, kind, name, within] = header.texts().map(|(_, text)| text.map(String::from));
        let [input, output, meta] = payloads.map(|value| value.cloned().map(Value::into_owned));
        let (run, kind, seed) =
            (run.unwrap_or_default(), kind.unwrap_or_default(), seed.map(|seed| hex::encode(seed.0)));
        let &Header { time, status, .. } = header;
        Self {
            key,
            run,
            agent,
            kind,
            name,
            within,
            time,
            status,
            input,
            output,
            meta,
            seed,
            ..Self::default()
        }
    }

    fn of(node: &Node) -> Self {
        Self {
            index: Some(node.index),
            id: Some(node.id),
            source: node.source.clone(),
            parents: Some(node.parents.iter().map(NodeId::to_string).collect()),
            withheld: Field::ALL
                .into_iter()
                .filter(|&field| node.payloads[field] == Payload::Withheld)
                .collect(),
            erased: Field::ALL
                .into_iter()
                .filter_map(|field| Some((field, node.payloads[field].erased_by()?)))
                .collect(),
            remains: node.remains.as_ref().map(Remains::to_string),
            ..Self::new(&node.header, node.payloads.0.each_ref().map(Payload::value), node.seed)
        }
    }

    #[cfg(feature = "net")]
    pub fn of_step(step: &crate::node::Step<'_>) -> Self {
        let parents =
            step.parents.as_ref().map(|parents| parents.iter().map(|name| name.to_string()).collect());
        let (parents, inferred_parents) = if step.precondition == crate::node::Precondition::InferredParents {
            (None, parents)
        } else {
            (parents, None)
        };
        Self {
            id: step.id,
            parents,
            inferred_parents,
            remains: step.remains.as_deref().map(Remains::to_string),
            ..Self::new(&step.header, step.payloads.0.each_ref().map(Option::as_ref), step.seed)
        }
    }

    fn into_node(self) -> Option<Node> {
        let [key, name, agent, within] =
            [self.key, self.name, self.agent, self.within].map(|text| text.map(Into::into));
        let (run, kind, time, status) = (self.run.into(), self.kind.into(), self.time, self.status);
        let mut payloads = Payloads(
            [self.input, self.output, self.meta].map(|value| value.map_or(Payload::Absent, Payload::Present)),
        );
        self.withheld.into_iter().for_each(|field| payloads[field] = Payload::Withheld);
        self.erased.into_iter().for_each(|(field, record)| payloads[field] = Payload::Erased(record));
        Some(Node {
            index: self.index?,
            id: self.id?,
            header: Header { run, key, kind, name, agent, within, time, status },
            parents: self.parents?.iter().map(|id| id.parse().ok()).collect::<Option<_>>()?,
            payloads,
            seed: self.seed.map(hex::FromHex::from_hex).transpose().ok()?.map(Seed),
            remains: self.remains.map(|hex| hex.parse()).transpose().ok()?,
            source: self.source,
        })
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

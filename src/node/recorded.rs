//! A node as it comes out of a log or a proof.

use std::{borrow::Cow, io::Write};

use super::{
    fields::{FieldValue, FieldWriter, Slot, WITHHELD, write_header, write_secrets},
    hash::Seed,
    header::Header,
    id::{Index, NodeId},
    payloads::{Field, Payload, Payloads},
    remains::Remains,
    text::abridged,
    value::{
        json_out::{Tags, json_string, write_integer, write_text},
        payload_value::Value,
    },
};

/// One step as it is recorded in a log, with its index, id, header, parents and payloads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// The node's position in the log.
    pub index: Index,
    /// The node's id, which is a hash of its header, parents and payloads.
    pub id: NodeId,
    /// The node's permanent fields, such as its kind, run and time.
    pub header: Header<'static>,
    /// The ids of the nodes that caused this node, in ascending order.
    pub parents: Vec<NodeId>,
    /// The node's input, output and metadata.
    pub payloads: Payloads<Payload>,
    /// The seed from which the node's salts are derived. It is `None` for a node from a proof, and for a node with a
    /// payload that is erased or cannot be decrypted.
    pub seed: Option<Seed>,
    /// The nonce, salts and commitments that replace the seed when a payload is erased or cannot be decrypted.
    pub remains: Option<Remains>,
    /// This log's name for the log from which the node was adopted. It is `None` for a local node, and for a node read
    /// from a proof or a standalone file.
    pub source: Option<String>,
}

/// Returns `SOURCE:NAME`, the form that addresses an adopted node's run or key, or just `name` if there is no source.
pub(crate) fn qualified(source: Option<&str>, name: &str) -> String {
    source.map_or_else(|| name.into(), |source| format!("{source}:{name}"))
}

impl Node {
    /// Returns the name of the node's run in this log. For an adopted node, the name is `SOURCE:RUN`.
    pub fn run(&self) -> String {
        qualified(self.source.as_deref(), &self.header.run)
    }

    /// Returns the step's input, or `None` if the input is absent, withheld or erased.
    pub fn input(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Input].value()
    }

    /// Returns the step's output, or `None` if the output is absent, withheld or erased.
    pub fn output(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Output].value()
    }

    /// Returns the step's metadata, or `None` if the metadata is absent, withheld or erased.
    pub fn meta(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Meta].value()
    }

    /// Creates a node with no payloads and an all-zero seed, so that every log computes the same id for it.
    #[cfg(feature = "cold")]
    pub(crate) fn bare(index: Index, header: Header<'static>, parents: Vec<NodeId>) -> Self {
        let id = NodeId([0; 32]);
        let payloads = Payloads::default();
        let seed = Some(Seed([0; 16]));
        let node = Self { index, id, header, parents, payloads, seed, remains: None, source: None };
        Self { id: node.computed_id().unwrap_or(id), ..node }
    }

    #[cfg(feature = "cold")]
    pub(crate) fn computed_id(&self) -> Option<NodeId> {
        self.content_hash().map(|digest| super::hash::id(&digest, &self.parents))
    }

    #[cfg(feature = "cold")]
    pub(crate) fn content_hash(&self) -> Option<[u8; 32]> {
        self.opened().map(|remains| remains.digest(&self.header.encoded(), &self.stored_payloads()))
    }

    pub(crate) fn stored_payloads(&self) -> Payloads<Option<&[u8]>> {
        Payloads(self.payloads.0.each_ref().map(|payload| payload.value().map(Value::as_msgpack)))
    }

    /// Returns roughly how many bytes the node takes in a log.
    #[cfg(feature = "history")]
    pub(crate) fn approximate_bytes(&self) -> u64 {
        let payloads = self.stored_payloads().0.into_iter().flatten().map(<[u8]>::len).sum::<usize>();
        (128 + payloads + size_of_val(&self.parents[..])) as u64
    }

    /// Returns the node's nonce and its salts or commitments, or `None` if the node came from a proof.
    pub(crate) fn opened(&self) -> Option<Remains> {
        self.remains.or_else(|| Some(Remains::of_seed(&self.seed?, &self.stored_payloads())))
    }

    /// Replaces each erased payload with a line of placeholder text that names the payload, the node and the erasure
    /// record. Erased payloads of different nodes thus never compare equal, because their content is unknown.
    pub fn with_erasures_as_text(mut self) -> Self {
        for field in Field::ALL {
            if let Some(record) = self.payloads[field].erased_by() {
                let text = format!("[the {} of {:.12}, erased by {record:.12}]", field.name(), self.id);
                self.payloads[field] = Payload::Present(text.into());
            }
        }
        self
    }

    /// Returns the first `chars` characters of the step's output as one line of JSON, or of its input if the output is
    /// unavailable or `null`. If neither can be shown, returns `(erased)` if one was erased, and otherwise an empty
    /// string.
    pub fn preview(&self, chars: usize) -> String {
        let said = [self.output(), self.input()].into_iter().flatten().find(|value| !value.is_null());
        let is_erased =
            [Field::Output, Field::Input].iter().any(|&field| self.payloads[field].erased_by().is_some());
        said.map_or_else(
            || if is_erased { "(erased)".into() } else { String::new() },
            |value| {
                let json = json_string(|out| {
                    out.reserve(2 * value.as_msgpack().len());
                    value.write_json(None, out);
                });
                abridged(&json, chars)
            },
        )
    }

    /// Returns the node as one line of JSON, without its seed.
    pub fn to_json(&self) -> String {
        json_string(|out| self.write_json(false, out))
    }

    /// Returns the node as one line of JSON with its seed or remains, from which another log can store the same node
    /// under the same id.
    pub fn to_export_json(&self) -> String {
        json_string(|out| self.write_json(true, out))
    }

    /// Calls `write` with each of the node's fields, in order. The seed and remains are included only if `is_copy` is
    /// true.
    pub(crate) fn write_fields(&self, is_copy: bool, write: FieldWriter<'_>) {
        write(Slot::Index.name(), FieldValue::Number(self.index.0));
        write(Slot::Id.name(), FieldValue::Hex(&self.id.0));
        write_header(&self.header, self.source.as_deref(), write);
        write(Slot::Parents.name(), FieldValue::Ids(&self.parents));
        let mut withheld = Vec::new();
        let mut erased = Vec::new();
        for field in Field::ALL {
            match &self.payloads[field] {
                Payload::Absent => {}
                Payload::Withheld => withheld.push(field.name().into()),
                Payload::Erased(record) => erased.push((field, *record)),
                Payload::Present(value) => write(field.name(), FieldValue::Payload(value)),
            }
        }
        if !withheld.is_empty() {
            write(WITHHELD, FieldValue::Texts(&withheld));
        }
        if !erased.is_empty() {
            write(Slot::Erased.name(), FieldValue::Erased(&erased));
        }
        if is_copy {
            write_secrets(self.seed, self.remains.as_ref(), write);
        }
    }

    /// Appends the node as a JSON object. The seed and remains are included only if `is_copy` is true.
    pub(crate) fn write_json(&self, is_copy: bool, out: &mut Vec<u8>) {
        let start = out.len();
        // The payloads whose JSON has tags for bytes. Their list follows the last payload.
        let mut tagged = Vec::new();
        self.write_fields(is_copy, &mut |name, value| {
            if !matches!(value, FieldValue::Payload(_)) {
                write_tagged(&mut tagged, out);
            }
            if write_json_field(name, value, out) == Some(Tags::Used) {
                tagged.push(name.into());
            }
        });
        write_tagged(&mut tagged, out);
        // The object opens in place of the first field's comma.
        out[start] = b'{';
        out.push(b'}');
    }
}

#[inline]
fn write_tagged(tagged: &mut Vec<Cow<'_, str>>, out: &mut Vec<u8>) {
    if !tagged.is_empty() {
        write_json_field(Slot::Tagged.name(), FieldValue::Texts(tagged), out);
        tagged.clear();
    }
}

/// Adds a comma and one field to a JSON object. For a payload, returns whether the payload needed tags for bytes.
#[inline]
fn write_json_field(name: &str, value: FieldValue<'_>, out: &mut Vec<u8>) -> Option<Tags> {
    if matches!(value, FieldValue::Text(None)) {
        return None;
    }
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
    match value {
        FieldValue::Number(number) => write_integer(number, out),
        FieldValue::Text(text) => write_text(text.unwrap_or_default(), out),
        FieldValue::Texts(texts) => write_list(texts, out, |text, out| write_text(text, out)),
        FieldValue::Hex(bytes) => write_hex(bytes, out),
        FieldValue::Ids(ids) => write_list(ids, out, |id, out| write_hex(&id.0, out)),
        FieldValue::Time(time) => _ = write!(out, "\"{time}\""),
        FieldValue::Payload(value) => return Some(value.write_json(None, out)),
        FieldValue::Erased(erased) => {
            let entries: Vec<_> =
                erased.iter().map(|(field, record)| format!(r#""{}":"{record}""#, field.name())).collect();
            _ = write!(out, "{{{}}}", entries.join(","));
        }
    }
    None
}

fn write_list<T>(items: &[T], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    out.push(b'[');
    for (n, item) in items.iter().enumerate() {
        if n > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(b']');
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len() + 1;
    out.resize(start + 2 * bytes.len() + 1, b'"');
    const_hex::encode_to_slice(bytes, &mut out[start..start + 2 * bytes.len()])
        .expect("there are two digits for a byte");
}

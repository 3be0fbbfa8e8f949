//! A node as it comes out of a log or a proof.

use super::{
    Field, Header, Index, NodeId, Payload, Payloads, Seed, Value, abridged,
    value::json_out::{Tags, write_text},
};

/// A recorded step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its position in the log.
    pub index: Index,
    /// Its hash.
    pub id: NodeId,
    /// Its permanent fields.
    pub header: Header<'static>,
    /// Its causes, in ascending order of id.
    pub parents: Vec<NodeId>,
    /// Its input, output and metadata.
    pub payloads: Payloads<Payload>,
    /// The source of its salts. A node from a proof has none.
    pub seed: Option<Seed>,
    /// The log that it was adopted from, by this log's name for it. A node from a proof or a lone file has none.
    pub source: Option<String>,
}

/// `SOURCE:NAME`, as an adopted node's run or key is addressed.
pub(crate) fn qualified(source: Option<&str>, name: &str) -> String {
    source.map_or_else(|| name.into(), |source| format!("{source}:{name}"))
}

impl Node {
    /// The name that its run has in this log.
    pub fn run(&self) -> String {
        qualified(self.source.as_deref(), &self.header.run)
    }

    /// What the step was given.
    pub fn input(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Input].value()
    }

    /// What the step produced.
    pub fn output(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Output].value()
    }

    /// Anything else recorded about the step.
    pub fn meta(&self) -> Option<&Value<'static>> {
        self.payloads[Field::Meta].value()
    }

    /// Whether it is all there, seed included, and hashes to its id.
    #[cfg(feature = "store")]
    pub(crate) fn hashes_to_its_id(&self) -> bool {
        self.computed_id() == Some(self.id)
    }

    /// One with no payloads that any log would make alike.
    #[cfg(feature = "store")]
    pub(crate) fn bare(index: Index, header: Header<'static>, parents: Vec<NodeId>) -> Self {
        let (id, payloads, seed) = (NodeId([0; 32]), Payloads::default(), Some(Seed([0; 16])));
        let node = Self { index, id, header, parents, payloads, seed, source: None };
        Self { id: node.computed_id().unwrap_or(id), ..node }
    }

    #[cfg(feature = "store")]
    fn computed_id(&self) -> Option<NodeId> {
        self.content_hash().map(|digest| super::hash::id(&digest, &self.parents))
    }

    #[cfg(feature = "store")]
    pub(crate) fn content_hash(&self) -> Option<[u8; 32]> {
        let (header, payloads) = (self.header.encoded(), self.payloads.0.each_ref());
        let payloads = Payloads(payloads.map(|payload| payload.value().map(Value::as_msgpack)));
        self.seed.map(|seed| super::hash::Content { header: &header, seed, payloads }.digest())
    }

    /// The start of what the step produced, or else of what it was given, on one line.
    pub fn preview(&self, chars: usize) -> String {
        let said = [self.output(), self.input()].into_iter().flatten().find(|value| !value.is_null());
        said.map(|value| abridged(&value.to_string(), chars)).unwrap_or_default()
    }

    /// One line of JSON, without the seed.
    pub fn to_json(&self) -> String {
        self.json(None)
    }

    /// One line of JSON with the seed, from which another log stores the same node under the same id.
    pub fn to_export_json(&self) -> String {
        self.json(self.seed)
    }

    fn json(&self, seed: Option<Seed>) -> String {
        let mut out = format!(r#"{{"index":{},"id":"{}""#, self.index, self.id);
        let time = self.header.time.map(|time| time.to_string());
        let rest = [
            ("source", self.source.as_deref()),
            ("time", time.as_deref()),
            ("status", Some(self.header.status.name())),
        ];
        for (name, text) in self.header.texts().into_iter().chain(rest) {
            if let Some(text) = text {
                begin_field(name, &mut out);
                write_text(text, &mut out);
            }
        }
        write_list("parents", self.parents.iter().map(NodeId::to_string), &mut out);

        let (mut tagged, mut withheld) = (Vec::new(), Vec::new());
        for field in Field::ALL {
            match &self.payloads[field] {
                Payload::Absent => {}
                Payload::Withheld => withheld.push(field.name()),
                Payload::Present(value) => {
                    begin_field(field.name(), &mut out);
                    if value.write_json(None, &mut out) == Tags::Used {
                        tagged.push(field.name());
                    }
                }
            }
        }
        for (name, fields) in [("tagged", tagged), ("withheld", withheld)] {
            if !fields.is_empty() {
                write_list(name, fields, &mut out);
            }
        }
        if let Some(seed) = seed {
            begin_field("seed", &mut out);
            write_text(&hex::encode(seed.0), &mut out);
        }
        out + "}"
    }
}

fn begin_field(name: &str, out: &mut String) {
    out.extend([",\"", name, "\":"]);
}

fn write_list(name: &str, items: impl IntoIterator<Item = impl AsRef<str>>, out: &mut String) {
    begin_field(name, out);
    out.push('[');
    for (n, item) in items.into_iter().enumerate() {
        out.push_str(if n == 0 { "" } else { "," });
        write_text(item.as_ref(), out);
    }
    out.push(']');
}

//! A node as it comes out of a log or a proof.

use super::{
    hash::Seed,
    header::Header,
    id::{Index, NodeId},
    payloads::{Field, Payload, Payloads},
    remains::Remains,
    text::abridged,
    value::{
        json_out::{Tags, write_text},
        payload_value::Value,
    },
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
    /// The source of its salts. A node from a proof has none, and nor has one that lost a payload.
    pub seed: Option<Seed>,
    /// What the latter has in its place.
    pub remains: Option<Remains>,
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

    /// Whether it has its seed or its remains, and hashes to its id.
    #[cfg(feature = "store")]
    pub(crate) fn hashes_to_its_id(&self) -> bool {
        self.computed_id() == Some(self.id)
    }

    /// One with no payloads that any log would make alike.
    #[cfg(feature = "store")]
    pub(crate) fn bare(index: Index, header: Header<'static>, parents: Vec<NodeId>) -> Self {
        let (id, payloads, seed) = (NodeId([0; 32]), Payloads::default(), Some(Seed([0; 16])));
        let node = Self { index, id, header, parents, payloads, seed, remains: None, source: None };
        Self { id: node.computed_id().unwrap_or(id), ..node }
    }

    #[cfg(feature = "store")]
    fn computed_id(&self) -> Option<NodeId> {
        self.content_hash().map(|digest| super::hash::id(&digest, &self.parents))
    }

    #[cfg(feature = "store")]
    pub(crate) fn content_hash(&self) -> Option<[u8; 32]> {
        self.opened().map(|remains| remains.digest(&self.header.encoded(), &self.stored_payloads()))
    }

    pub(crate) fn stored_payloads(&self) -> Payloads<Option<&[u8]>> {
        Payloads(self.payloads.0.each_ref().map(|payload| payload.value().map(Value::as_msgpack)))
    }

    /// Its nonce, and its salts or commitments, unless it is from a proof.
    pub(crate) fn opened(&self) -> Option<Remains> {
        self.remains.or_else(|| Some(Remains::of_seed(&self.seed?, &self.stored_payloads())))
    }

    /// With a line of text for each erased payload. Nothing shows two of them to have been alike, so none are.
    pub fn with_erasures_as_text(mut self) -> Self {
        for field in Field::ALL {
            if let Some(record) = self.payloads[field].erased_by() {
                let text = format!("[the {} of {:.12}, erased by {record:.12}]", field.name(), self.id);
                self.payloads[field] = Payload::Present(text.into());
            }
        }
        self
    }

    /// The start of what the step produced, or else of what it was given, on one line.
    pub fn preview(&self, chars: usize) -> String {
        let said = [self.output(), self.input()].into_iter().flatten().find(|value| !value.is_null());
        let is_erased =
            [Field::Output, Field::Input].iter().any(|&field| self.payloads[field].erased_by().is_some());
        said.map_or_else(
            || if is_erased { "(erased)".into() } else { String::new() },
            |value| abridged(&value.to_string(), chars),
        )
    }

    /// One line of JSON, without the seed.
    pub fn to_json(&self) -> String {
        self.json(false)
    }

    /// One line of JSON with the seed, from which another log stores the same node under the same id.
    pub fn to_export_json(&self) -> String {
        self.json(true)
    }

    fn json(&self, is_copy: bool) -> String {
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

        let (mut tagged, mut withheld, mut erased) = (Vec::new(), Vec::new(), Vec::new());
        for field in Field::ALL {
            match &self.payloads[field] {
                Payload::Absent => {}
                Payload::Withheld => withheld.push(field.name()),
                Payload::Erased(record) => erased.push(format!(r#""{}":"{record}""#, field.name())),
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
        if !erased.is_empty() {
            begin_field("erased", &mut out);
            out.extend(["{", &erased.join(","), "}"]);
        }
        let secrets = [
            ("seed", self.seed.map(|seed| hex::encode(seed.0))),
            ("remains", self.remains.map(|remains| remains.to_string())),
        ];
        for (name, text) in
            secrets.into_iter().filter_map(|(name, text)| Some((name, text.filter(|_| is_copy)?)))
        {
            begin_field(name, &mut out);
            write_text(&text, &mut out);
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

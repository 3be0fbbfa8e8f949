//! Filtering nodes by their headers and values. Queries, bundles and every front end share this filter.

use serde::{Deserialize, Deserializer, Serialize, de::IntoDeserializer};

use super::condition::Condition;
use crate::{
    node::{Status, Time, header::HeaderView},
    segment::{Label, Outline},
};

/// A set of tests on a node's header and payload values, all of which must pass. By default there are none. An empty
/// list of names accepts every node, and any other list accepts a node that has one of the names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// The agents to accept. A node must have one of them, unless the list is empty.
    #[serde(rename = "agent", deserialize_with = "one_or_many")]
    pub agents: Vec<String>,
    /// The node kinds to accept. A node must have one of them, unless the list is empty.
    #[serde(rename = "kind", deserialize_with = "one_or_many")]
    pub kinds: Vec<String>,
    /// The step names to accept. A node must have one of them, unless the list is empty.
    #[serde(rename = "name", deserialize_with = "one_or_many")]
    pub names: Vec<String>,
    /// The status that the node must have.
    #[serde(deserialize_with = "unless_empty")]
    pub status: Option<Status>,
    /// The earliest time, inclusive, that a node's header may have.
    #[serde(deserialize_with = "unless_empty")]
    pub since: Option<Time>,
    /// The latest time, inclusive, that a node's header may have.
    #[serde(deserialize_with = "unless_empty")]
    pub until: Option<Time>,
    /// The conditions on a node's values, such as `meta.confidence<0.5`, all of which must hold.
    #[serde(rename = "where", deserialize_with = "one_or_many")]
    pub conditions: Vec<Condition>,
}

impl Filter {
    pub(super) fn tests_headers(&self) -> bool {
        self.labels().iter().any(|(_, wanted)| !wanted.is_empty())
            || self.status.is_some()
            || self.since.or(self.until).is_some()
    }

    pub(super) fn passes_segment(&self, outline: &Outline) -> bool {
        let may_have = |&(label, wanted): &(Label, &[String])| {
            wanted.is_empty() || wanted.iter().any(|text| outline.may_have(label, text))
        };
        self.labels().iter().all(may_have)
            && (outline.has_errors || self.status != Some(Status::Error))
            && self.spans(*outline.times.start(), *outline.times.end())
    }

    #[inline]
    pub(super) fn passes_header(&self, header: &HeaderView<'_>) -> bool {
        let mut labels = self.labels().into_iter().zip([Some(header.kind), header.name, header.agent]);
        labels.all(|((_, wanted), found)| {
            wanted.is_empty() || wanted.iter().any(|text| Some(text.as_bytes()) == found)
        }) && self.status.is_none_or(|status| header.has_failed == (status == Status::Error))
            && header.time.map_or(self.since.or(self.until).is_none(), |time| self.spans(time, time))
    }

    fn labels(&self) -> [(Label, &[String]); 3] {
        [(Label::Kind, &self.kinds), (Label::Name, &self.names), (Label::Agent, &self.agents)]
    }

    fn spans(&self, earliest: i64, latest: i64) -> bool {
        self.since.is_none_or(|since| since.0 <= latest) && self.until.is_none_or(|until| earliest <= until.0)
    }
}

/// Deserializes a list from several strings or from one, because a URL query parameter that is given once is a string.
fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    let texts = match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    };
    texts.into_iter().map(|text| T::deserialize(text.into_deserializer())).collect()
}

/// Deserializes an optional value from a string. An empty string, as from a blank URL query parameter, gives `None`.
fn unless_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty());
    text.map(|text| T::deserialize(text.into_deserializer())).transpose()
}

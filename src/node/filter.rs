//! Choosing nodes by their headers alone, which a light client can do for nodes whose payloads are withheld.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IntoDeserializer},
};

use super::{
    header::{Header, HeaderView, Status},
    text::quoted,
    time::{Time, TimeSpan},
};

/// A set of tests on a node's header, all of which must pass. By default there are none. An empty list accepts every
/// node, and any other list accepts a node that has one of its texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeaderFilter {
    /// The agents to accept.
    #[serde(rename = "agent", deserialize_with = "one_or_many")]
    pub agents: Vec<String>,
    /// The node kinds to accept.
    #[serde(rename = "kind", deserialize_with = "one_or_many")]
    pub kinds: Vec<String>,
    /// The step names to accept.
    #[serde(rename = "name", deserialize_with = "one_or_many")]
    pub names: Vec<String>,
    /// The ids of the tokens whose nodes to accept.
    #[serde(rename = "writer", deserialize_with = "one_or_many")]
    pub writers: Vec<String>,
    /// The status that the node must have.
    #[serde(deserialize_with = "status")]
    pub status: Option<Status>,
    /// The earliest time, inclusive, that a node's header may have.
    #[serde(deserialize_with = "first_instant")]
    pub since: Option<Time>,
    /// The latest time, inclusive, that a node's header may have.
    #[serde(deserialize_with = "last_instant")]
    pub until: Option<Time>,
}

impl HeaderFilter {
    /// Returns whether the filter has no tests, and so accepts every node.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns whether a header passes every test.
    pub fn passes(&self, header: &Header<'_>) -> bool {
        self.passes_view(&HeaderView::at(header))
    }

    #[inline]
    pub(crate) fn passes_view(&self, header: &HeaderView<'_>) -> bool {
        let accepts = |wanted: &[String], found: Option<&[u8]>| {
            wanted.is_empty() || wanted.iter().any(|text| Some(text.as_bytes()) == found)
        };
        accepts(&self.kinds, Some(header.kind))
            && accepts(&self.names, header.name)
            && accepts(&self.agents, header.agent)
            && accepts(&self.writers, header.writer)
            && self.status.is_none_or(|status| header.has_failed == (status == Status::Error))
            && header.time.map_or(self.since.or(self.until).is_none(), |time| self.spans(time, time))
    }

    /// Returns whether any time from `earliest` to `latest` passes.
    pub(crate) fn spans(&self, earliest: i64, latest: i64) -> bool {
        self.since.is_none_or(|since| since.0 <= latest) && self.until.is_none_or(|until| earliest <= until.0)
    }
}

impl fmt::Display for HeaderFilter {
    /// Writes the tests in words, as in `agent "refund" and kind "tool_call" or "message"`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [
            ("agent", &self.agents),
            ("kind", &self.kinds),
            ("name", &self.names),
            ("writer", &self.writers),
        ];
        let mut tests = Vec::new();
        for (field, texts) in lists.into_iter().filter(|(_, texts)| !texts.is_empty()) {
            tests.push(format!(
                "{field} {}",
                texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(" or ")
            ));
        }
        tests.extend(self.status.map(|status| format!("status {}", status.name())));
        tests.extend(self.since.map(|time| format!("a claimed time from {time:.0}")));
        tests.extend(self.until.map(|time| format!("a claimed time up to {time:.0}")));
        f.write_str(&tests.join(" and "))
    }
}

/// Deserializes a list from several strings or from one, because a URL query parameter that is given once is a string.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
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

/// Deserializes an optional string. An empty one, as from a blank URL query parameter, gives `None`.
fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

fn status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Status>, D::Error> {
    unless_empty(deserializer)?.map(|text| Status::deserialize(text.into_deserializer())).transpose()
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeSpan>, D::Error> {
    unless_empty(deserializer)?.map(|text| text.parse().map_err(D::Error::custom)).transpose()
}

fn first_instant<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    Ok(span(deserializer)?.map(|span| span.first))
}

fn last_instant<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    Ok(span(deserializer)?.map(|span| span.last))
}

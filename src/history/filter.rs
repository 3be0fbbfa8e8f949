//! Filtering nodes by their headers and values. Queries, bundles and every front end share this filter.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::condition::Condition;
use crate::{
    node::{HeaderFilter, Node, filter::one_or_many},
    segment::Outline,
};

/// A set of tests on a node's header and payload values, all of which must pass. By default there are none.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    /// The tests on the node's header.
    #[serde(flatten)]
    pub headers: HeaderFilter,
    /// The conditions on a node's values, such as `meta.confidence<0.5`, all of which must hold.
    #[serde(rename = "where")]
    pub conditions: Vec<Condition>,
}

impl Filter {
    /// Returns whether a node passes every test.
    pub fn passes(&self, node: &Node) -> bool {
        self.headers.passes(&node.header) && self.conditions.iter().all(|condition| condition.holds(node))
    }

    /// Returns whether the filter has no tests, and so passes every node.
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.conditions.is_empty()
    }

    pub(super) fn tests_headers(&self) -> bool {
        !self.headers.is_empty()
    }

    pub(super) fn passes_segment(&self, outline: &Outline) -> bool {
        outline.may_pass(&self.headers)
    }
}

impl<'de> Deserialize<'de> for Filter {
    /// Deserializes a filter as a struct with named fields. A derived one would be read as an open map, whose fields a
    /// request that flattens it would then refuse as unknown.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FIELDS: &[&str] = &["agent", "kind", "name", "writer", "status", "since", "until", "where"];
        deserializer.deserialize_struct("Filter", FIELDS, FilterVisitor)
    }
}

struct FilterVisitor;

impl<'de> Visitor<'de> for FilterVisitor {
    type Value = Filter;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a filter")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Filter, A::Error> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(flatten)]
            headers: HeaderFilter,
            #[serde(default, rename = "where", deserialize_with = "one_or_many")]
            conditions: Vec<Condition>,
        }
        let Fields { headers, conditions } = Fields::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Filter { headers, conditions })
    }
}

impl From<HeaderFilter> for Filter {
    fn from(headers: HeaderFilter) -> Self {
        Self { headers, conditions: Vec::new() }
    }
}

//! What a caller asks to have erased.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{
    error::{ErasureError, Result},
    log::Age,
    merkle::size::TreeSize,
    node::{
        Field,
        erasure::{self, Fields},
    },
    search::Matcher,
};

/// The payloads to erase. Give any of `nodes`, `run` and `containing`, or else `older_than`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The nodes whose payloads are erased, each named by id, index, key or tag. A run's name is refused here.
    pub nodes: Vec<String>,
    /// A run whose own nodes are selected, in addition to `nodes`. Inherited nodes are not selected.
    pub run: Option<String>,
    /// Texts that narrow the selection to the payloads containing one of them, matched as a case-insensitive search
    /// does. Without `nodes` or `run`, the whole log is searched.
    pub containing: Vec<String>,
    /// An age for pruning, which selects all nodes that were sealed at least this long ago. It spares what a hold
    /// covers, nodes that have ever been tagged, current pages and the log's own records.
    #[serde(serialize_with = "write_age", deserialize_with = "read_age")]
    pub older_than: Option<Age>,
    /// The fields to erase in each selected node. An empty list means all three.
    pub fields: Vec<Field>,
    /// A log size that limits the selection to the nodes below it, such as [`Preview::through`](super::Preview::through).
    pub through: Option<TreeSize>,
    /// Whether to erase nodes that are younger than the log's retention period. The erasure's record then says so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub despite_retention: bool,
    /// Whether the clock is known to be right, although it seems to have jumped since the selected nodes were sealed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confirm_clock: bool,
}

impl Selection {
    /// Checks that the criteria go together, and returns the search for `containing`, if there are such texts.
    pub(super) fn matcher(&self) -> Result<Option<Matcher>> {
        if self.older_than.is_some()
            == (!self.nodes.is_empty() || self.run.is_some() || !self.containing.is_empty())
        {
            return Err(ErasureError::InvalidSelection.into());
        }
        (!self.containing.is_empty()).then(|| Matcher::new(&self.containing, false)).transpose()
    }

    pub(super) fn fields(&self) -> Fields {
        let named = if self.fields.is_empty() { &Field::ALL[..] } else { &self.fields };
        named.iter().fold(0, |all, &field| all | erasure::bit(field))
    }
}

fn write_age<S: Serializer>(age: &Option<Age>, serializer: S) -> Result<S::Ok, S::Error> {
    age.map(|age| format!("{age:#}")).serialize(serializer)
}

fn read_age<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Age>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| Age::parse_unambiguous(&text).map_err(D::Error::custom)).transpose()
}

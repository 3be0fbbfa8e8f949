//! One version of a page.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    error::{ErasureError, Error, Result, SettingError},
    log::Link,
    node::{Field, Index, NodeId, Time, page},
};

/// The `within` header value that marks a page version as the text submitted to a merge. The merged version supersedes
/// it in the same commit.
pub(super) const AS_GIVEN: &str = "merge";

/// The sort of memory that a page holds. The tier is only a label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PageTier {
    /// Memory of the current task.
    Working,
    /// Memory of past events.
    Episodic,
    /// Memory of facts.
    #[default]
    Semantic,
    /// Memory of how to do things.
    Procedural,
}

impl PageTier {
    /// Every page tier: working, episodic, semantic and procedural.
    pub const ALL: [Self; 4] = [Self::Working, Self::Episodic, Self::Semantic, Self::Procedural];

    /// Returns the tier's name in lower case, as it is parsed and stored.
    pub fn name(self) -> &'static str {
        ["working", "episodic", "semantic", "procedural"][self as usize]
    }
}

impl FromStr for PageTier {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            Error::from(SettingError::UnknownChoice {
                what: "tiers".into(),
                choices: Self::ALL.map(Self::name).join(", "),
            })
        };
        Self::ALL.into_iter().find(|tier| tier.name() == name).ok_or_else(unknown)
    }
}

/// One version of a page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// The page's path, which is its name.
    pub path: String,
    /// The version number, counted from 1.
    pub version: u64,
    /// The index of the node that stores this version.
    pub index: Index,
    /// The id of the node that stores this version.
    pub id: NodeId,
    /// The sort of memory that the page holds.
    pub tier: PageTier,
    /// The agent that wrote this version.
    pub agent: Option<String>,
    /// The time at which this version was written.
    pub time: Option<Time>,
    /// Whether this version marks the page as removed.
    pub removed: bool,
    /// Whether this version holds the text that was submitted to a merge, and so was never the current version.
    pub transient: bool,
    /// The version's text, if it has been read, as by [`with_text`](crate::pages::with_text).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The id of the record that erased the text, if the text was requested and is erased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_by: Option<NodeId>,
}

impl Page {
    pub(super) fn kept(self) -> Result<Self> {
        match self.erased_by {
            Some(record) => {
                Err(ErasureError::Erased { index: self.index, field: Field::Output, record }.into())
            }
            None => Ok(self),
        }
    }

    pub(super) fn of(Link { index, id, header, .. }: Link, version: usize) -> Self {
        Self {
            path: header.run.strip_prefix(page::RUN_PREFIX).unwrap_or_default().into(),
            version: version as u64,
            index,
            id,
            tier: header.name.and_then(|name| name.parse().ok()).unwrap_or_default(),
            agent: header.agent.map(Into::into),
            time: header.time,
            removed: header.kind == page::REMOVED,
            transient: header.within.is_some_and(|within| within == AS_GIVEN),
            text: None,
            erased_by: None,
        }
    }
}

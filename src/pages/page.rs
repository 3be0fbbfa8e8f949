//! One version of a page.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    error::{ErasureError, Error, Result, SettingError},
    log::Link,
    node::{Field, Index, NodeId, Time, page},
};

/// The `within` of a version that a merged one superseded in the same commit.
pub(super) const AS_GIVEN: &str = "merge";

/// What sort of memory a page is. It is only a label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PageTier {
    /// The task in hand.
    Working,
    /// What happened.
    Episodic,
    /// Facts.
    #[default]
    Semantic,
    /// How to do things.
    Procedural,
}

impl PageTier {
    /// Each one.
    pub const ALL: [Self; 4] = [Self::Working, Self::Episodic, Self::Semantic, Self::Procedural];

    /// As it is typed.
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
pub struct Page {
    /// The page's name.
    pub path: String,
    /// Which version it is, from 1.
    pub version: u64,
    /// Where its node is.
    pub index: Index,
    /// That node's id.
    pub id: NodeId,
    /// What sort of memory it is.
    pub tier: PageTier,
    /// Who wrote it.
    pub agent: Option<String>,
    /// When.
    pub time: Option<Time>,
    /// Whether it says that the page is gone.
    pub removed: bool,
    /// Whether it is a text as it was given to a merge, and so was never the current one.
    pub transient: bool,
    /// What it says, once that is [read](Reader::with_text).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The record that erased that, if it was to be read and is gone.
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

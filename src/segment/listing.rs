//! Which segments a folder holds, and in what form.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    error::Result,
    name::{SegmentName, current_and_replaced},
};
use crate::disk::{Files, absent_as_none};

/// The storage tier of a segment. A segment only moves forward: from hot to cold to evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// The nodes are stored as they were appended.
    Hot,
    /// The segment is compacted: deduplicated and compressed.
    Cold,
    /// The segment is compacted, and its payloads are only in the archive.
    Evicted,
}

impl Tier {
    /// All three tiers, from hot to evicted.
    pub const ALL: [Self; 3] = [Self::Hot, Self::Cold, Self::Evicted];

    /// Returns `hot`, `cold` or `evicted`, which is also the extension of the tier's files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hot => "hot",
            Self::Cold => "cold",
            Self::Evicted => "evicted",
        }
    }

    /// Returns the path of this tier's file for a segment.
    pub(crate) fn path(self, dir: &Path, name: impl Into<SegmentName>) -> PathBuf {
        dir.join(format!("{}.{}", name.into(), self.name()))
    }

    fn of_name(text: &str) -> Option<(SegmentName, Self)> {
        let name = SegmentName::starting(text)?;
        let tier = Self::ALL.into_iter().find(|tier| text.ends_with(tier.name()))?;
        // Only cold segments are merged.
        let is_valid = tier.path(Path::new(""), name) == *text && (tier != Self::Hot || name.end.is_none());
        is_valid.then_some((name, tier))
    }
}

/// The files that exist for one segment. A segment has two files for a moment while it changes tier, or after a crash.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    pub name: SegmentName,
    files: [bool; 3],
}

impl Listed {
    pub fn first(&self) -> u64 {
        self.name.first
    }

    /// Returns the paths of all the segment's files.
    pub fn paths(self, dir: &Path) -> impl Iterator<Item = PathBuf> {
        Tier::ALL.into_iter().filter(move |&tier| self.has(tier)).map(move |tier| tier.path(dir, self.name))
    }

    pub fn has(&self, tier: Tier) -> bool {
        self.files[tier as usize]
    }

    /// Returns the tier of the file to read. A cold or evicted file is preferred to the hot file, since an index that
    /// was built from either holds no offsets into the hot file.
    pub fn tier(&self) -> Tier {
        [Tier::Cold, Tier::Evicted].into_iter().find(|&tier| self.has(tier)).unwrap_or(Tier::Hot)
    }
}

/// The files in a log's folder of segments.
pub(super) struct Found {
    /// The segments in ascending order. All but the last are closed.
    pub current: Vec<Listed>,
    /// The segments that a merged file has replaced, and that have yet to be deleted.
    pub replaced: Vec<Listed>,
}

impl Found {
    pub fn in_folder(files: &Files, dir: &Path) -> Result<Self> {
        let mut found = BTreeMap::<SegmentName, [bool; 3]>::new();
        // A listing is not atomic, and can miss both the old name and the new of a segment that changes tier.
        for _ in 0..2 {
            let names = absent_as_none(files.list(dir))?.unwrap_or_default();
            for (name, tier) in names.iter().filter_map(|name| Tier::of_name(name)) {
                found.entry(name).or_default()[tier as usize] = true;
            }
        }
        let all = found.into_iter().map(|(name, files)| Listed { name, files });
        let (current, replaced) = current_and_replaced(all, |listed| listed.name);
        Ok(Self { current, replaced })
    }

    /// Returns the segment that should hold node `index`.
    pub fn holder(&self, index: u64) -> Option<Listed> {
        self.current[..self.current.partition_point(|listed| listed.first() <= index)].last().copied()
    }

    /// Returns the file that holds the segment whose first node is `first`, alone or merged with others.
    pub fn with_segment(&self, first: u64) -> Option<Listed> {
        self.holder(first).filter(|listed| listed.name.known_nodes().contains(&first))
    }
}

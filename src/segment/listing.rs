//! Which segments a folder holds, and in what form.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::error::Result;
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

    /// Returns the path of this tier's file for the segment whose first node is `first`.
    pub(crate) fn path(self, dir: &Path, first: u64) -> PathBuf {
        dir.join(format!("{first:012}.{}", self.name()))
    }

    fn of_name(name: &str) -> Option<(u64, Self)> {
        let (digits, extension) = name.split_once('.')?;
        let first = digits.parse().ok()?;
        let tier = Self::ALL.into_iter().find(|tier| tier.name() == extension)?;
        (tier.path(Path::new(""), first) == *name).then_some((first, tier))
    }
}

/// The files that exist for one segment. A segment has two files for a moment while it changes tier, or after a crash.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    pub first: u64,
    files: [bool; 3],
}

impl Listed {
    pub fn has(&self, tier: Tier) -> bool {
        self.files[tier as usize]
    }

    /// Returns the tier of the file to read. A cold or evicted file is preferred to the hot file, since an index that
    /// was built from either holds no offsets into the hot file.
    pub fn tier(&self) -> Tier {
        [Tier::Cold, Tier::Evicted].into_iter().find(|&tier| self.has(tier)).unwrap_or(Tier::Hot)
    }
}

/// Lists the segments in `dir`, in ascending order of their first index.
pub(super) fn list(files: &Files, dir: &Path) -> Result<Vec<Listed>> {
    let mut found = BTreeMap::<u64, [bool; 3]>::new();
    // A listing is not atomic, and can miss both the old name and the new of a segment that changes tier.
    for _ in 0..2 {
        let names = absent_as_none(files.list(dir))?.unwrap_or_default();
        for (first, tier) in names.iter().filter_map(|name| Tier::of_name(name)) {
            found.entry(first).or_default()[tier as usize] = true;
        }
    }
    Ok(found.into_iter().map(|(first, files)| Listed { first, files }).collect())
}

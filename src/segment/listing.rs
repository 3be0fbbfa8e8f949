//! Which segments a folder holds, and in what form.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::error::Result;
use crate::disk::{Files, absent_as_none};

/// The form of a segment. It only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// As it was appended.
    Hot,
    /// Compacted.
    Cold,
    /// Compacted, with its payloads in the archive alone.
    Evicted,
}

impl Tier {
    /// All three, in order.
    pub const ALL: [Self; 3] = [Self::Hot, Self::Cold, Self::Evicted];

    /// `hot`, `cold` or `evicted`, which is also its files' extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hot => "hot",
            Self::Cold => "cold",
            Self::Evicted => "evicted",
        }
    }

    /// The file of the segment whose first node is `first`.
    pub(crate) fn path(self, dir: &Path, first: u64) -> PathBuf {
        dir.join(format!("{first:012}.{}", self.name()))
    }

    fn of_name(name: &str) -> Option<(u64, Self)> {
        let (digits, extension) = name.split_once('.')?;
        let (first, tier) =
            (digits.parse().ok()?, Self::ALL.into_iter().find(|tier| tier.name() == extension)?);
        (tier.path(Path::new(""), first) == *name).then_some((first, tier))
    }
}

/// One segment's files. It has two for a moment while it changes tier, or after a crash.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    pub first: u64,
    files: [bool; 3],
}

impl Listed {
    pub fn has(&self, tier: Tier) -> bool {
        self.files[tier as usize]
    }

    /// The one to read. It is not the hot file if there is another, since an index that was built from that
    /// other knows no offsets.
    pub fn tier(&self) -> Tier {
        [Tier::Cold, Tier::Evicted].into_iter().find(|&tier| self.has(tier)).unwrap_or(Tier::Hot)
    }
}

/// The segments, ascending.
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

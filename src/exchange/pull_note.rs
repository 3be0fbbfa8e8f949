//! What a replica notes of its source at each pull, so that its server can tell when the source is gone.

#[cfg(feature = "net")]
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    log::{
        config::{read_note, to_json},
        folder::Folder,
        layout::PULLED,
    },
    merkle::size::TreeSize,
    node::Time,
};

/// The last that a replica heard from its source. It is not synced, and a failure to write it fails no pull.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PullNote {
    /// The size of the source's checkpoint when it last answered.
    pub source_size: Option<TreeSize>,
    pub answered_at: Option<Time>,
    /// The time of the first request since then, if there has been one.
    asking_since: Option<Time>,
}

impl PullNote {
    pub fn read(folder: &Folder) -> Result<Self> {
        Ok(read_note(&folder.files, &folder.path(PULLED))?.unwrap_or_default())
    }

    /// Notes that the source is about to be asked.
    pub(super) fn begin(folder: &Folder) -> Result<Self> {
        let mut note = Self::read(folder)?;
        note.asking_since.get_or_insert_with(|| (folder.env.clock)());
        note.write(folder);
        Ok(note)
    }

    /// Notes that the source has answered with a checkpoint that extends the replica's.
    pub(super) fn answered(&mut self, folder: &Folder, size: TreeSize) {
        *self = Self { source_size: Some(size), answered_at: Some((folder.env.clock)()), asking_since: None };
        self.write(folder);
    }

    /// Returns for how long the source has been asked in vain.
    #[cfg(feature = "net")]
    pub fn silence(&self, now: Time) -> Duration {
        self.asking_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    fn write(&self, folder: &Folder) {
        let _ = to_json(self).map(|json| folder.files.write_note(&folder.path(PULLED), &json));
    }
}

//! The commits and epochs in a standby store, as a source for a replica.

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use crate::{
    disk::File,
    error::{Error, Result},
    exchange::pull::Upstream,
    log::{
        epoch::record::{EpochRecord, RECORD_BYTES},
        folder::Folder,
        standby::{
            head::{Contents, Piece},
            store::{HEAD, StandbyStore},
        },
    },
    parallel::{locked, try_each},
    segment::Affected,
};

/// What a head has beyond a replica's last epoch. The commits are kept in a temporary file.
pub(super) struct StoredCommits<'a> {
    store: &'a StandbyStore,
    records: BTreeMap<u64, Vec<u8>>,
    /// The pieces that were fetched, each with the offset of its commits in `file`.
    pieces: Vec<(&'a Piece, u64)>,
    file: File,
}

impl<'a> StoredCommits<'a> {
    /// Fetches the pieces that have commits or epochs after `last`. `newest` are the epochs that only the head has.
    pub fn fetch(
        (folder, last): (&Folder, &EpochRecord),
        store: &'a StandbyStore,
        contents: &'a Contents,
        newest: &[EpochRecord],
    ) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut length = 0;
        for piece in &contents.pieces {
            if (piece.segment, piece.offsets[1]) > (last.end.segment, last.end.offset)
                || piece.epochs[1] > last.number + 1
            {
                pieces.push((piece, length));
                length += piece.offsets[1] - piece.offsets[0];
            }
        }
        let file = folder.files.scratch()?;
        let records =
            Mutex::new(BTreeMap::from_iter(newest.iter().map(|epoch| (epoch.number, epoch.record.clone()))));
        try_each(pieces.iter(), |&(piece, offset)| {
            let mut epochs = store.fetch(&piece.name(), piece.object)?;
            let commits = epochs.split_off(((piece.epochs[1] - piece.epochs[0]) * RECORD_BYTES) as usize);
            locked(&records)
                .extend((piece.epochs[0]..).zip(epochs.chunks(RECORD_BYTES as usize).map(Vec::from)));
            Ok::<_, Error>(file.write(offset, &commits)?)
        })?;
        let records = std::mem::take(&mut *locked(&records));
        Ok(Self { store, records, pieces, file })
    }
}

impl Upstream for StoredCommits<'_> {
    fn epoch_records(&self, from: u64) -> Result<Vec<u8>> {
        Ok(self.records.range(from..).flat_map(|(_, record)| record).copied().collect())
    }

    fn segment(&self, first: u64, offsets: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (piece, start) in self.pieces.iter().filter(|(piece, _)| piece.segment == first) {
            let wanted = offsets.start.max(piece.offsets[0])..offsets.end.min(piece.offsets[1]);
            if !wanted.is_empty() {
                let length = (wanted.end - wanted.start) as usize;
                bytes.append(&mut self.file.read(start + wanted.start - piece.offsets[0], length)?);
            }
        }
        Ok(bytes)
    }

    fn disbelieve(&self, cause: String) -> Error {
        self.store.0.damage(HEAD, Affected::None, format!("it does not continue this folder: {cause}")).into()
    }
}

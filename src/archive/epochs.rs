//! The objects that hold a log's epoch records and, in format 2, its nodes' ids.

use std::{collections::VecDeque, ops::Range};

use super::objects::Archive;
use crate::{
    error::{Error, Result},
    log::{
        FolderReader,
        config::FixedSettings,
        epoch::{
            file::Epochs,
            record::{EpochRecord, RECORD_BYTES},
        },
    },
    node::NodeId,
    parallel::try_each,
    segment::{Affected, ID_BYTES, Listing, Object},
};

/// Returns the contents of the tree object for whole segments' `nodes`: their epochs' records, and then their ids.
pub(crate) fn tree_contents(epochs: &Epochs, reader: &FolderReader, nodes: &Range<u64>) -> Result<Vec<u8>> {
    let mut contents = epochs.records(epochs.sealing(nodes)?)?;
    contents.extend(reader.with_view(|view| view.ids(nodes.clone()))?.iter().flat_map(|id| id.0));
    Ok(contents)
}

impl Archive {
    /// Returns the object that has the epochs after the first `size` nodes, in an archive of this format. It fails if there
    /// is none.
    pub(crate) fn epochs_after(&self, listing: &Listing, size: u64, format: u32) -> Result<Object> {
        let object = match format {
            ..2 => listing.epoch_objects().find(|object| object.end_of_epochs() > Some(size)),
            _ => listing.trees.holding(size),
        };
        let lost = listing.missing_tree(size);
        let lost = if format < 2 { Object::Epochs(lost.known_nodes().end) } else { lost };
        object.ok_or_else(|| self.missing(lost, Affected::None))
    }

    /// Reads the records in an object of epochs, and checks only their checksums and their order. It fails if the object
    /// is missing or damaged.
    pub(crate) fn epochs_in(&self, object: Object, log: &FixedSettings) -> Result<Vec<EpochRecord>> {
        let name = object.to_string();
        let end = object.end_of_epochs().unwrap_or(0);
        let nodes = object.known_nodes();
        let size = self.0.size(&name)?.ok_or_else(|| self.missing(object, Affected::None))?;
        let length = size.saturating_sub(ID_BYTES.saturating_mul(nodes.end - nodes.start));
        let damaged = || not_of_log(self, object);
        // Every epoch but the first adds a node.
        if length > (end - nodes.start).max(1).saturating_mul(RECORD_BYTES) {
            return Err(damaged());
        }
        let bytes = self.0.read(&name, 0..length, &Affected::None)?;
        let first = EpochRecord::stamp_in(&bytes, log.id).ok_or_else(damaged)?.sealed.epoch;
        let records = (first..).zip(bytes.chunks(RECORD_BYTES as usize));
        let epochs: Option<Vec<_>> =
            records.map(|(number, record)| EpochRecord::decode(record, log, number)).collect();
        let is_whole = |all: &Vec<EpochRecord>| {
            all.last().is_some_and(|last| last.end.size == end)
                && all.is_sorted_by(|one, next| one.end.size < next.end.size)
        };
        epochs.filter(is_whole).ok_or_else(damaged)
    }

    /// Reads the ids of `nodes` from the tree objects, without checking them. It fails if an object is missing.
    pub(crate) fn ids(&self, listing: &Listing, mut nodes: Range<u64>) -> Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        while !nodes.is_empty() {
            let object = self.epochs_after(listing, nodes.start, 2)?;
            let own_end = object.known_nodes().end;
            let end = nodes.end.min(own_end);
            let offset =
                |index: u64| listing.sizes[&object].saturating_sub(ID_BYTES.saturating_mul(own_end - index));
            let bytes =
                self.0.read(&object.to_string(), offset(nodes.start)..offset(end), &Affected::None)?;
            if bytes.len() as u64 != ID_BYTES * (end - nodes.start) {
                return Err(self.damage(object, "the object is cut short"));
            }
            ids.extend(bytes.as_chunks().0.iter().copied().map(NodeId));
            nodes.start = end;
        }
        Ok(ids)
    }
}

/// A reader of an archive's epochs in order, which checks that each is signed as the successor of the one before.
pub(crate) struct EpochChain<'a> {
    archive: &'a Archive,
    log: FixedSettings,
    /// The last epoch that was handed out.
    pub last: EpochRecord,
    /// The checked epochs after that one.
    ready: VecDeque<EpochRecord>,
}

impl<'a> EpochChain<'a> {
    /// Reads and checks epoch 0. It fails if that is missing, or is not signed with these settings.
    pub fn start(archive: &'a Archive, log: FixedSettings) -> Result<Self> {
        let first = archive.epochs_in(Object::Epochs(0), &log)?.swap_remove(0);
        if !first.is_signed(&log, None) {
            return Err(not_of_log(archive, Object::Epochs(0)));
        }
        Ok(Self { archive, log, last: first, ready: VecDeque::new() })
    }

    /// Returns the next epochs, as far as the one with `size` nodes. After a failure it can be called again.
    ///
    /// It fails if an object is missing or damaged, or if an epoch is not signed.
    pub fn through(&mut self, listing: &Listing, size: u64) -> Result<Vec<EpochRecord>> {
        loop {
            let tip = self.ready.back().unwrap_or(&self.last);
            if tip.end.size >= size {
                break;
            }
            let object = self.archive.epochs_after(listing, tip.end.size, self.log.format)?;
            let mut more = self.archive.epochs_in(object, &self.log)?;
            more.retain(|epoch| epoch.end.size > tip.end.size);
            if more[0].number > tip.number + 1 {
                return Err(self.archive.missing(Object::Epochs(size), Affected::None));
            }
            try_each(more.iter().zip([tip].into_iter().chain(&more)), |(epoch, previous)| {
                epoch
                    .is_signed(&self.log, Some(previous))
                    .then_some(())
                    .ok_or_else(|| not_of_log(self.archive, object))
            })?;
            self.ready.extend(more);
        }
        let epochs: Vec<_> =
            self.ready.drain(..self.ready.partition_point(|epoch| epoch.end.size <= size)).collect();
        if let Some(last) = epochs.last() {
            self.last = last.clone();
        }
        Ok(epochs)
    }
}

fn not_of_log(archive: &Archive, object: Object) -> Error {
    archive.damage(object, &format!("it is damaged, or is not of the log in {}", Object::FixedSettings))
}

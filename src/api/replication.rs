//! Whole nodes and stored bytes, for other logs and for replicas.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::call::{Call, Emit, Local};
use crate::{
    error::{LookupError, Result},
    history,
    log::{FolderReader, Role, config::FixedSettings},
    node::{Index, Node, NodeRef},
    segment::{Affected, Segment, Tier, cold::Cold},
    tokens::Rights,
};

/// Nodes with their seeds, from which another log makes the same ids.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// Only this run, with what it inherited or merged.
    pub run: Option<String>,
    /// Only this node.
    pub node: Option<NodeRef>,
    /// Only those from this index on.
    pub from: u64,
    /// Only those before this index.
    pub to: Option<u64>,
    /// Whether to give nothing but stored nodes. Otherwise each adopted one among a few follows a record of its source.
    pub bare: bool,
}

impl Call for Export {
    const PATH: &str = "/v1/export";
    const IS_LIST: bool = true;
    type Item = Node;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, Node>) -> Result<()> {
        let wanted = self.from..self.to.unwrap_or(u64::MAX);
        let chosen = match (&self.node, &self.run) {
            (Some(node), _) => vec![reader.resolve(node)?],
            (_, Some(run)) => history::run_history(reader, run)?,
            _ => {
                let is_wanted =
                    |node: &Result<Node>| node.as_ref().map_or(true, |node| node.index.0 < wanted.end);
                return emit.all(reader.nodes_from(Index(self.from)).take_while(is_wanted));
            }
        };
        let with_record = |node: Result<Node>| {
            let adopted = node.as_ref().ok().filter(|node| node.source.is_some() && !self.bare);
            adopted.map(|node| reader.record_for(node)).into_iter().chain([node])
        };
        let nodes = reader.nodes_at(chosen.into_iter().filter(|index| wanted.contains(&index.0)));
        emit.all(nodes.flat_map(with_record))
    }
}

/// The settings that never change. A log that is being written seals first, so that a copy gets all it has.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetBirth {}

impl Call for GetBirth {
    const PATH: &str = "/v1/replica/log";
    type Item = FixedSettings;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, FixedSettings>) -> Result<()> {
        if let Some(writer) =
            at.writer.filter(|_| at.reader.latest_epoch().checkpoint.size() < at.reader.size())
            && at.reader.role()? == Role::Primary
        {
            writer.seal()?;
        }
        emit.one(at.reader.folder.config.birth())
    }
}

/// Stored epoch records, from one on.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetEpochRecords {
    pub from: u64,
}

impl Call for GetEpochRecords {
    const PATH: &str = "/v1/replica/epochs";
    type Item = Vec<u8>;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        emit.one(epoch_records(at.reader, self.from)?)
    }
}

/// Some of the hot segment that starts with node `first`, or all of its cold file.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetSegment {
    pub first: u64,
    pub from: u64,
    pub to: u64,
}

impl Call for GetSegment {
    const PATH: &str = "/v1/replica/segment";
    type Item = Vec<u8>;

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        emit.one(segment_bytes(at.reader, self.first, self.from..self.to)?)
    }
}

/// How many epoch records are given out at once.
const PAGE_EPOCHS: u64 = 4096;
/// How much of an evicted segment is asked of the archive at once.
const FETCH_BYTES: u64 = 8 << 20;

/// The stored records of some epochs from `first` on.
pub(crate) fn epoch_records(reader: &FolderReader, first: u64) -> Result<Vec<u8>> {
    reader.with_view(|view| {
        let count = view.epochs().count();
        view.epochs().records(first.min(count)..count.min(first.saturating_add(PAGE_EPOCHS)))
    })
}

/// Those bytes of a hot segment or, once it is compacted, its whole cold file.
pub(crate) fn segment_bytes(reader: &FolderReader, first: u64, offsets: Range<u64>) -> Result<Vec<u8>> {
    let (segment, file) = reader.with_view(|view| {
        let sealed = view.epochs().last.end;
        if view.segments().segment_of(first) != first
            || (first, offsets.end) > (sealed.segment, sealed.offset)
        {
            return Err(LookupError::NoSegment.into());
        }
        let (tier, file) = view.segments().file(first)?;
        Ok(((tier == Tier::Evicted).then(|| reader.folder.segments()).transpose()?, (tier, file)))
    })?;
    match (segment.map(|segments| segments.open(first)).transpose()?, file) {
        (Some(Segment::Cold(stub)), _) => {
            let (archive, size) = ((reader.folder.archive)()?, stub.cold_bytes());
            let (name, nodes) =
                (Cold::object_name(first, stub.identity().generation()), Affected::Among(stub.nodes()));
            let fetch = |start: u64| archive.read(&name, start..size.min(start + FETCH_BYTES), &nodes);
            Ok((0..size).step_by(FETCH_BYTES as usize).map(fetch).collect::<Result<Vec<_>, _>>()?.concat())
        }
        (_, (Tier::Hot, file)) => {
            Ok(file
                .read(offsets.start, offsets.end.min(file.size()?).saturating_sub(offsets.start) as usize)?)
        }
        (_, (_, file)) => Ok(file.read_all()?),
    }
}

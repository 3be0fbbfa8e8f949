//! The requests for complete nodes and stored bytes, which other logs and replicas copy.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    item::Record,
};
use crate::{
    anchors,
    archive::objects::Archive,
    error::{Error, LookupError, Result},
    history::{self, Filter, Query},
    log::{FolderReader, Role, config::FixedSettings},
    merkle::size::TreeSize,
    node::{Node, NodeRef},
    segment::{Affected, Segment, SegmentFile, Tier, cold::Assembly},
    tokens::Rights,
};

/// A request for nodes with their seeds, from which another log computes the same ids.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// The only run to export, together with the nodes that it inherited or merged.
    pub run: Option<String>,
    /// The only node to export. It takes precedence over `run`.
    pub node: Option<NodeRef>,
    /// The lowest index to export.
    pub from: u64,
    /// The index before which the export stops.
    pub to: Option<u64>,
    /// Whether to return only stored nodes. Otherwise, when a run or a node is exported, each adopted node is preceded
    /// by a record of its source.
    pub bare: bool,
    /// The tests that a node must pass.
    #[serde(flatten)]
    pub filter: Filter,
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
                let query = Query { among: Some(wanted), filter: self.filter.clone(), ..Query::default() };
                return emit.matches(reader, &query, |_| {});
            }
        };
        let with_record = |node: Result<Node>| {
            let adopted = node.as_ref().ok().filter(|node| node.source.is_some() && !self.bare);
            adopted.map(|node| reader.record_for(node)).into_iter().chain([node])
        };
        let nodes = reader.nodes_at(chosen.into_iter().filter(|index| wanted.contains(&index.0)));
        let passes = |node: &Result<Node>| node.as_ref().map_or(true, |node| self.filter.passes(node));
        emit.all(nodes.flat_map(with_record).filter(passes))
    }
}

/// A request for the log's fixed settings, which never change. A primary that is open for writing seals first, so that
/// a replica gets all its nodes.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetBirth {}

impl Call for GetBirth {
    const PATH: &str = "/v1/replica/log";
    type Item = FixedSettings;

    fn shows_payloads(&self) -> bool {
        false
    }

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, FixedSettings>) -> Result<()> {
        if let Some(writer) =
            at.writer.filter(|_| at.reader.latest_epoch().checkpoint.size() < at.reader.size())
            && at.reader.role()? == Role::Primary
            // Such a log would make the request wait for the store, and could not answer while that is down.
            && at.reader.folder.current_config()?.standby.is_none()
        {
            writer.seal()?;
        }
        emit.one(at.reader.folder.config.fixed_settings())
    }
}

/// A request for the standby store that the log's primary seals through.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetStandby {}

/// The URL of a log's standby store, if it has one.
#[derive(Serialize, Deserialize)]
pub(crate) struct StandbyUrl {
    pub url: Option<String>,
}

impl Record for StandbyUrl {}

impl Call for GetStandby {
    const PATH: &str = "/v1/replica/standby";
    type Item = StandbyUrl;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, StandbyUrl>) -> Result<()> {
        emit.one(StandbyUrl { url: at.reader.folder.current_config()?.standby })
    }
}

/// A request for the stored epoch records from the epoch numbered `from` on.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetEpochRecords {
    pub from: u64,
}

impl Call for GetEpochRecords {
    const PATH: &str = "/v1/replica/epochs";
    type Item = Vec<u8>;

    fn shows_payloads(&self) -> bool {
        false
    }

    fn needs(&self) -> Rights {
        Rights::PAYLOADS
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        emit.one(epoch_records(at.reader, self.from)?)
    }
}

/// A request for the first few of the log's anchors that have at least `from` nodes.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetAnchors {
    pub from: u64,
}

impl Call for GetAnchors {
    const PATH: &str = "/v1/replica/anchors";
    type Item = Vec<u8>;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        let intact = anchors::list(at.reader, TreeSize(self.from))?
            .filter(|one| !one.as_ref().is_err_and(Error::is_damage));
        let page: Vec<_> = intact.take(PAGE_ANCHORS).collect::<Result<_>>()?;
        emit.one(anchors::encode(at.reader.id(), &page))
    }
}

/// A request for a byte range of the hot segment that starts with node `first`, or for its whole cold file.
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

/// The maximum number of anchors in one answer.
pub(crate) const PAGE_ANCHORS: usize = 256;
/// The maximum number of epoch records in one answer.
const PAGE_EPOCHS: u64 = 4096;

/// Returns the stored records of up to `PAGE_EPOCHS` epochs, from the epoch numbered `first` on.
pub(crate) fn epoch_records(reader: &FolderReader, first: u64) -> Result<Vec<u8>> {
    reader.with_view(|view| {
        let count = view.epochs().count();
        view.epochs().records(first.min(count)..count.min(first.saturating_add(PAGE_EPOCHS)))
    })
}

/// Returns the bytes at `offsets` of the hot segment that starts with node `first` or, once the segment is compacted,
/// the whole cold file that holds it, which may start earlier.
pub(crate) fn segment_bytes(reader: &FolderReader, first: u64, offsets: Range<u64>) -> Result<Vec<u8>> {
    let sealed = reader.with_view(|view| Ok(view.epochs().last.end))?;
    if (first, offsets.end) > (sealed.segment, sealed.offset) {
        return Err(LookupError::NoSegment.into());
    }
    let segments = reader.folder.segments();
    let SegmentFile { tier, file, .. } = match segments.file(first) {
        Err(_)
            if reader
                .with_view(|view| view.epochs().segment_of(first))?
                .is_none_or(|nodes| nodes.start != first) =>
        {
            return Err(LookupError::NoSegment.into());
        }
        file => file?,
    };
    match tier {
        Tier::Hot => {
            Ok(file
                .read(offsets.start, offsets.end.min(file.size()?).saturating_sub(offsets.start) as usize)?)
        }
        Tier::Cold => Ok(file.read_all()?),
        Tier::Evicted => evicted_bytes(reader, &segments.open(first)?),
    }
}

/// Returns the cold file of an evicted segment, from the archive.
fn evicted_bytes(reader: &FolderReader, segment: &Segment) -> Result<Vec<u8>> {
    let Segment::Cold(stub) = segment else { return Err(LookupError::NoSegment.into()) };
    let file = reader.folder.files.scratch()?;
    let archive = Archive((reader.folder.archive)()?);
    match archive.download(stub.object(), Affected::Among(stub.nodes()), &file) {
        // An erasure or a merge has replaced the object, perhaps with one that reaches beyond this log's end.
        Err(error) if error.is_damage() => {
            reader.folder.check_unlocked().or(Err(error))?;
            file.truncate(0)?;
            reader.write_assembly(&Assembly::of(vec![stub.nodes()], &|_| Ok(segment.clone()))?, &file)?;
        }
        downloaded => downloaded?,
    }
    Ok(file.read_all()?)
}

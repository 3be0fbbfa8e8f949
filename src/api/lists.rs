//! The requests that report on a log and list its contents.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local, without_seed},
    item::Record,
};
use crate::{
    erasure,
    error::{LookupError, Result},
    history::{self, Filter, Needle, Query, Tag},
    log::{Age, Epoch, Lag, Role, Usage},
    merkle::{hash::Hash, size::TreeSize},
    node::{Index, Node, NodeId, Time},
    standby::{self, StandbyStatus},
    tokens::Rights,
    verify::VerifierKey,
};

const MAX_WAIT_SECONDS: u64 = 60;
const POLL: Duration = Duration::from_millis(100);

/// A request for what the log holds and how much of it is sealed. It fails for a primary that has been rolled back.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetStatus {}

/// The status of a log: its identity, size, latest epoch and storage.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatusReport {
    /// The log's name, as its checkpoints and verifier key state it.
    pub origin: String,
    /// The verifier key that the log claims as its own.
    pub key: VerifierKey,
    /// Whether the log was created as reproducible.
    pub reproducible: bool,
    /// Whether the log's payloads are encrypted.
    pub encrypted: bool,
    /// Whether the payloads are encrypted and the secret that decrypts them is not available.
    pub locked: bool,
    /// The number of runs that are under a legal hold.
    pub holds: u64,
    /// The reason why an erasure is unfinished, if one is.
    pub unfinished_erasure: Option<String>,
    /// The objects that still hold erased payloads because their bucket has locked them, each with its date.
    #[serde(default)]
    pub locked_copies: Vec<erasure::LockedCopy>,
    /// The retention period, if the log has one.
    pub retain: Option<Age>,
    /// The role of the folder: the log's primary, a copy or a replica.
    #[serde(default)]
    pub role: Role,
    /// The lag of a copy or a replica behind the last checkpoint in the key folder, if it is behind.
    pub behind: Option<Lag>,
    /// The source that the folder follows, if it is a replica.
    pub replica_of: Option<String>,
    /// The number of nodes in the log.
    pub nodes: TreeSize,
    /// The number of nodes that no signed checkpoint covers yet.
    pub unsealed: u64,
    /// The latest epoch's number.
    pub epoch: u64,
    /// The latest epoch's root hash.
    pub root: Hash,
    /// The time at which the latest epoch was sealed.
    pub sealed_at: Time,
    /// The amount of data that is stored, and where.
    #[serde(flatten)]
    pub usage: Usage,
    /// The factor by which compaction has shrunk the cold and evicted segments.
    pub ratio: Option<f64>,
    /// The number of nodes that are not in the archive.
    pub not_archived: u64,
    /// The state of the standby store, if the folder is a primary that has one.
    #[serde(default)]
    pub standby: Option<StandbyStatus>,
}

impl Call for GetStatus {
    const PATH: &str = "/v1/status";
    type Item = StatusReport;

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, StatusReport>) -> Result<()> {
        let epoch = reader.latest_epoch();
        let usage = reader.usage()?;
        let key = reader.key();
        emit.one(StatusReport {
            origin: key.origin().into(),
            key,
            reproducible: reader.is_reproducible(),
            encrypted: reader.is_encrypted(),
            locked: reader.is_locked(),
            holds: erasure::holds(reader)?.len() as u64,
            unfinished_erasure: erasure::unfinished_reason(reader)?,
            locked_copies: erasure::locked_copies(reader)?,
            retain: erasure::retention(reader)?,
            role: reader.role()?,
            behind: reader.lag()?,
            replica_of: reader.folder.current_config()?.replica.map(|replica| replica.source),
            nodes: reader.size(),
            unsealed: reader.size().0.saturating_sub(epoch.checkpoint.size().0),
            epoch: epoch.number,
            root: epoch.checkpoint.root(),
            sealed_at: epoch.time,
            ratio: usage.ratio(),
            not_archived: reader
                .size()
                .0
                .saturating_sub(usage.archive.as_ref().map_or(0, |archive| archive.nodes)),
            usage,
            standby: standby::status(reader)?,
        })
    }
}

/// A request for the id of a run's head, or `None` if there is no such run. It needs the right to append, because a
/// client that appends to a run has to know its head.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetHead {
    /// The name of the run whose head is wanted.
    pub run: String,
}

impl Call for GetHead {
    const PATH: &str = "/v1/head";
    type Item = Option<NodeId>;

    fn needs(&self) -> Rights {
        Rights::APPEND
    }

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, Self::Item>) -> Result<()> {
        emit.one(reader.head(&self.run)?.map(|head| reader.id_at(head)).transpose()?)
    }
}

/// A request for every epoch, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListEpochs {}

/// A summary of an epoch: its number, size, root and time of sealing, without its signature.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EpochReport {
    /// The epoch's number, counted from 0.
    #[serde(rename = "epoch")]
    pub number: u64,
    /// The number of nodes that the epoch's checkpoint covers.
    pub size: TreeSize,
    /// The Merkle root of the nodes that the checkpoint covers.
    pub root: Hash,
    /// The time at which the epoch was sealed.
    #[serde(rename = "sealed_at")]
    pub time: Time,
}

impl From<Epoch> for EpochReport {
    fn from(Epoch { number, time, checkpoint }: Epoch) -> Self {
        Self { number, size: checkpoint.size(), root: checkpoint.root(), time }
    }
}

impl Call for ListEpochs {
    const PATH: &str = "/v1/epochs";
    const IS_LIST: bool = true;
    type Item = EpochReport;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, EpochReport>) -> Result<()> {
        let report = |number| {
            let (time, size, root) = at.reader.epoch_summary(number)?;
            Ok(EpochReport { number, size, root, time })
        };
        emit.all((0..=at.reader.latest_epoch().number).map(report))
    }
}

/// A request for the size and time of the epoch that sealed node `from`, and of some epochs after it.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetSealTimes {
    pub from: u64,
}

/// The log's size at the end of each of some consecutive epochs, with the epoch's time.
#[derive(Serialize, Deserialize)]
pub(crate) struct SealTimes {
    pub epochs: Vec<(TreeSize, Time)>,
}

impl Call for GetSealTimes {
    const PATH: &str = "/v1/epochs/times";
    type Item = SealTimes;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, SealTimes>) -> Result<()> {
        const PAGE_EPOCHS: usize = 256;
        let epochs = at.reader.with_view(|view| {
            let numbers = view.epochs().first_reaching(self.from.saturating_add(1))?..view.epochs().count();
            let stamps = numbers.take(PAGE_EPOCHS).map(|number| view.epochs().stamp(number));
            stamps.map(|stamp| stamp.map(|stamp| (TreeSize(stamp.size), stamp.sealed.time))).collect()
        })?;
        emit.one(SealTimes { epochs })
    }
}

/// A request for every verifier key that the log claims to have had, oldest first, one per line.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListKeys {}

impl Call for ListKeys {
    const PATH: &str = "/v1/keys";
    type Item = String;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, String>) -> Result<()> {
        emit.one(at.reader.keys()?.iter().map(|key| format!("{key}\n")).collect())
    }
}

/// A request for one node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Show {
    /// The node's id or a unique prefix of the id, `@INDEX`, a key, a run or a tag.
    pub node: String,
}

impl Call for Show {
    const PATH: &str = "/v1/node";
    type Item = Node;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Node>) -> Result<()> {
        let index = at.reader.resolve(&self.node)?;
        emit.one(if at.sees_payloads {
            without_seed(at.reader.node(index)?)
        } else {
            at.reader.without_payloads(at.reader.link(index)?)?
        })
    }
}

/// A request for the tags and annotations on a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetMarks {
    /// The node whose tags and annotations are wanted.
    pub node: String,
}

/// The tags and annotations on a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Marks {
    /// The names of the tags that are on the node now.
    pub tags: Vec<String>,
    /// The texts of the node's annotations. The list is empty if the caller may not see payloads.
    pub notes: Vec<String>,
}

impl Call for GetMarks {
    const PATH: &str = "/v1/marks";
    type Item = Marks;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Marks>) -> Result<()> {
        let index = at.reader.resolve(&self.node)?;
        let notes = if at.sees_payloads { history::annotations(at.reader, index)? } else { Vec::new() };
        emit.one(Marks {
            tags: history::tags_on(at.reader, index)?,
            notes: notes.iter().map(|note| note.preview(usize::MAX)).collect(),
        })
    }
}

/// A request for all tags, or for every node that one tag has been on.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListTags {
    /// The tag whose history is wanted, or `None` to list all tags.
    pub name: Option<String>,
}

impl Call for ListTags {
    const PATH: &str = "/v1/tags";
    const IS_LIST: bool = true;
    type Item = Tag;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Tag>) -> Result<()> {
        let tags = self
            .name
            .as_ref()
            .map_or_else(|| history::tags(at.reader), |name| history::tag_history(at.reader, name))?;
        match &self.name {
            Some(name) if tags.is_empty() => Err(LookupError::NoTag(name.clone()).into()),
            _ => emit.all(tags.into_iter().map(Ok)),
        }
    }
}

/// A request for the nodes of one run, or of the whole log, that pass a filter, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListNodes {
    /// The run whose own nodes are selected, or `None` for the whole log.
    pub run: Option<String>,
    /// Whether to also select the nodes that `run` inherited or merged.
    pub inherited: bool,
    /// Whether to select only the current versions of pages. If so, `run` is not used.
    pub pages: bool,
    /// The tests that a node must pass.
    #[serde(flatten)]
    pub filter: Filter,
    /// The text that a node must have in a payload.
    pub text: Option<String>,
    /// Whether the search for `text` is case-sensitive.
    pub match_case: bool,
    /// The lowest index to select.
    pub from: u64,
    /// The index before which the selection stops.
    pub to: Option<u64>,
    /// The maximum number of nodes to return. The newest matches are kept.
    pub last: Option<u64>,
    /// Whether to withhold the payloads, and so read none.
    pub headers: bool,
}

impl ListNodes {
    pub(crate) fn query(&self) -> Result<Query> {
        Ok(Query {
            run: self.run.clone(),
            run_part: None,
            inherited: self.inherited,
            pages: self.pages,
            filter: self.filter.clone(),
            text: self.text.as_ref().map(|text| Needle::new(text, self.match_case)).transpose()?,
            among: (self.from > 0 || self.to.is_some()).then(|| self.from..self.to.unwrap_or(u64::MAX)),
            last: self.last,
        })
    }
}

impl Call for ListNodes {
    const PATH: &str = "/v1/nodes";
    const IS_LIST: bool = true;
    type Item = Node;

    fn needs(&self) -> Rights {
        if self.text.is_some() || !self.filter.conditions.is_empty() {
            Rights::PAYLOADS
        } else {
            Rights::HEADERS
        }
    }

    fn run(&self, &Local { reader, sees_payloads, .. }: &Local<'_>, emit: Emit<'_, Node>) -> Result<()> {
        let query = self.query()?;
        match sees_payloads && !self.headers {
            true => emit.matches(reader, &query, |node| (node.seed, node.remains) = (None, None)),
            false => {
                emit.all(history::query_links(reader, &query)?.map(|link| reader.without_payloads(link?)))
            }
        }
    }
}

/// A request for the nodes from an index on. If there are none yet, the request waits for some.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Follow {
    /// The index of the first node to return.
    pub from: u64,
    /// The maximum number of seconds to wait. More than 60 counts as 60.
    pub wait: u64,
    /// The maximum number of nodes to return.
    pub limit: Option<u64>,
}

impl Follow {
    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.wait.min(MAX_WAIT_SECONDS))
    }
}

impl Call for Follow {
    const PATH: &str = "/v1/follow";
    const IS_LIST: bool = true;
    type Item = Node;

    fn take_wait(&mut self) -> Option<(u64, Duration)> {
        let time_limit = self.time_limit();
        self.wait = 0;
        Some((self.from.saturating_add(1), time_limit))
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Node>) -> Result<()> {
        let deadline = Instant::now() + self.time_limit();
        while at.reader.size().0 <= self.from && Instant::now() < deadline {
            thread::sleep(POLL);
            at.reader.refresh()?;
        }
        let end = at.reader.size().0.min(self.from.saturating_add(self.limit.unwrap_or(u64::MAX)));
        emit.all(at.nodes((self.from..end).map(Index)))
    }
}
impl Record for StatusReport {}
impl Record for EpochReport {}
impl Record for Marks {}
impl Record for SealTimes {}

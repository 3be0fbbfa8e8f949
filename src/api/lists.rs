//! What a log holds.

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
    log::{Epoch, Lag, Role, Run, Usage},
    merkle::{hash::Hash, size::TreeSize},
    node::{Index, Node, NodeId, Time},
    tokens::Rights,
    verify::VerifierKey,
};

const MAX_WAIT_SECONDS: u64 = 60;
const POLL: Duration = Duration::from_millis(100);

/// What the log holds, and how much of it is sealed. It fails for a primary that has been rolled back.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetStatus {}

/// The answer to [`GetStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusReport {
    /// The log's name.
    pub origin: String,
    /// The key that it says is its own.
    pub key: VerifierKey,
    /// Whether it was created as reproducible.
    pub reproducible: bool,
    /// Whether its payloads are encrypted.
    pub encrypted: bool,
    /// Whether they are, and the secret is not at hand.
    pub locked: bool,
    /// How many runs are under a legal hold.
    pub holds: u64,
    /// Why an erasure is not finished, if one is not.
    pub unfinished_erasure: Option<String>,
    /// What the folder is to its log.
    #[serde(default)]
    pub role: Role,
    /// How far a copy or a replica is behind the last checkpoint in the key folder, if it is.
    pub behind: Option<Lag>,
    /// What it follows, if it is a replica.
    pub replica_of: Option<String>,
    /// How many nodes it has.
    pub nodes: TreeSize,
    /// How many of them no signature covers yet.
    pub unsealed: u64,
    /// The latest epoch's number.
    pub epoch: u64,
    /// Its root.
    pub root: Hash,
    /// Its time.
    pub sealed_at: Time,
    /// What is stored, and where.
    #[serde(flatten)]
    pub usage: Usage,
    /// How much smaller compaction has made the cold and evicted segments.
    pub ratio: Option<f64>,
    /// How many nodes the archive lacks.
    pub not_archived: u64,
}

impl Call for GetStatus {
    const PATH: &str = "/v1/status";
    type Item = StatusReport;

    fn run(&self, &Local { reader, .. }: &Local<'_>, emit: Emit<'_, StatusReport>) -> Result<()> {
        let (epoch, usage, key) = (reader.latest_epoch(), reader.usage()?, reader.key());
        emit.one(StatusReport {
            origin: key.origin().into(),
            key,
            reproducible: reader.is_reproducible(),
            encrypted: reader.is_encrypted(),
            locked: reader.is_locked(),
            holds: erasure::holds(reader)?.len() as u64,
            unfinished_erasure: erasure::unfinished_reason(reader)?,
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
        })
    }
}

/// Every run, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListRuns {}

impl Call for ListRuns {
    const PATH: &str = "/v1/runs";
    const IS_LIST: bool = true;
    type Item = Run;

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Run>) -> Result<()> {
        emit.all(at.reader.runs()?)
    }
}

/// The id of a run's newest node, or nothing if there is no such run. One who appends to it has to know.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetHead {
    /// The run.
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

/// Every epoch, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListEpochs {}

/// An epoch, without its signature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpochReport {
    /// Its place in the sequence.
    #[serde(rename = "epoch")]
    pub number: u64,
    /// How many nodes it covers.
    pub size: TreeSize,
    /// Their root.
    pub root: Hash,
    /// When it was sealed.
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
        emit.all((0..=at.reader.latest_epoch().number).map(|number| at.reader.epoch(number).map(Into::into)))
    }
}

/// Every verifier key that the log says it has had, oldest first, one on each line.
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

/// One node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Show {
    /// An id or a unique start of one, `@INDEX`, a key, a run or a tag.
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

/// The tags and annotations on a node.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetMarks {
    /// The node.
    pub node: String,
}

/// The answer to [`GetMarks`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    /// The tags that are on it now.
    pub tags: Vec<String>,
    /// The remarks on it, for those who may see payloads.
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

/// The tags, or every node that one has been on.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListTags {
    /// The tag whose past is wanted.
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

/// Selects the nodes of one run or of the whole log that pass a filter, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListNodes {
    /// Selects only this run's own nodes.
    pub run: Option<String>,
    /// With a run, also selects all that it inherited or merged.
    pub inherited: bool,
    /// Selects only the current versions of pages, in place of a run.
    pub pages: bool,
    /// The tests that a node must pass.
    #[serde(flatten)]
    pub filter: Filter,
    /// Selects only the nodes with this text in a payload.
    pub text: Option<String>,
    /// Whether the text must match in its capitals too.
    pub match_case: bool,
    /// Selects only the newest so many of them.
    pub last: Option<u64>,
    /// Whether to withhold the payloads, and so read none.
    pub headers: bool,
}

impl ListNodes {
    pub(crate) fn query(&self) -> Result<Query> {
        Ok(Query {
            run: self.run.clone(),
            inherited: self.inherited,
            pages: self.pages,
            filter: self.filter.clone(),
            text: self.text.as_ref().map(|text| Needle::new(text, self.match_case)).transpose()?,
            among: None,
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
            true => emit.all(history::query(reader, &query)?.map(|node| node.map(without_seed))),
            false => {
                emit.all(history::query_links(reader, &query)?.map(|link| reader.without_payloads(link?)))
            }
        }
    }
}

/// The nodes from an index on. If there are none yet, it waits for some.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Follow {
    /// The first index.
    pub from: u64,
    /// How many seconds to wait at most, up to 60.
    pub wait: u64,
    /// How many nodes to give at most.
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

//! Giving steps their parents, ids and indexes. This is the one part of an append that runs in order.
//!
//! Nothing here changes the log: the outcome is a list of records to write.

use std::{mem, ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{
    batch::{Batch, Given, Prepared},
    idempotency::{Sameness, compare, header_difference},
};
use crate::{
    error::{Error, Refusal, Result},
    log::{
        index::entry::Name,
        read::{
            adoption::Adoptions,
            view::{Sources, View},
        },
    },
    node::{
        Content, Index, NodeId, NodeRef, Parent, Precondition, erasure::ErasureSet, hash, header::Names,
        limits::COMMIT_NODES, page, shortened,
    },
    segment::{Depth, NewRecord, Source},
};

/// The maximum number of nodes that one sync commits. They must all fit in one index file.
const SHARED_NODES: usize = 1 << 25;
const KEYS_AHEAD: usize = 128;

/// The confirmation that a step is in the log, and on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The node's position in the log.
    pub index: Index,
    /// The node's id.
    pub id: NodeId,
    /// Whether the node was there already, under the same key or id, so that nothing was added.
    pub duplicate: bool,
    /// Whether the step is only assumed to be a duplicate, since some of the node's payloads could not be compared:
    /// they are erased or masked, or the sender's token may not read them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed: bool,
    /// Whether one of the log's masking rules replaced something in the new node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
    /// Whether a masking rule matched the new node but replaced nothing, because the node is a copy that must keep its
    /// id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmasked_copy: bool,
}

impl Receipt {
    pub(crate) fn of_duplicate(index: Index, id: NodeId) -> Self {
        Self { index, id, duplicate: true, assumed: false, masked: false, unmasked_copy: false }
    }
}

/// Whether the earlier steps of a request are dropped or committed when one of its steps is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnRefusal {
    DropAll,
    KeepEarlier,
}

pub(crate) struct CommitRequest {
    pub batches: Vec<Batch>,
    pub on_refusal: OnRefusal,
    /// Whether the sender may not read payloads. If so, a step with a repeated key is compared by header alone, so that
    /// the answer reveals nothing about payloads. Writing a page is refused too, since that would supersede a text that
    /// the sender cannot see.
    pub is_blind: bool,
    /// The result of comparing each step that repeats an evicted node's key with that node, by the step's position.
    pub(crate) compared: HashMap<usize, Sameness>,
    /// A guard that is held for as long as the request takes memory, such as a share of a server's memory limit.
    #[cfg(feature = "net")]
    pub reservation: Option<Box<dyn Send + Sync>>,
}

impl CommitRequest {
    pub fn new(batches: Vec<Batch>, on_refusal: OnRefusal) -> Self {
        Self {
            batches,
            on_refusal,
            is_blind: false,
            compared: HashMap::default(),
            #[cfg(feature = "net")]
            reservation: None,
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = Prepared<'_>> {
        self.batches.iter().flat_map(Batch::steps)
    }
}

/// The receipts of the steps that were kept, and why the rest were not.
#[derive(Default)]
pub(crate) struct CommitOutcome {
    pub receipts: Vec<Receipt>,
    pub error: Option<Error>,
    /// The indexes of the evicted nodes whose keys steps repeat, by the steps' positions. If there are any, no step was
    /// kept: the archive is never waited for under the lock, so the caller compares the nodes and tries again.
    pub to_compare: HashMap<usize, u64>,
}

impl CommitOutcome {
    /// Returns the receipts, or the error if the outcome has one.
    pub fn into_result(self) -> Result<Vec<Receipt>> {
        self.error.map_or(Ok(self.receipts), Err)
    }

    pub fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

/// Whether one step was accepted, with its receipt, or refused, with the reason.
enum Placement {
    Accepted(Receipt),
    Refused(Refusal),
}

struct Placed<'a> {
    step: Prepared<'a>,
    id: NodeId,
    source: Source,
    parents: Range<usize>,
}

pub(crate) struct Sequencer<'a> {
    view: &'a View,
    placed: Vec<Placed<'a>>,
    /// The indexes of the parents of all the nodes accepted for this commit, concatenated.
    parents: Vec<u64>,
    keys: HashMap<&'a [u8], u64>,
    heads: HashMap<&'a [u8], u64>,
    /// A map from id to index for the first `ids_filled` nodes accepted for this commit. It is filled only when an id
    /// is looked up.
    ids: HashMap<NodeId, u64>,
    ids_filled: usize,
    /// The parents of the step that is being placed, in ascending order of id.
    causes: Vec<(NodeId, u64)>,
    cause_ids: Vec<NodeId>,
    to_compare: HashMap<usize, u64>,
    adoptions: Adoptions,
    sources: Arc<Sources>,
    /// The index that the first new node of the current request gets.
    request_start: u64,
}

impl<'a> Sequencer<'a> {
    pub fn new(view: &'a View, steps: usize) -> Result<Self> {
        Ok(Self {
            view,
            placed: Vec::with_capacity(steps),
            parents: Vec::with_capacity(steps),
            keys: HashMap::with_capacity_and_hasher(steps, Default::default()),
            heads: HashMap::default(),
            ids: HashMap::default(),
            ids_filled: 0,
            causes: Vec::new(),
            cause_ids: Vec::new(),
            to_compare: HashMap::default(),
            adoptions: Adoptions::default(),
            sources: view.sources()?,
            request_start: 0,
        })
    }

    /// Gives a request's steps their parents, ids and indexes, after those of the earlier requests, and returns the
    /// request's outcome. An error that a rebuilt index would cure is returned as `Err`. Any other error in a step goes
    /// in the outcome.
    pub fn place(&mut self, request: &'a CommitRequest) -> Result<CommitOutcome> {
        let before = self.placed.len();
        self.request_start = self.view.size() + before as u64;
        let mut receipts = Vec::with_capacity(request.batches.iter().map(Batch::len).sum());
        // `whole` is where the latest adoption began, since an adoption goes in whole or not at all.
        let mut error = None;
        let mut whole = (before, 0);
        let mut coming = request.steps().map(|step| names_of(&step.content()).key);
        for (position, step) in request.steps().enumerate() {
            if position.is_multiple_of(KEYS_AHEAD) {
                self.view.expect_keys(coming.by_ref().take(KEYS_AHEAD).flatten());
            }
            if !self.adoptions.is_open() {
                whole = (self.placed.len(), position);
            }
            error = Some(match self.place_step(request, position, step) {
                Ok(Placement::Accepted(receipt)) => {
                    receipts.push(receipt);
                    continue;
                }
                Ok(Placement::Refused(refusal)) => Error::Refused { position, refusal },
                Err(error @ Error::BadIndex { .. }) => return Err(error),
                Err(error) => error,
            });
            break;
        }
        if self.adoptions.is_open() {
            error.get_or_insert(Error::Refused { position: whole.1, refusal: Refusal::BrokenAdoption });
            self.keep_only(whole.0)?;
            receipts.truncate(whole.1);
        }
        let to_compare = mem::take(&mut self.to_compare);
        if !to_compare.is_empty() || error.is_some() && request.on_refusal == OnRefusal::DropAll {
            self.keep_only(before)?;
            receipts.clear();
        }
        Ok(CommitOutcome { receipts, error, to_compare })
    }

    pub fn records(&self) -> impl Iterator<Item = NewRecord<'_>> {
        self.placed.iter().map(|placed| NewRecord {
            id: &placed.id,
            source: placed.source,
            parents: &self.parents[placed.parents.clone()],
            content: placed.step.content(),
            cover: placed.step.cover(),
        })
    }

    /// Returns the payloads that were already erased in the copied nodes accepted for this commit.
    pub fn arrived_erased(&self) -> ErasureSet {
        let mut erased = ErasureSet::default();
        for (index, placed) in (self.view.size()..).zip(&self.placed) {
            erased.push(index, placed.step.content().erased());
        }
        erased
    }

    fn place_step(
        &mut self,
        request: &CommitRequest,
        position: usize,
        step: Prepared<'a>,
    ) -> Result<Placement> {
        let content = step.content();
        let names = names_of(&content);
        if let Some(unknown) = self.find_causes(step, names.run)? {
            return Ok(Placement::Refused(Refusal::UnknownParent(shortened(&String::from_utf8_lossy(
                unknown,
            )))));
        }
        self.cause_ids.clear();
        self.cause_ids.extend(self.causes.iter().map(|&(id, _)| id));
        let id = hash::id(step.digest(), &self.cause_ids);
        if let Some(claimed) = step.claimed_id().filter(|&claimed| claimed != id) {
            return Ok(Placement::Refused(Refusal::WrongId(claimed)));
        }

        let is_adopted = self.adoptions.is_open();
        if is_adopted && !step.given().seed {
            return Ok(Placement::Refused(Refusal::BrokenAdoption));
        }
        // A fresh random seed makes a new id.
        let may_recur = step.given().seed || self.view.folder.config.reproducible && names.key.is_none();
        if let Some(index) = if may_recur { self.find_id(&id)? } else { None } {
            let receipt = Receipt::of_duplicate(Index(index), id);
            return Ok(if is_adopted {
                Placement::Refused(Refusal::BrokenAdoption)
            } else {
                Placement::Accepted(receipt)
            });
        }
        if let Some(index) =
            names.key.filter(|_| !is_adopted).map(|key| self.find_key(key)).transpose()?.flatten()
        {
            return Ok(match self.likeness(index, request, position, step)? {
                Sameness::Differs(differs) => Placement::Refused(Refusal::KeyTaken {
                    key: String::from_utf8_lossy(names.key.unwrap_or_default()).into(),
                    differs: differs.into(),
                }),
                alike => Placement::Accepted(Receipt {
                    assumed: alike == Sameness::Assumed,
                    ..Receipt::of_duplicate(Index(index), self.id(index)?)
                }),
            });
        }

        if request.is_blind && names.run.starts_with(page::RUN_PREFIX.as_bytes()) {
            return Ok(Placement::Refused(Refusal::PageNeedsPayloads));
        }
        if let Some(refusal) = self.failed_precondition(step, names)? {
            return Ok(Placement::Refused(refusal));
        }
        if let Some(name) = if is_adopted { None } else { self.shadowed(names)? } {
            return Ok(Placement::Refused(Refusal::AdoptedName(String::from_utf8_lossy(name).into())));
        }
        if position >= COMMIT_NODES
            || self.placed.len() >= SHARED_NODES && step.given().precondition != Precondition::Own
        {
            return Ok(Placement::Refused(Refusal::CommitTooLarge));
        }
        let index = self.view.size() + self.placed.len() as u64;
        let first_parent = self.parents.len();
        let source = self.remember(names, content.header, index)?;
        self.parents.extend(self.causes.iter().map(|&(_, index)| index));
        self.placed.push(Placed { step, id, source, parents: first_parent..self.parents.len() });
        let Given { matches_mask, seed: is_copy, .. } = step.given();
        Ok(Placement::Accepted(Receipt {
            index: Index(index),
            id,
            duplicate: false,
            assumed: false,
            masked: matches_mask && !is_copy,
            unmasked_copy: matches_mask && is_copy,
        }))
    }

    #[inline]
    fn failed_precondition(
        &self,
        step: Prepared<'_>,
        Names { run, key }: Names<'_>,
    ) -> Result<Option<Refusal>> {
        let name = || String::from_utf8_lossy(run).into_owned();
        // A snapshot's name is a key under the log's own run.
        let is_own = |name: &[u8]| name.starts_with(self.view.folder.own_run.as_bytes());
        Ok(match step.given().precondition {
            Precondition::Own => None,
            _ if is_own(run) || key.is_some_and(is_own) => Some(Refusal::ActsOnThisLog),
            Precondition::Plain | Precondition::InferredParents => None,
            Precondition::StartsRun => self.head_of(run)?.map(|_| Refusal::RunExists(name())),
            Precondition::ExtendsHead => {
                let head = self.head_of(run)?;
                self.causes
                    .iter()
                    .all(|&(_, parent)| Some(parent) != head)
                    .then(|| Refusal::HeadMoved(name()))
            }
        })
    }

    /// Finds the adopted node with this `SOURCE:KEY`, or the first node of this `SOURCE:RUN`. `sort` says which of the
    /// two `name` is.
    #[inline]
    fn find_adopted<'n>(
        &self,
        name: &'n [u8],
        sort: fn(Source, &'n [u8]) -> Name<'n>,
    ) -> Result<Option<u64>> {
        self.sources.split(name).map_or(Ok(None), |(source, name)| self.view.find_name(sort(source, name)))
    }

    /// Returns the step's run name or key, if it is new and would hide an adopted run or key of the same name.
    #[inline]
    fn shadowed<'n>(&self, Names { run, key }: Names<'n>) -> Result<Option<&'n [u8]>> {
        if self.find_adopted(run, Name::run)?.is_some() && self.head_of(run)?.is_none() {
            return Ok(Some(run));
        }
        key.map_or(Ok(None), |key| Ok(self.find_adopted(key, Name::key)?.map(|_| key)))
    }

    #[inline]
    fn head_of(&self, run: &[u8]) -> Result<Option<u64>> {
        self.heads.get(run).map_or_else(|| self.view.run_head(run), |&head| Ok(Some(head)))
    }

    #[inline]
    fn remember(&mut self, names: Names<'a>, header: &[u8], index: u64) -> Result<Source> {
        let source = self.adoptions.source_of_next(self.view, index, names.run, header)?;
        if source == Source::LOCAL {
            self.heads.insert(names.run, index);
            self.keys.extend(names.key.map(|key| (key, index)));
        }
        Ok(source)
    }

    /// Drops all but the first `count` nodes accepted for this commit, and rebuilds the maps of their keys and run
    /// heads.
    fn keep_only(&mut self, count: usize) -> Result<()> {
        self.placed.truncate(count);
        self.parents.truncate(self.placed.last().map_or(0, |last| last.parents.end));
        (self.keys, self.heads, self.ids, self.ids_filled, self.adoptions) = Default::default();
        for position in 0..count {
            let content = self.placed[position].step.content();
            self.remember(names_of(&content), content.header, self.view.size() + position as u64)?;
        }
        Ok(())
    }

    /// Resolves a step's parents into `causes`, using the run's head if the step gives none. Returns the name of the
    /// first parent that cannot be found, if any.
    fn find_causes(&mut self, step: Prepared<'a>, run: &[u8]) -> Result<Option<&'a [u8]>> {
        self.causes.clear();
        if !step.given().parents
            && let Some(head) = self.head_of(run)?
        {
            self.causes.push((self.id(head)?, head));
        }
        for name in step.parent_names() {
            // An id comes first: anyone can choose a key that looks like one.
            let by_id = hex::FromHex::from_hex(name).map_or(Ok(None), |id| self.find_id(&NodeId(id)))?;
            let local = by_id.map_or_else(|| self.find_key(name), |index| Ok(Some(index)))?;
            let Some(index) =
                local.map_or_else(|| self.find_adopted(name, Name::key), |index| Ok(Some(index)))?
            else {
                return Ok(Some(name));
            };
            self.causes.push((self.id(index)?, index));
        }
        self.causes.sort_unstable();
        self.causes.dedup_by_key(|&mut (id, _)| id);
        Ok(None)
    }

    #[inline]
    fn find_key(&self, key: &[u8]) -> Result<Option<u64>> {
        self.keys
            .get(key)
            .map_or_else(|| self.view.find_name(Name::key(Source::LOCAL, key)), |&index| Ok(Some(index)))
    }

    fn find_id(&mut self, id: &NodeId) -> Result<Option<u64>> {
        let indexes = self.view.size() + self.ids_filled as u64..;
        self.ids.extend(self.placed[self.ids_filled..].iter().map(|placed| placed.id).zip(indexes));
        self.ids_filled = self.placed.len();
        self.ids.get(id).map_or_else(|| self.view.find_id(id), |&index| Ok(Some(index)))
    }

    #[inline]
    fn in_commit(&self, index: u64) -> Option<&Placed<'a>> {
        self.placed.get(index.checked_sub(self.view.size())? as usize)
    }

    #[inline]
    fn id(&self, index: u64) -> Result<NodeId> {
        self.in_commit(index).map_or_else(|| self.view.id(index), |placed| Ok(placed.id))
    }

    /// Compares a step with node `index`, which has the same key, to decide whether the step is a retry.
    fn likeness(
        &mut self,
        index: u64,
        request: &CommitRequest,
        position: usize,
        step: Prepared<'_>,
    ) -> Result<Sameness> {
        let view = self.view;
        let by_header = |first: &[u8]| {
            Ok::<_, Error>(
                header_difference(&view.folder, first, step)?.map_or(Sameness::Assumed, Sameness::Differs),
            )
        };
        let causes = self.causes.iter().map(|&(_, index)| index);
        let folder = &*view.folder;
        let (in_content, same_parents) = if let Some(placed) = self.in_commit(index) {
            let parents = self.parents[placed.parents.clone()].iter().copied();
            let first = placed.step.content();
            // Payloads from the same request are compared even for a blind sender, who already knows them.
            let differs = if request.is_blind && index < self.request_start {
                by_header(first.header)
            } else {
                compare(folder, &first, 0, step)
            };
            (differs?, causes.eq(parents))
        } else if request.is_blind {
            let frame = self.view.frame(index, Depth::Heads)?;
            let head = frame.head(index)?;
            (by_header(head.header)?, causes.eq(head.parents()))
        } else if self.view.segments().is_evicted(self.view.position_near(index)?.segment)? {
            let compared = request.compared.get(&position);
            self.to_compare.extend(compared.is_none().then_some((position, index)));
            (
                compared.copied().unwrap_or(Sameness::Same),
                causes.eq(self.view.frame(index, Depth::Heads)?.head(index)?.parents()),
            )
        } else {
            let frame = self.view.frame(index, Depth::Whole)?;
            let record = frame.record(index)?;
            (
                compare(folder, &record.content, self.view.erasures_of(index)?.fields_of(index), step)?,
                causes.eq(record.head.parents()),
            )
        };
        let is_binding = step.given().parents && step.given().precondition != Precondition::InferredParents;
        let is_alike = !matches!(in_content, Sameness::Differs(_));
        Ok(if is_alike && is_binding && !same_parents {
            Sameness::Differs("set of parents")
        } else {
            in_content
        })
    }
}

#[inline]
fn names_of<'a>(content: &Content<'a>) -> Names<'a> {
    Names::of(content.header).expect("a batch holds headers that it encoded")
}

impl From<Receipt> for Parent<'_> {
    fn from(receipt: Receipt) -> Self {
        receipt.id.into()
    }
}

impl From<Receipt> for NodeRef {
    fn from(receipt: Receipt) -> Self {
        receipt.id.into()
    }
}

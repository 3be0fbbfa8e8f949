//! Snapshots: taking them, finding them, and proving what they hold.

mod compute;
mod store;

use serde::{Deserialize, Serialize};

pub(super) use self::compute::Nodes;
use self::compute::{State, snapshot_in, with_store};
use super::{Error, Reader, Result, Writer, folder::Folder, index::entry::Name, view::View};
use crate::{
    disk::Access,
    merkle::sparse::End,
    node::{Field, Index, NodeId, Step, Terms, header::is_own_run, limits, page},
    segment::{Depth, Source},
    verify::{Checkpoint, Snapshot, Sort, StateProof, Subject, snapshot, state::Claim},
};

/// Held from looking at the log to appending, so that snapshots stand in the order of their sizes.
const LOCK_SNAPSHOT: &str = "lock-snapshot";
const MOST_NAME_BYTES: usize = 256;

/// A snapshot, and how well it speaks of one run, tag or page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The snapshot.
    pub snapshot: Snapshot,
    /// How many of the subject's nodes came after it.
    pub left_out: u64,
}

impl Folder {
    fn snapshot_run(&self) -> String {
        format!("{}{}", self.own_run, snapshot::RUN_SUFFIX)
    }

    fn snapshot_key(&self, name: &str) -> String {
        format!("{}/{name}", self.snapshot_run())
    }
}

impl View {
    fn snapshots(&self) -> Result<Vec<u64>> {
        self.members_of(Source::LOCAL, &self.folder.snapshot_run())
    }

    fn snapshot(&self, index: u64) -> Result<Snapshot> {
        snapshot_in(&self.frame(index, Depth::Heads)?.head(index)?, self.id(index)?)
    }
}

impl Writer {
    /// Appends the root of the state of every run, tag and page. It costs what has changed since the last snapshot.
    /// If nothing has, and it is to have no new name, that one is returned.
    pub fn snapshot(&self, name: Option<&str>) -> Result<Snapshot> {
        let folder = &self.folder;
        let _lock = folder.files.open(&folder.path(LOCK_SNAPSHOT), Access::Create)?.lock()?;
        self.with_reader(|reader| {
            let (size, last) = (reader.size(), reader.last_snapshot(reader.size().0)?);
            let is_wanted = |last: &Snapshot| name.is_none_or(|name| last.name.as_deref() == Some(name));
            if let Some(last) = last.filter(|last| last.size.0 + 1 == size.0 && is_wanted(last)) {
                return Ok(last);
            }
            name.map_or(Ok(()), |name| reader.check_snapshot_name(name))?;
            let state = reader.with_view(|view| {
                let known = view.snapshots()?;
                with_store(view, |store| {
                    let mut state = State::nearest(store, view, &known)?;
                    state.advance(Nodes::of(view), size.0)?;
                    state.store.keep_root(known.len(), &state.tree).map(|()| state.tree.hash)
                })
            })?;
            let mut step =
                Step::new(snapshot::KIND).run(folder.snapshot_run()).name(format!("{size} {state}"));
            step.header.key = name.map(|name| folder.snapshot_key(name).into());
            let index = self.append(step.no_parents().on(Terms::Own))?.index;
            reader.refresh()?;
            reader.with_view(|view| view.snapshot(index.0))
        })
    }
}

impl Reader {
    /// Every snapshot, oldest first.
    pub fn snapshots(&self) -> Result<impl Iterator<Item = Result<Snapshot>>> {
        Ok(self
            .with_view(View::snapshots)?
            .into_iter()
            .map(|index| self.with_view(|view| view.snapshot(index))))
    }

    /// The newest snapshot among the first `size` nodes.
    pub fn last_snapshot(&self, size: u64) -> Result<Option<Snapshot>> {
        self.with_view(|view| {
            let run =
                view.run_before(Name::run(Source::LOCAL, self.folder.snapshot_run().as_bytes()), size)?;
            run.map(|run| view.snapshot(run.head)).transpose()
        })
    }

    /// The snapshot with this name, or `@INDEX`, or id or start of one.
    pub fn find_snapshot(&self, name: &str) -> Result<Snapshot> {
        let unknown = || {
            Error::BadRequest(format!(
                "there is no snapshot {name:?}; `stepseal snapshots` lists them, each with its @INDEX"
            ))
        };
        // A mistyped @8 must not find whichever id starts with 8.
        let by_node =
            || if name.len() < 4 && !name.starts_with('@') { Err(unknown()) } else { self.resolve(name) };
        let index = match self.find_key(&self.folder.snapshot_key(name))?.map_or_else(by_node, Ok) {
            Err(Error::NoNode(_)) => return Err(unknown()),
            found => found?,
        };
        self.last_snapshot(index.0 + 1)?.filter(|found| found.index == index).ok_or_else(unknown)
    }

    fn check_snapshot_name(&self, name: &str) -> Result<()> {
        self.folder.masks()?.check_name("snapshot", name)?;
        let fault = if name.is_empty()
            || name.starts_with('@')
            || name.parse::<NodeId>().is_ok()
            || name.len() > MOST_NAME_BYTES
        {
            format!("a snapshot's name has 1 to {MOST_NAME_BYTES} bytes, and is no @INDEX or id")
        } else if self.find_key(&self.folder.snapshot_key(name))?.is_some() {
            format!("there is a snapshot {name:?} already; give this one another name")
        } else {
            return Ok(());
        };
        Err(Error::BadRequest(fault))
    }

    /// The run, tag or page that a person means by a name, whether or not there is one.
    pub fn subject(&self, sort: Sort, name: &str) -> Result<Subject> {
        let (source, name) = match sort {
            Sort::Page => (None, page::run_of(name)?.split_off(page::RUN_PREFIX.len())),
            Sort::Tag => (None, name.into()),
            Sort::Run => self.with_view(|view| {
                let is_local = view.find_name(Name::run(Source::LOCAL, name.as_bytes()))?.is_some();
                let adopted = view.split_source(name)?.filter(|_| !is_local);
                Ok(adopted
                    .map_or((None, name.into()), |(source, name)| (Some(Index(source.0 - 1)), name.into())))
            })?,
        };
        let is_no_run =
            sort == Sort::Run && (is_own_run(name.as_bytes()) || name.starts_with(page::RUN_PREFIX));
        if is_no_run || name.is_empty() || name.len() > limits::HEADER_TEXT_BYTES {
            return Err(Error::BadRequest(
                "nothing of that sort has that name; for a page, use `stepseal prove --page PATH`".into(),
            ));
        }
        Ok(Subject { sort, name, source })
    }

    /// The nodes that have made a subject what it is, oldest first.
    pub(crate) fn nodes_of(&self, subject: &Subject) -> Result<Vec<Index>> {
        let run = match subject.sort {
            Sort::Run => subject.name.clone(),
            Sort::Tag => self.folder.tag_run(&subject.name),
            Sort::Page => page::run_of(&subject.name)?,
        };
        let members = self.with_view(|view| view.members_of(Source(subject.source_number()), &run))?;
        Ok(members.into_iter().map(Index).collect())
    }

    /// How much of a subject a snapshot leaves out.
    pub fn coverage(&self, subject: &Subject, snapshot: Snapshot) -> Result<Coverage> {
        let left_out =
            self.nodes_of(subject)?.iter().rev().take_while(|index| index.0 >= snapshot.size.0).count();
        Ok(Coverage { snapshot, left_out: left_out as u64 })
    }

    /// Proves what a subject was at a snapshot, or that there was none. With anything to `reveal`, the proof also
    /// shows the tagged node or the page's version.
    pub fn prove_state(
        &self,
        subject: &Subject,
        snapshot: &Snapshot,
        reveal: &[Field],
        at: &Checkpoint,
    ) -> Result<StateProof> {
        if subject.sort == Sort::Run && !reveal.is_empty() {
            return Err(Error::BadRequest("a run's payloads go in `stepseal bundle`".into()));
        }
        let (claim, end) = self.claim(subject, snapshot, at)?;
        let id = if let End::Value(value) = end { value.try_into().ok().map(NodeId) } else { None };
        let index = id.filter(|_| !reveal.is_empty()).map(|id| self.find_id(&id)).transpose()?.flatten();
        let node = index.map(|index| self.prove(index, reveal, at)).transpose()?;
        let proof = StateProof::new(claim, self.prove(snapshot.index, &[], at)?, node);
        proof.verify(self.signer_of(at)?)?;
        Ok(proof)
    }

    pub(crate) fn claim(
        &self,
        subject: &Subject,
        snapshot: &Snapshot,
        at: &Checkpoint,
    ) -> Result<(Claim, End)> {
        self.check_own(at)?;
        self.with_view(|view| {
            let mut known = view.snapshots()?;
            known.truncate(known.partition_point(|&index| index <= snapshot.index.0));
            let (end, siblings) = with_store(view, |store| {
                let mut state = State::nearest(store, view, &known)?;
                state.reach(Nodes::of(view), known.len().saturating_sub(1), snapshot)?;
                state.store.path(state.tree, &subject.key(&self.folder.config.id.0))
            })?;
            Ok((Claim::new(subject, end.clone(), &siblings, view.epochs().voucher(at)?), end))
        })
    }
}

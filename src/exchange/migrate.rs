//! Migration: copying a log that cannot or must not be written to into a new log with a new key.

use std::{collections::BTreeMap, ops::Range, path::Path};

use foldhash::HashSet;
use serde::Serialize;

use crate::{
    archive::objects::lag_behind_archive,
    erasure,
    error::{Error, ExchangeError, Result},
    history::{self, TAG},
    ingest::bulk::commit_bytes,
    log::{
        Age, FolderReader, FolderWriter, Lag, Location, Progress, Settings,
        config::MigrationSource,
        policy::{HOLD, RELEASE, RETENTION, retention_in},
    },
    node::{Field, Header, Index, Node, NodeId, Precondition, Step, Value, header::adopted_by},
    verify::VerifierKey,
};

/// The options for [`migrate`]: the new log's origin, how to treat damage, and a progress callback.
#[derive(Clone, Copy)]
pub struct MigrateOptions<'a> {
    /// The new log's name in its checkpoints and key. By default a random one. It must not be the old log's.
    pub origin: Option<&'a str>,
    /// Whether to leave out damaged nodes and all their descendants. Otherwise damage is an error.
    pub skip_damaged: bool,
    /// A callback that receives how many of the old log's nodes have been read, and the total.
    pub progress: Progress<'a>,
}

impl Default for MigrateOptions<'_> {
    fn default() -> Self {
        Self { origin: None, skip_damaged: false, progress: &|_, _| {} }
    }
}

/// The result of migrating a log: the new log's key, and what was copied or left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Migrated {
    /// The new log's verifier key.
    pub key: VerifierKey,
    /// The number of the old log's nodes that the new log has.
    pub nodes: u64,
    /// The number of nodes that were left out, since they are damaged or descend from a damaged node.
    pub left_out: u64,
    /// A message for each piece of damage that was skipped.
    pub damage: Vec<String>,
    /// The number of runs under a legal hold in the new log.
    pub holds: u64,
    /// The number of tags in the new log.
    pub tags: u64,
    /// The number of masking rules in the new log.
    pub masks: u64,
    /// Whether the old log's masking rules were known, and so were copied. It is false for a replica, which does not
    /// have its source's rules.
    pub has_settings: bool,
    /// The number of nodes that were appended to the old log during the migration. The new log lacks them.
    pub appended_meanwhile: u64,
    /// How far the old folder is behind the key folder or its archive. The new log lacks any holds and erasures among
    /// the missing nodes.
    pub lag: Option<Lag>,
}

/// Copies every node of `log` into a new log in the folder `to`, which has its own id and key. The old log is only
/// read.
///
/// Node ids, pages, tags, holds, masks, the retention period and the fixed settings are kept, and an encrypted log gets
/// a new secret. Snapshots, witnesses, tokens and the archive stay behind. The new log cannot be opened until it is
/// complete. If a migration is interrupted, running it again resumes it.
///
/// It fails if `to` holds anything else or is inside the old log, if the new origin is the old one, if the old log's
/// secret is missing, if the old log has erased payloads since the migration began, or if a node is damaged and
/// `skip_damaged` is not set.
pub fn migrate(log: &Location, to: &Path, options: &MigrateOptions<'_>) -> Result<Migrated> {
    let old = log.reader()?;
    let new = log.beside(to);
    let config = old.folder.current_config()?;
    old.folder.check_unlocked()?;
    if log.contains(to) {
        return Err(ExchangeError::MigrationInsideLog.into());
    }
    if options.origin == Some(config.key.origin()) {
        return Err(ExchangeError::SameOrigin.into());
    }
    if let Some(damage) = old.damage().filter(|_| !options.skip_damaged) {
        return Err(damage);
    }
    let settings = Settings {
        origin: options.origin.map(Into::into),
        reproducible: config.reproducible,
        encrypt: config.encryption.is_some(),
        segment_size: config.segment_size,
        compact_after: config.compact_after,
        agent_key: None,
    };
    let source = source_of(&old)?;
    let writer = new.migration_writer(&settings, source)?;
    let mut copier = Copier::new(&old, &writer)?;
    let mut damage = Vec::new();
    for node in old.nodes_from(Index(0)) {
        match node {
            Ok(node) => {
                (options.progress)(node.index.0, old.size().0);
                copier.take(node)?;
            }
            Err(Error::Damaged(found)) if options.skip_damaged => {
                damage.push(found.to_string());
                copier.note_damage()?;
            }
            Err(error) => return Err(error),
        }
    }
    copier.commit()?;
    let nodes = copier.copied;
    let tags = copier.place_tags()?;
    let holds = copier.place_holds()?;
    erasure::set_retention(&writer, copier.retention, None)?;
    drop(copier);

    let folder = writer.folder.clone();
    let masks = config.masks.len() as u64;
    writer.close()?;
    writer.compact_due(|| false)?;
    let left_out = old.size().0.saturating_sub(nodes);
    let copied_through = old.size();
    old.refresh()?;
    source.check_same_erasures(source_of(&old)?, to)?;
    folder.change_config(|new| {
        new.masks = config.masks;
        new.seal_every = config.seal_every;
        new.migrating_from = None;
    })?;
    Ok(Migrated {
        key: folder.config.key.clone(),
        nodes,
        left_out,
        damage,
        holds,
        tags,
        masks,
        appended_meanwhile: old.size().0.saturating_sub(copied_through.0),
        // Neither is a reason to fail: migrating is the way on from a log that is behind.
        lag: Lag::worst(old.lag_as_copy().ok().flatten(), lag_behind_archive(&old).ok().flatten()),
        has_settings: config.replica.is_none(),
    })
}

fn source_of(old: &FolderReader) -> Result<MigrationSource> {
    let erasures = match old.erasures() {
        Err(error) if error.is_damage() => 0,
        erasures => erasures?.records.len() as u64,
    };
    Ok(MigrationSource { log: old.id(), erasures })
}

/// Copies nodes in order, and tracks the old log's holds and tags as their records go by.
///
/// A copied record has no effect in the new log, so holds and tags are placed again at the end. Nothing here needs the
/// old log's index, which damage may have cut short.
struct Copier<'a> {
    old: &'a FolderReader,
    writer: &'a FolderWriter,
    /// A reader of the new log, in which parents are looked up. Once damage has been found, it is refreshed after each
    /// commit.
    new: FolderReader,
    /// The nodes that are queued for the next commit. `bytes` holds their approximate size.
    waiting: Vec<Node>,
    bytes: u64,
    /// The place in `waiting` of the last adoption record, and the old indexes of the nodes that it counts.
    adoption: Option<(usize, Range<u64>)>,
    /// The ids of the nodes in `waiting`, or `None` until damage is found. Only after damage can a parent be missing.
    waiting_ids: Option<HashSet<NodeId>>,
    copied: u64,
    /// The record of each hold that is in force, by its run.
    holds: BTreeMap<String, Node>,
    /// The records of each tag, oldest first.
    tags: BTreeMap<String, Vec<Node>>,
    retention: Option<Age>,
}

impl<'a> Copier<'a> {
    fn new(old: &'a FolderReader, writer: &'a FolderWriter) -> Result<Self> {
        Ok(Self {
            old,
            writer,
            new: writer.reader()?,
            waiting: Vec::new(),
            bytes: 0,
            adoption: None,
            waiting_ids: None,
            copied: 0,
            holds: BTreeMap::new(),
            tags: BTreeMap::new(),
            retention: None,
        })
    }

    fn note_damage(&mut self) -> Result<()> {
        if self.waiting_ids.is_none() {
            self.waiting_ids = Some(self.waiting.iter().map(|node| node.id).collect());
            self.new.refresh()?;
        }
        Ok(())
    }

    fn take(&mut self, node: Node) -> Result<()> {
        if self.adoption.as_ref().is_some_and(|(_, counted)| !counted.contains(&node.index.0)) {
            self.end_adoption();
        }
        // An adoption goes in whole.
        if self.adoption.is_none() && self.bytes >= commit_bytes(&self.writer.folder) {
            self.commit()?;
        }
        // Without its record, an adopted node would take a local name.
        let is_stray = node.source.is_some() && self.adoption.is_none();
        if is_stray || !self.has_parents_of(&node)? {
            return Ok(());
        }
        if node.source.is_none() && node.header.is_record() {
            self.follow_record(&node);
        }
        let payloads = node.payloads.0.iter().filter_map(|payload| payload.value());
        self.bytes += 128 + payloads.map(|value| value.as_msgpack().len() as u64).sum::<u64>();
        if let Some(ids) = &mut self.waiting_ids {
            ids.insert(node.id);
        }
        self.waiting.push(node);
        self.copied += 1;
        Ok(())
    }

    fn has_parents_of(&self, node: &Node) -> Result<bool> {
        let Some(waiting) = &self.waiting_ids else { return Ok(true) };
        for parent in &node.parents {
            if !waiting.contains(parent) && self.new.find_id(parent)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn follow_record(&mut self, record: &Node) {
        let adopted = adopted_by(&record.header.encoded());
        if adopted > 0 {
            let first = record.index.0 + 1;
            self.adoption = Some((self.waiting.len(), first..first + adopted));
        }
        if !record.header.run.starts_with(&self.old.folder.own_run) {
            return;
        }
        let name = record.header.name.as_deref().unwrap_or_default().to_owned();
        match &*record.header.kind {
            HOLD => _ = self.holds.insert(name, record.clone()),
            RELEASE => _ = self.holds.remove(&name),
            RETENTION => self.retention = retention_in(&record.header),
            TAG => self.tags.entry(name).or_default().push(record.clone()),
            _ => {}
        }
    }

    /// Ends the current adoption. If some of its nodes were left out, its record is replaced by one that counts the
    /// rest.
    fn end_adoption(&mut self) {
        let Some((place, counted)) = self.adoption.take() else { return };
        let kept = (self.waiting.len() - place - 1) as u64;
        if kept < counted.end - counted.start {
            let record = &self.waiting[place];
            let name = Some(kept.to_string().into());
            let header = Header { name, within: Some(record.id.to_string().into()), ..record.header.clone() };
            self.waiting[place] = Node::bare(record.index, header, Vec::new());
            self.copied -= 1;
        }
    }

    fn commit(&mut self) -> Result<()> {
        self.end_adoption();
        self.writer.commit(self.waiting.iter().filter_map(Step::copy_of))?;
        self.writer.compact_due(|| false)?;
        self.waiting.clear();
        self.bytes = 0;
        if let Some(ids) = &mut self.waiting_ids {
            ids.clear();
            self.new.refresh()?;
        }
        Ok(())
    }

    /// Repeats each tag's history in the new log, except what an interrupted migration already placed. Returns the
    /// number of tags.
    fn place_tags(&self) -> Result<u64> {
        self.new.refresh()?;
        let mut steps = Vec::new();
        for (name, records) in &self.tags {
            for (moves, record) in
                records.iter().enumerate().skip(history::tag_history(&self.new, name)?.len())
            {
                let step =
                    Step::new(TAG).run(self.writer.folder.tag_run(name)).name(name).parents(&record.parents);
                let meta = Value::map([("moves", Value::encode(&moves)?)])?;
                steps.push(step.meta(meta).at(record.header.time).on(Precondition::Own));
            }
        }
        self.writer.commit(steps)?;
        Ok(self.tags.len() as u64)
    }

    /// Places each hold again with its reason, author and time, and returns the number of holds.
    fn place_holds(&self) -> Result<u64> {
        let placed: HashSet<_> = erasure::holds(&self.new)?.into_iter().map(|hold| hold.run).collect();
        let mut steps = Vec::new();
        let mut count = 0;
        for (run, record) in &self.holds {
            // What the old log had adopted now has that log's id before its source's name.
            let as_adopted = format!("{:.8}.{run}", self.old.id().to_string());
            let run = match (self.new.head(run)?, self.new.head(&as_adopted)?) {
                (Some(_), _) => run.clone(),
                (None, Some(_)) => as_adopted,
                (None, None) => continue,
            };
            count += 1;
            if !placed.contains(&run) {
                let step = Step::new(HOLD).run(self.writer.folder.hold_run()).name(run).no_parents();
                let mut step = step.with(Field::Meta, record.meta().cloned()).at(record.header.time);
                step.header.agent = record.header.agent.clone();
                steps.push(step.on(Precondition::Own));
            }
        }
        self.writer.commit(steps).map(|_| count)
    }
}

//! Adoption: copying the nodes that another log has and this log lacks, keeping their ids.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{
    last_look::{LastLook, check_grew},
    peer::Peer,
};
use crate::{
    api::{Answers, Export, replication::GetBirth},
    error::{ExchangeError, LookupError, Result},
    history::FORK,
    ingest::bulk::commit_bytes,
    log::{FolderReader, FolderWriter, Progress},
    merkle::{size::TreeSize, tiles::TileReader},
    node::{
        Index, Node, NodeId, Precondition, Step, Value,
        header::{ADOPTION, SOURCE_INFIX},
    },
    segment::LogId,
    verify::{Checkpoint, VerifiedCheckpoint, VerifierKey, snapshot},
};

/// The options for [`adopt`]: which keys to trust, what to copy, and what to call the other log.
#[derive(Clone, Copy)]
pub struct AdoptOptions<'a> {
    /// The trusted keys, one of which must have signed the other log's checkpoint.
    pub keys: &'a [VerifierKey],
    /// The only run to adopt, along with the nodes that it inherited or merged. `None` adopts the whole log.
    pub run: Option<&'a str>,
    /// The source name to give the other log. The default is the name from an earlier adoption, or else its origin.
    pub name: Option<&'a str>,
    /// A callback that receives the index of the node being read, and the other log's size.
    pub progress: Progress<'a>,
}

/// The result of adopting another log's nodes: its source name, and the nodes and runs that were added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Adopted {
    /// The other log's source name, which stands before the colon in adopted runs and keys.
    pub source: String,
    /// The number of nodes that were new to this log.
    pub added: u64,
    /// The number of added nodes that match a masking rule, but were stored unmasked so as to keep their ids.
    pub unmasked_copies: u64,
    /// The runs of the added nodes, by their names in this log.
    pub runs: Vec<String>,
    #[serde(skip)]
    pub(super) log: LogId,
}

/// The `meta` payload of an adoption record, which says where the nodes came from and how they were verified.
#[derive(Serialize, Deserialize)]
struct Provenance {
    from: String,
    key: VerifierKey,
    /// The other log's checkpoint under which the nodes were proven.
    checkpoint: String,
    /// The index in the other log from which a later adoption can resume, or `None` if only one run was adopted.
    through: Option<u64>,
}

/// Appends the sealed nodes of another log that this log lacks. The nodes keep their ids, and are named `SOURCE:NAME`,
/// so they move none of this log's runs, keys or tags. If an adoption is interrupted, running it again resumes it.
///
/// It fails if the peer is unreachable, is not signed by a trusted key, gives nodes that are not in its tree, or has
/// forked or rolled back since the last adoption, or if the source name cannot be used. If the other log is encrypted
/// and this one is not, it also fails unless [`Peer::allow_unencrypted`] was called.
pub fn adopt(writer: &FolderWriter, peer: &Peer, options: &AdoptOptions<'_>) -> Result<Adopted> {
    let fixed = peer.one(&GetBirth {})?;
    let reader = writer.reader()?;
    if fixed.encryption.is_some() && !reader.is_encrypted() && !peer.may_be_stored_unencrypted {
        return Err(ExchangeError::WouldDecrypt(peer.place().into()).into());
    }
    let log = fixed.id.to_string();
    let note = format!("{log}.adopted");
    let last_look = LastLook::<()>::read(&reader, &note)?.map(|(_, seen)| seen);
    let looked_at = last_look.as_ref().map_or(TreeSize(0), Checkpoint::size);
    let checkpoint = peer.checkpoint_since(options.keys, looked_at)?;
    let name = source_name(writer, &reader, &log, &checkpoint, options.name)?;
    let mut from = resume_from(writer, &reader, &name, peer, (&checkpoint, looked_at))?;
    // The records do not tell of a look that found nothing new, or only nodes that the source had adopted itself.
    if let Some(seen) = &last_look {
        check_grew(peer, &checkpoint, seen)?;
        from = from.max(seen.size().0);
    }
    let done = Adopted { source: name, added: 0, unmasked_copies: 0, runs: Vec::new(), log: fixed.id };
    if from == checkpoint.size().0 && options.run.is_none() {
        return Ok(done);
    }
    let tree = peer.tree(&checkpoint)?;
    let export = Export {
        run: options.run.map(Into::into),
        from: if options.run.is_some() { 0 } else { from },
        to: Some(checkpoint.size().0),
        bare: true,
        ..Export::default()
    };
    let mut intake = Intake {
        writer,
        reader,
        peer,
        tree: &tree,
        checkpoint: &checkpoint,
        log,
        is_whole: options.run.is_none(),
        waiting: Vec::new(),
        ids: HashSet::default(),
        bytes: 0,
        runs: HashSet::default(),
        known_heads: HashMap::default(),
        done,
    };
    peer.proven_nodes(&export, &tree, |node| {
        (options.progress)(node.index.0, checkpoint.size().0);
        intake.take(node).map(|()| true)
    })?;
    intake.commit()?;
    intake.point_to_known_heads()?;
    intake.commit()?;
    if intake.is_whole {
        LastLook::write(&intake.reader, &note, intake.reader.size(), &checkpoint, ())?;
    }
    Ok(intake.done)
}

fn source_run(writer: &FolderWriter, name: &str) -> String {
    format!("{}{SOURCE_INFIX}{name}", writer.folder.own_run)
}

/// Returns the source name for the other log. Each log has only one name, and each name means only one log.
fn source_name(
    writer: &FolderWriter,
    reader: &FolderReader,
    log: &str,
    checkpoint: &Checkpoint,
    given: Option<&str>,
) -> Result<String> {
    let prefix = source_run(writer, "");
    let mut known = Vec::new();
    for first in reader.own_run_starts()? {
        let header = reader.link(first)?.header;
        known.extend(
            header
                .run
                .strip_prefix(&prefix)
                .map(|name| (name.to_owned(), header.agent.as_deref() == Some(log))),
        );
    }
    // Nodes that a source had itself adopted are named `SOURCE>INNER`.
    let before =
        known.iter().find(|(_, is_this_log)| *is_this_log).and_then(|(name, _)| name.split('>').next());
    let name = given.or(before).map_or_else(|| checkpoint.origin().replace([':', '>'], "-"), Into::into);
    let fault = match before {
        Some(before) if before != name => ExchangeError::AdoptedAs(before.into()),
        _ if name.is_empty() || name.contains([':', '>']) => ExchangeError::InvalidSourceName,
        None if known.iter().any(|(own, _)| *own == name) => ExchangeError::SourceNameTaken(name),
        _ => return Ok(name),
    };
    Err(fault.into())
}

/// Checks that the peer extends the checkpoint of the last adoption, and returns the index to resume from.
fn resume_from(
    writer: &FolderWriter,
    reader: &FolderReader,
    name: &str,
    peer: &Peer,
    (checkpoint, looked_at): (&VerifiedCheckpoint, TreeSize),
) -> Result<u64> {
    let Some(last) = reader.head(&source_run(writer, name))? else { return Ok(0) };
    let last: Provenance = reader.node(last)?.meta().unwrap_or(&Value::null()).decode()?;
    let seen: Checkpoint = last.checkpoint.parse()?;
    // A later look's checkpoint extends this one, and is checked in its place.
    if seen.size() > looked_at {
        check_grew(peer, checkpoint, &seen)?;
    }
    Ok(last.through.unwrap_or(0))
}

struct Intake<'a> {
    writer: &'a FolderWriter,
    reader: FolderReader,
    peer: &'a Peer,
    tree: &'a TileReader<'a, Peer>,
    checkpoint: &'a VerifiedCheckpoint,
    /// The id of the log whose nodes are being adopted.
    log: String,
    is_whole: bool,
    /// The nodes that are queued for the next commit. `ids` holds their ids, and `bytes` their approximate size.
    waiting: Vec<Node>,
    ids: HashSet<NodeId>,
    bytes: u64,
    runs: HashSet<String>,
    /// The heads of the other log's own runs, for each run whose newest node this log already had.
    known_heads: HashMap<String, (Index, NodeId)>,
    done: Adopted,
}

impl Intake<'_> {
    fn has(&self, id: &NodeId) -> Result<bool> {
        Ok(self.ids.contains(id) || self.reader.find_id(id)?.is_some())
    }

    fn take(&mut self, node: Node) -> Result<()> {
        // Adopting makes a log grow, and so write more of these records. Two logs that took each other's would never be done.
        if [ADOPTION, snapshot::KIND].contains(&&*node.header.kind)
            || node.header.run.starts_with(&self.writer.folder.own_run)
        {
            return Ok(());
        }
        let is_known = self.has(&node.id)?;
        if node.source.is_none() && node.header.is_in_a_run() {
            match is_known {
                true => self.known_heads.insert(node.header.run.to_string(), (node.index, node.id)),
                false => self.known_heads.remove(&*node.header.run),
            };
        }
        if is_known {
            return Ok(());
        }
        for parent in &node.parents {
            if !self.has(parent)? {
                let export = Export { node: Some((*parent).into()), bare: true, ..Export::default() };
                let peer = self.peer;
                let tree = self.tree;
                peer.proven_nodes(&export, tree, |record| self.add(record).map(|()| false))?;
            }
        }
        self.add(node)
    }

    /// Adds a fork node for each run whose head this log already had, so that `SOURCE:RUN` leads to that head. This is
    /// needed because a node is stored only once, under the name that it first arrived with.
    fn point_to_known_heads(&mut self) -> Result<()> {
        let mut heads: Vec<_> = self.known_heads.drain().collect();
        heads.sort_by_key(|&(_, (index, _))| index);
        for (run, (index, id)) in heads {
            let here = self.reader.find_id(&id)?.ok_or_else(|| LookupError::NoNode(id.to_string()))?;
            let head = self.reader.head(&format!("{}:{run}", self.done.source))?;
            let is_stale = head.map_or(self.reader.link(here)?.source.is_some(), |head| head != here);
            let fork = Node::bare(index, Step::new(FORK).run(run).within(self.log.clone()).header, vec![id]);
            if is_stale && !self.has(&fork.id)? {
                self.add(fork)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, node: Node) -> Result<()> {
        let is_full = self.bytes >= commit_bytes(&self.writer.folder);
        if self.waiting.last().is_some_and(|last| is_full || last.source != node.source) {
            self.commit()?;
        }
        self.bytes += node.approximate_bytes();
        self.ids.insert(node.id);
        self.waiting.push(node);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(last) = self.waiting.last() else { return Ok(()) };
        let name = [Some(&*self.done.source), last.source.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(">");
        let provenance = Provenance {
            from: self.peer.place().into(),
            key: self.checkpoint.key().clone(),
            checkpoint: self.checkpoint.to_string(),
            through: self.is_whole.then_some(last.index.0 + 1),
        };
        let record = Step::new(ADOPTION)
            .run(source_run(self.writer, &name))
            .name(self.waiting.len().to_string())
            .agent(&self.log)
            .no_parents()
            .meta(Value::encode(&provenance)?)
            .on(Precondition::Own);
        let receipts =
            self.writer.commit([record].into_iter().chain(self.waiting.iter().filter_map(Step::copy_of)))?;
        self.done.unmasked_copies += receipts.iter().filter(|receipt| receipt.unmasked_copy).count() as u64;

        self.done.added += self.waiting.len() as u64;
        let runs = self
            .waiting
            .drain(..)
            .filter(|node| node.header.is_in_a_run())
            .map(|node| format!("{name}:{}", node.header.run));
        self.done.runs.extend(runs.filter(|run| self.runs.insert(run.clone())));
        (self.ids, self.bytes) = Default::default();
        self.reader.refresh()
    }
}

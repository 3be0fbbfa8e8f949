//! Turning a former primary, or any other copy, into a replica. The nodes that it never signed are set aside in a file.

use std::path::Path;

use foldhash::HashMap;

use super::{
    last_look::check_grew,
    peer::Peer,
    pull::{Pulled, pull},
};
use crate::{
    api::{Answers, replication::GetBirth},
    archive::place::evicted_to,
    error::{Error, ExchangeError, Result, RoleError, StandbyError},
    history::fingerprint,
    log::{
        FolderReader, Location, Progress, ReplicaState, Role, Select,
        epoch::extent::DurableMark,
        layout::MARK,
        lock::WriteLock,
        standby::{
            session::{self, Session},
            settings::drop_tokens,
        },
    },
    node::{Index, Node, NodeId},
    segment::{Position, Tier},
    verify::VerifierKey,
};

/// The start of the name of a run that holds another run's steps which were set aside.
const SIDE_RUNS: &str = "set-aside/";

/// The result of turning a copy into a replica.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejoined {
    /// The result of the replica's first pull.
    pub pulled: Pulled,
    /// The number of nodes that only this folder had, and that are now in the file.
    pub set_aside: u64,
}

/// Turns a primary that was replaced, or another copy, into a replica of `peer`, and pulls. The folder loses its tokens.
///
/// The nodes that the folder never signed and the peer lacks are written to `file`, unencrypted and in the form that
/// `append` reads. The log's own records and adopted nodes are left out.
///
/// It fails if the folder is still the primary, if `file` holds something else, if the peer does not extend what the folder
/// has signed, or if [`pull`] fails.
pub fn rejoin(
    log: &Location,
    peer: &Peer,
    more_keys: &[VerifierKey],
    file: &Path,
    progress: Progress<'_>,
) -> Result<Rejoined> {
    check_replaced(log)?;
    let reader = log.reader()?;
    let keys = [&reader.keys()?[..], more_keys].concat();
    if peer.one(&GetBirth {})? != reader.folder.config.fixed_settings() {
        return Err(ExchangeError::OtherLog(peer.place().into()).into());
    }
    let ours = reader.latest_epoch().checkpoint;
    let theirs = peer.checkpoint_since(&keys, ours.size())?;
    check_grew(peer, &theirs, &ours)?;
    let unsigned = become_replica(log, ReplicaState { source: peer.place().into(), keys }, Some(file))?;
    let pulled = pull(log, peer, more_keys, progress)?;
    Ok(Rejoined { pulled, set_aside: unsigned.keep_those_missing(log)? })
}

/// Fails if the folder is the primary, even after its standby store has been asked whether it still is.
fn check_replaced(log: &Location) -> Result<()> {
    let folder = log.folder()?;
    if let Some(url) = folder.config.standby.as_ref().filter(|_| folder.check_primary().is_ok()) {
        let _lock = session::lock(&folder)?;
        match Session::new(&folder, url)?.check() {
            Ok(_) | Err(Error::Role(RoleError::Copy { .. })) => {}
            Err(error) => return Err(error),
        }
    }
    match folder.role()? {
        Role::Primary => Err(StandbyError::NotReplaced(log.dir().into()).into()),
        Role::Copy | Role::Replica => Ok(()),
    }
}

/// The nodes that a folder had beyond its last epoch, and the file that holds those worth appending again.
#[derive(Default)]
pub(crate) struct Unsigned<'a> {
    nodes: Vec<Node>,
    file: Option<&'a Path>,
}

/// Returns whether an unsigned node may be appended again. The log's own records never are, since they speak of positions
/// and states that the log no longer has, and adopted nodes come back by adopting.
fn is_users(reader: &FolderReader, node: &Node) -> bool {
    node.source.is_none() && !node.header.run.starts_with(&reader.folder.own_run)
}

/// Returns the nodes after a folder's last epoch. It fails if some are worth keeping and there is no `file` for them.
pub(crate) fn unsigned_nodes(reader: &FolderReader, file: Option<&Path>) -> Result<Vec<Node>> {
    reader.damage().map_or(Ok(()), Err)?;
    let sealed = reader.latest_epoch().checkpoint.size().0;
    let nodes: Vec<_> = reader.nodes_at((sealed..reader.size().0).map(Index)).collect::<Result<_>>()?;
    match nodes.iter().filter(|node| is_users(reader, node)).count() as u64 {
        count @ 1.. if file.is_none() => {
            Err(StandbyError::UnsignedNodes { dir: reader.folder.dir.clone(), nodes: count }.into())
        }
        _ => Ok(nodes),
    }
}

/// Cuts a folder back to its last epoch and marks it as a replica, after writing its unsigned nodes to `file`. It does nothing
/// to a replica.
pub(crate) fn become_replica<'a>(
    log: &Location,
    state: ReplicaState,
    file: Option<&'a Path>,
) -> Result<Unsigned<'a>> {
    if log.folder()?.config.replica.is_some() {
        return Ok(Unsigned::default());
    }
    let closed = log.lock_segments(Select::Closed)?;
    let needs_archive = evicted_to(&closed)? > 0;
    let folder = closed.folder.clone();
    let _writing = WriteLock::open(&folder.files, &folder.dir)?.take()?;
    let reader = FolderReader::open(folder.clone())?;
    let nodes = unsigned_nodes(&reader, file)?;
    let lines = lines_of(nodes.iter().filter(|node| is_users(&reader, node)));
    let file = file.filter(|_| !lines.is_empty());
    if let Some(file) = file {
        if folder.files.read_if_present(file)?.is_some_and(|old| !old.is_empty() && old != lines.as_bytes()) {
            return Err(StandbyError::FileExists(file.into()).into());
        }
        folder.files.replace(file, lines.as_bytes())?;
    }

    let (last, active) =
        reader.with_view(|view| Ok((view.epochs().last.clone(), view.extent.end.segment)))?;
    let end = last.end.max(Position::start_of(active));
    drop_tokens(&folder, |_| true)?;
    // A replica's readers see nothing beyond its mark, so the cut is safe to interrupt.
    let mark = DurableMark { boot_id: [0; 16], end, epochs: last.number + 1 };
    folder.files.replace(&folder.path(MARK), &mark.encode(&folder))?;
    folder.change_locked_config(|config| {
        config.replica = Some(state);
        config.copy = None;
        config.archive = config.archive.take().filter(|_| needs_archive);
        if let Some(archive) = &mut config.archive {
            archive.inherited = true;
        }
        config.other_archives.clear();
    })?;
    folder.cut(&folder.segment_path(Tier::Hot, end.segment), end.offset)?;
    Ok(Unsigned { nodes, file })
}

impl Unsigned<'_> {
    /// Rewrites the file with only the nodes that the log still lacks, and returns how many those are.
    ///
    /// A step that its client has sent again is in the log under another id. Nodes that depend on it, or on one that is left
    /// out, get their new parents and so new ids. So do the steps of a run that has gone on without them. They move to a run of their own, since the
    /// next step would otherwise follow them and not the run's newer steps.
    pub fn keep_those_missing(self, log: &Location) -> Result<u64> {
        let Some(file) = self.file else { return Ok(0) };
        let reader = log.reader()?;
        let mut replaced = HashMap::<NodeId, Option<NodeId>>::default();
        let mut missing = Vec::new();
        let mut has_gone_on = HashMap::<String, bool>::default();
        for mut node in self.nodes {
            let old_id = node.id;
            if reader.find_id(&old_id)?.is_some() {
                continue;
            }
            let new_id = if !is_users(&reader, &node) {
                None
            } else if let Some(retry) = retry_of(&reader, &node)? {
                Some(retry)
            } else {
                let new_parent = |parent: &NodeId| replaced.get(parent).copied().unwrap_or(Some(*parent));
                node.parents = node.parents.iter().filter_map(new_parent).collect();
                node.parents.sort();
                node.parents.dedup();
                let head = reader.head(&node.header.run)?.map(|head| reader.id_at(head)).transpose()?;
                let follows_head = head.is_none_or(|head| node.parents.contains(&head));
                if *has_gone_on.entry(node.header.run.to_string()).or_insert(!follows_head) {
                    node.header.run = format!("{SIDE_RUNS}{}", node.header.run).into();
                }
                node.id = node.computed_id().unwrap_or(old_id);
                Some(missing.push_mut(node).id)
            };
            replaced.insert(old_id, new_id);
        }
        match &*missing {
            [] => reader.folder.files.remove(file)?,
            nodes => reader.folder.files.replace(file, lines_of(nodes.iter()).as_bytes())?,
        }
        Ok(missing.len() as u64)
    }
}

/// Returns the id of the log's node that has the key of `node` and is the same step.
fn retry_of(reader: &FolderReader, node: &Node) -> Result<Option<NodeId>> {
    let Some(index) = node.header.key.as_ref().map(|key| reader.find_key(key)).transpose()?.flatten() else {
        return Ok(None);
    };
    let stored = reader.node(index)?;
    Ok((fingerprint(&stored)? == fingerprint(node)?).then_some(stored.id))
}

fn lines_of<'a>(nodes: impl Iterator<Item = &'a Node>) -> String {
    nodes.map(|node| node.to_export_json() + "\n").collect()
}

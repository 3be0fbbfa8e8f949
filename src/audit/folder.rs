//! Checking a whole log from its stored bytes. An audit trusts nothing derived, and writes nothing to the log.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    index::IndexAudit,
    policy::{self, PolicyEvents},
};
use crate::{
    error::{ConsistencyError, Error, KeyError, Result},
    log::{
        Epoch, Lag, Location, Progress, Role,
        epoch::record::EpochRecord,
        folder::Folder,
        read::{
            recheck::check_subtrees,
            view::{IndexAccess, View},
        },
        validate::{
            groups::{in_groups, load},
            segment::check_frames,
        },
    },
    merkle::size::TreeSize,
    node::{erasure::Erasures, hash::presence},
    parallel::{pieces, try_each},
    segment::{Affected, Damage, Depth, Frame, Listed, Position, Record, Rest, Segment, Span},
    snapshot,
    verify::{Checkpoint, VerifierKey, error::VerifyError},
};

/// The trusted keys and old checkpoint that an audit checks a log against, and its progress callback.
#[derive(Clone, Copy, Default)]
pub struct AuditOptions<'a> {
    /// The trusted keys, one of which must have signed the last epoch. That epoch vouches for the earlier ones. If this
    /// is empty, the key that the log names is trusted, and someone who replaced the whole log goes unnoticed.
    pub keys: &'a [VerifierKey],
    /// A checkpoint kept from earlier, which the log must extend. Without one, a log that its key holder
    /// cut short, or rewrote and signed again, goes unnoticed.
    pub since: Option<&'a Checkpoint>,
    /// A callback that receives the number of nodes checked so far, and the total.
    pub progress: Option<Progress<'a>>,
}

/// The report of an audit that passed: what was checked, the last epoch and its key, and anything that needs attention.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// The number of nodes that were checked.
    pub size: TreeSize,
    /// The last epoch, which `key` signed. It extends all earlier epochs, and vouches for them.
    pub epoch: Epoch,
    /// The key that signed the last epoch, on which the verdict rests.
    pub key: VerifierKey,
    /// The keys that signed earlier epochs, before a rotation.
    pub earlier_keys: Vec<VerifierKey>,
    /// The index files that are damaged or out of date. Lookups do not use them.
    pub unusable_indexes: Vec<PathBuf>,
    /// Whether the files end in a write that a crash interrupted, which the next writer deals with.
    pub has_torn_tail: bool,
    /// The node range of each stretch of evicted segments whose payloads were not read. The ids of these nodes are the signed ones,
    /// but were not recomputed from the nodes' contents.
    pub unread: Vec<Range<u64>>,
    /// The number of nodes that were also checked in the archive.
    pub archived: u64,
    /// The number of snapshots that were recomputed and found correct.
    pub snapshots: u64,
    /// The number of erased payloads among the nodes that were read. Each is covered by an erasure record.
    pub erased: u64,
    /// The number of payloads that an erasure record covers but that are still stored, since the erasure is unfinished.
    pub unerased: u64,
    /// The names of the objects in the archive that an erasure should have removed.
    pub outdated: Vec<String>,
    /// Whether the payloads are encrypted and the secret was unavailable, so that only their checksums were checked.
    pub is_locked: bool,
    /// The folder's role: primary, copy or replica.
    pub role: Role,
    /// How far a copy or a replica is behind the newest signed checkpoint that the audit came across.
    pub lag: Option<Lag>,
    /// Whether some payloads were erased by records that lie beyond the end of this copy or replica.
    pub has_later_erasures: bool,
    /// Whether `log.json` differs from its spare copy, as it does after it was edited or damaged.
    pub has_edited_settings: bool,
    /// The events that an auditor should know of, such as early erasures, released holds and epochs whose times are out
    /// of order.
    pub events: PolicyEvents,
}

impl Audit {
    /// Returns the number of nodes that no signature covers yet. They were checked only against their own hashes.
    pub fn unsealed(&self) -> u64 {
        self.size.0 - self.epoch.checkpoint.size().0
    }
}

/// Audits the folder, and compares it with the last checkpoint in the key folder.
pub(crate) fn audit_against_key_folder(folder: &Arc<Folder>, options: &AuditOptions<'_>) -> Result<Audit> {
    let (audit, view) = audit_files(folder, options)?;
    Ok(Audit { lag: Lag::worst(view.lag_behind_key_folder(audit.role)?, audit.lag), ..audit })
}

/// Audits the folder's own files, without comparing them with the key folder's last checkpoint.
pub(crate) fn audit_folder(folder: &Arc<Folder>, options: &AuditOptions<'_>) -> Result<Audit> {
    Ok(audit_files(folder, options)?.0)
}

fn audit_files(folder: &Arc<Folder>, options: &AuditOptions<'_>) -> Result<(Audit, View)> {
    let role = folder.standing(&folder.config)?.role();
    let mut view = View::open(folder, IndexAccess::Inspect)?;
    // Every later step must see the same files.
    view.segments().listed()?;
    view.epochs().lost.clone().map_or(Ok(()), Err)?;
    check_trusted(&view.epochs().last, options.keys)?;
    let epochs = view.epochs();
    epochs.check_signed(0)?;
    epochs.check_evicted()?;
    // The first record after the evicted ones is covered by the signature of the next.
    each_epoch(epochs.first_local() + 1..epochs.count(), |number| epochs.check_signed(number))?;
    let keys = view.epochs().keys()?;
    let since = options.since.map(|since| since.verify([&keys, options.keys].concat())).transpose()?;

    // A bad checksum keeps an index file from ever being believed, so that is no fault of the log's.
    if let Err(error) = try_each(view.files.iter(), |file| file.check_pages()) {
        view.discard(error)?;
    }
    // Damage that stops the indexing is reported after any in the nodes before it.
    let indexed = view.catch_up();
    let roots = check_tree(&view).and_then(|()| check_roots(&view));
    if let Err(error @ Error::BadIndex { .. }) = roots {
        return Err(error);
    }

    let index = IndexAudit::new(&view);
    let done = AtomicU64::new(0);
    // Any error that keeps the adoptions or erasures from being read is reported below, in node order.
    let adopted = view.adopted_ranges();
    let tally = Tally { known: view.erasures().unwrap_or_default(), ..Tally::default() };
    let end = if indexed.is_ok() { view.extent.end } else { view.memtable.end };
    let spans = view.segments().scan(Position::start_of(0), end).map(|span| Ok(span?));
    try_each(in_groups(spans), |group| {
        let group = group?;
        let count = group.iter().map(|span| span.nodes().count() as u64).sum();
        if group[0].is_evicted() {
            check_stubs(&view, group, &index)
        } else {
            check_nodes(&view, group, &index, &tally)
        }
        .and_then(|frames| adopted.iter().try_for_each(|ranges| ranges.check(&view, &frames)))?;
        options.progress.inspect(|report| report(done.fetch_add(count, Relaxed) + count, view.size()));
        Ok(())
    })
    .map_err(|error| view.to_full_extent(view.bounded(error)))?;
    indexed?;
    adopted?;
    view.extent.damage.clone().map_or(Ok(()), Err)?;
    roots?;
    let ColdFiles { evicted: unread, outdated, lag } =
        check_files(&view, role, &view.erasers(options.keys)?).map_err(|error| view.bounded(error))?;

    if let Some(since) = since {
        view.check_extends(since.tree())?;
        let sealed = view.epochs().last.tree().0;
        // A checkpoint is released only after its epoch is stored, so that epoch was removed.
        if since.size() > sealed {
            return Err(ConsistencyError::CutShort { signed: since.size(), size: sealed }.into());
        }
    }
    index.finish()?;
    view.outrun.clone().map_or(Ok(()), Err)?;
    let audit = Audit {
        size: TreeSize(view.size()),
        epoch: view.epochs().last.epoch(),
        key: view.epochs().last.key.clone(),
        earlier_keys: keys[..keys.len() - 1].to_vec(),
        unusable_indexes: view.distrusted.clone(),
        has_torn_tail: view.extent.rest == Some(Rest::Torn) || view.epochs().is_torn,
        unread,
        archived: 0,
        snapshots: snapshot::audit_all(&view)?,
        erased: tally.erased.into_inner(),
        unerased: tally.unerased.into_inner(),
        outdated,
        is_locked: folder.secrecy.is_locked(),
        role,
        has_edited_settings: folder.differs_from_spare()?,
        has_later_erasures: lag.is_some(),
        lag,
        events: policy::events(&view, role)?,
    };
    Ok((audit, view))
}

/// Checks that the last epoch's key is one of `keys`. An empty `keys` accepts any key.
pub(crate) fn check_trusted(last: &EpochRecord, keys: &[VerifierKey]) -> Result<()> {
    match keys.iter().find(|key| key.origin() == last.key.origin()).or(keys.first()) {
        Some(_) if keys.contains(&last.key) => Ok(()),
        Some(key) if key.origin() == last.key.origin() => {
            Err(KeyError::Untrusted(last.key.clone().into()).into())
        }
        Some(key) => {
            Err(VerifyError::OtherLog { origin: last.key.origin().into(), expected: key.origin().into() }
                .into())
        }
        None => Ok(()),
    }
}

/// Runs `check` for these epochs on all cores, and returns the first failure in order.
fn each_epoch(numbers: Range<u64>, check: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    try_each(pieces(numbers, 16), |mut numbers| numbers.try_for_each(&check))
}

/// Checks that the index's node ids, its stored subtree hashes and the roots in its files' footers agree.
fn check_tree(view: &View) -> Result<()> {
    check_subtrees(view, 0..view.size())?;
    view.files.iter().try_for_each(|file| match view.root(file.footer.end.size)? == file.footer.root_after {
        true => Ok(()),
        false => Err(file.wrong("its ids do not lead to its root")),
    })
}

/// Checks each epoch's signed root against the log's Merkle tree, which also shows that each epoch extends the one
/// before.
fn check_roots(view: &View) -> Result<()> {
    view.epochs().kept()?.iter().try_for_each(|first| view.check_extends(first.tree()))?;
    each_epoch(view.epochs().first_local()..view.epochs().count(), |number| {
        let epoch = view.epochs().get(number)?;
        let start = if number == 0 { 0 } else { view.epochs().stamp(number - 1)?.size };
        let grew = if number == 0 { epoch.end.size == 0 } else { epoch.end.size > start };
        match view.check_extends(epoch.tree()) {
            Ok(()) if grew => Ok(()),
            Ok(()) => Err(view.epochs().damage(number, None, format!("epoch {number} adds no nodes")).into()),
            Err(Error::Consistency(ConsistencyError::Rewritten(_))) => {
                let near = view.position_near(start)?;
                let cause = format!("they are not those that epoch {number} signed");
                let file = view.segments().path(near.segment);
                Err(Damage::new(&file, near.offset, Affected::Among(start..epoch.end.size), cause).into())
            }
            Err(error) => Err(error),
        }
    })
}

/// Running counts of the payloads that are erased, and of those that an erasure record covers but that are still
/// stored.
#[derive(Default)]
struct Tally {
    known: Arc<Erasures>,
    erased: AtomicU64,
    unerased: AtomicU64,
}

impl Tally {
    #[inline]
    fn add(&self, record: &Record<'_>) -> Result<()> {
        if self.known.records.is_empty() && record.content.remnants.is_empty() {
            return Ok(());
        }
        let covered = presence(&record.erasers(&self.known)?);
        if covered != 0 {
            self.erased.fetch_add(record.content.erased().count_ones().into(), Relaxed);
            self.unerased.fetch_add((record.content.kept() & covered).count_ones().into(), Relaxed);
        }
        Ok(())
    }
}

fn check_nodes(view: &View, group: Vec<Span>, index: &IndexAudit<'_>, tally: &Tally) -> Result<Vec<Frame>> {
    let covers = group.iter().filter_map(|span| span.covers().transpose()).collect::<Result<Vec<_>, _>>()?;
    check_frames(view, &covers)?;
    let frames = load(group, Depth::Whole)?;
    let records = check_frames(view, &frames)?;
    records.iter().try_for_each(|record| tally.add(record))?;
    index.observe(&frames, records.iter().map(|record| &record.head));
    Ok(frames)
}

/// Checks the stubs of evicted segments, which keep the nodes' ids and headers on the local disk.
fn check_stubs(view: &View, group: Vec<Span>, index: &IndexAudit<'_>) -> Result<Vec<Frame>> {
    let frames = load(group, Depth::Ids)?;
    for frame in &frames {
        for (index, id) in frame.nodes().zip(frame.ids()) {
            if view.id(index)?.0 != *id {
                return Err(frame
                    .damage(Affected::Among(index..index + 1), "its id is not the one in the tree")
                    .into());
            }
        }
    }
    let heads = frames.iter().flat_map(|frame| frame.heads()).collect::<Result<Vec<_>, _>>()?;
    index.observe(&frames, heads.iter());
    Ok(frames)
}

/// What an audit learns from cold files and stubs, besides their nodes.
#[derive(Default)]
struct ColdFiles {
    /// The nodes of each stretch of evicted segments.
    evicted: Vec<Range<u64>>,
    /// The archive objects of evicted segments that an erasure has yet to replace.
    outdated: Vec<String>,
    /// How far a copy is behind the erasure records that the files carry.
    lag: Option<Lag>,
}

/// Checks each segment file's metadata: a hot file's header, and a cold file's checkpoint, frontier and erasure
/// records. Returns the evicted ranges, the outdated archive objects and any lag.
fn check_files(view: &View, role: Role, erasers: &[VerifierKey]) -> Result<ColdFiles> {
    let mut found = ColdFiles::default();
    let end = view.extent.end;
    // A writer may have started a new segment since the extent was taken, but never an overlapping one.
    let is_in_extent = |listed: &&Listed| listed.first() <= end.segment || listed.first() < end.size;
    let mut reached = 0;
    for listed in view.segments().listed()?.iter().filter(is_in_extent) {
        let first = listed.first();
        let segment = view.segments().open(first);
        // A merge may have joined this segment to the one before since they were listed.
        if matches!(&segment, Ok(Segment::Cold(cold)) if cold.nodes().start < first && cold.nodes().end <= reached)
        {
            continue;
        }
        let is_merged_since = matches!(&segment, Ok(Segment::Cold(cold)) if cold.nodes().start < first);
        if first < reached && !is_merged_since {
            let cause = "it overlaps the segment before it";
            return Err(
                Damage::new(&view.segments().path(first), 0, Affected::Among(first..reached), cause).into()
            );
        }
        let segment = segment?;
        reached = match &segment {
            Segment::Cold(cold) => cold.nodes().end,
            Segment::Hot(_) if first == end.segment => end.size,
            Segment::Hot(_) => view.epochs().segment_of(first)?.map_or(first, |nodes| nodes.end),
        };
        match segment {
            Segment::Hot(hot) => hot.check_header()?,
            // This segment may have been closed since the extent was taken.
            Segment::Cold(cold) if cold.nodes().end > view.epochs().last.end.size => {}
            Segment::Cold(cold) => {
                view.check_fit(&cold)?;
                cold.check_erasers(erasers)?;
                found.lag = Lag::worst(found.lag.take(), view.lag_behind_erasures(role, &cold)?);
                if cold.is_evicted() {
                    match found.evicted.last_mut() {
                        Some(before) if before.end >= cold.nodes().start => before.end = cold.nodes().end,
                        _ => found.evicted.push(cold.nodes()),
                    }
                    let is_stale = !view.erasures_due(&cold)?.is_empty();
                    found.outdated.extend(is_stale.then(|| cold.object().to_string()));
                }
            }
        }
    }
    Ok(found)
}

/// Audits a log: checks every payload, id, parent, tree hash, index entry and epoch against the stored bytes. It never
/// contacts the archive; [`run_deep`](super::run_deep) does.
///
/// It fails if the log cannot be read, is damaged, or does not match the keys or the checkpoint in `options`. A primary
/// must also extend the last checkpoint in the key folder, if this user has one.
pub fn run(log: &Location, options: &AuditOptions<'_>) -> Result<Audit> {
    let folder = log.folder()?;
    let _ = folder.record_place();
    audit_against_key_folder(&folder, options)
}

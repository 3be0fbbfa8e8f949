//! Auditing an archive where it is, with only the key and no log.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{findings::add_history, folder::check_trusted, verify::refuse_filters};
use crate::{
    archive::{epochs::EpochChain, objects::Archive, url::normalise},
    disk::Files,
    error::{ConsistencyError, Result},
    log::{
        Location, Progress,
        epoch::record::EpochRecord,
        validate::{
            rehash::{KnownIds, ScratchIds},
            segment::{check_cold_fits, is_sealed_by},
        },
    },
    merkle::{Tree, hash::Hash, size::TreeSize},
    node::counted,
    report::{Basis, Caveat, Findings},
    segment::{Listing, Object, cold::Checked},
    verify::{Anchor, Checkpoint, OutsideTime, VerifierKey, VerifyError, VerifyOptions, carried::Carried},
};

/// The result of auditing an archive that has passed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AuditedArchive {
    /// The keys, checkpoint and cosignatures that the result rests on.
    #[serde(flatten)]
    pub basis: Basis,
    /// The number of nodes that the archive holds, all of which were hashed again.
    pub nodes: TreeSize,
    /// The number of the archive's last epoch.
    pub epoch: u64,
    /// The keys that signed earlier epochs, before a rotation.
    pub earlier_keys: Vec<VerifierKey>,
    /// The number of erased payloads. Each is covered by an erasure record that one of the log's keys signed.
    pub erased: u64,
    /// The names of the objects that newer ones have replaced, and that were not checked.
    pub replaced: Vec<String>,
    /// Whether the payloads are encrypted and the secret was unavailable, so that only their checksums were checked.
    #[serde(rename = "locked")]
    pub is_locked: bool,
    /// The number of nodes that `timestamp` covers.
    pub timestamped_nodes: Option<TreeSize>,
    /// The newest timestamp, if timestamps were checked.
    pub timestamp: Option<OutsideTime>,
}

impl AuditedArchive {
    /// Returns a human-readable report of what the audit has shown.
    pub fn findings(&self) -> Findings {
        let headline = format!("the archive is intact, with {}, all signed", counted(self.nodes.0, "node"));
        let mut found = Findings { headline, ..Findings::default() };
        found.rest_on(&self.basis);
        add_history(
            &mut found,
            &self.basis,
            self.timestamped_nodes.zip(self.timestamp.as_ref()),
            &self.earlier_keys,
        );
        found.count_erased(self.erased);
        found.list("not deleted", &self.replaced);
        found.caveats.push(Caveat::ArchiveAlone);
        found.caveats.extend(self.is_locked.then_some(Caveat::SecretMissing));
        found.caveats.extend(self.basis.since.is_none().then_some(Caveat::NoOldCheckpoint));
        found
    }
}

/// Audits the archive at `url`: checks every node, epoch and checkpoint in it against the keys in `options`. One segment
/// at a time is downloaded to the temporary folder. `secrets` names the key folder that may have an encrypted log's secret.
///
/// It fails if no key is given, or if the archive is unreachable, is damaged, lacks an object or does not meet `options`.
pub fn check_archive(
    secrets: &Location,
    url: &str,
    options: &VerifyOptions,
    progress: Progress<'_>,
) -> Result<AuditedArchive> {
    let keys = options.trusted_keys();
    if keys.is_empty() {
        return Err(VerifyError::Unsigned.into());
    }
    refuse_filters(options)?;
    let archive = Archive(secrets.env.remote(&normalise(url)?)?);
    let fixed = archive.fixed_settings()?;
    let (secrecy, _) = secrets.secrecy(fixed.id, fixed.encryption)?;
    let files = Files(secrets.env.disk.clone());
    let mut listing = archive.list()?;
    let mut chain = EpochChain::start(&archive, fixed.clone())?;
    // No signature covers these two, but a restore and a promotion read them.
    archive.settings(fixed.id, &listing)?;
    archive.newest_claim(fixed.id, &listing)?;
    let mut walk = ArchiveWalk {
        archive: &archive,
        ids: ScratchIds::new(&files)?,
        tree: Tree::default(),
        keys: vec![chain.last.key.clone()],
        carried: Vec::new(),
        erased: 0,
        roots: options.since.iter().map(|since| (since.size(), None)).collect(),
    };
    let mut anchors = Vec::new();
    if options.policy.is_some() || !options.tsa_roots.is_empty() {
        archive.each_anchors(&mut listing, fixed.id, u64::MAX, |more| {
            anchors.extend(more);
            Ok(())
        })?;
        walk.roots.extend(anchors.iter().map(|anchor| (anchor.checkpoint.size(), None)));
    }
    walk.note_root();

    loop {
        let size = walk.ids.count();
        progress(size, listing.checkpoints().next_back().unwrap_or(size));
        let fetched = archive.beside_changes(&mut listing, |listing| {
            let Some(object) = archive.segment_at(listing, size)? else { return Ok(None) };
            let checked = archive.fetch(object, &files, fixed.id, &secrecy)?.check()?;
            check_companions(&archive, listing, &checked, fixed.format).map(|()| Some(checked))
        })?;
        let Some(checked) = fetched else { break };
        let end = checked.cold.nodes().end;
        walk.take(&checked, &archive.beside_changes(&mut listing, |listing| chain.through(listing, end))?)?;
    }

    let last = &chain.last;
    check_trusted(last, &keys)?;
    let known_keys = [&walk.keys[..], &keys].concat();
    walk.check_carried(&known_keys)?;
    if let Some(since) = &options.since {
        walk.check_extends(&*since.verify(&known_keys)?)?;
    }
    anchors.retain(|anchor| anchor.checkpoint.size() <= last.tree().0);
    let mut checkpoint = last.checkpoint();
    for anchor in anchors.iter().filter(|anchor| anchor.timestamp.is_none()) {
        checkpoint.gather_missing(&anchor.checkpoint);
    }
    let timestamp =
        (!options.tsa_roots.is_empty()).then(|| walk.newest_timestamp(&anchors, options)).transpose()?;
    let earlier_keys = walk.keys[..walk.keys.len() - 1].to_vec();
    Ok(AuditedArchive {
        basis: Basis::new("archive", (&last.key, &checkpoint), &earlier_keys, options)?,
        nodes: last.tree().0,
        epoch: last.number,
        earlier_keys,
        erased: walk.erased,
        replaced: listing.segments.replaced.iter().map(Object::to_string).collect(),
        is_locked: secrecy.is_locked(),
        timestamped_nodes: timestamp.as_ref().map(|(size, _)| *size),
        timestamp: timestamp.map(|(_, time)| time),
    })
}

/// Checks that the other objects say of a segment what its own does: its checkpoint, and in format 2 its ids.
fn check_companions(archive: &Archive, listing: &Listing, checked: &Checked, format: u32) -> Result<()> {
    let nodes = checked.cold.nodes();
    let checkpoint = checked.cold.identity().checkpoint.to_string();
    archive.holds(Object::Checkpoint(nodes.end), checkpoint.as_bytes())?;
    if format > 1 && archive.ids(listing, nodes.clone())? != checked.ids {
        return Err(archive.damage(
            archive.epochs_after(listing, nodes.start, format)?,
            "its ids are not those of the nodes",
        ));
    }
    Ok(())
}

/// What an audit has learnt from an archive's segments so far.
struct ArchiveWalk<'a> {
    archive: &'a Archive,
    ids: ScratchIds,
    tree: Tree,
    /// The keys of the epochs, oldest first.
    keys: Vec<VerifierKey>,
    /// The erasure records that the segments carry, each with the object that it was found in.
    carried: Vec<(Carried, Object)>,
    erased: u64,
    /// The sizes at which the root is wanted, each with the root once the tree has reached it.
    roots: BTreeMap<TreeSize, Option<Hash>>,
}

impl ArchiveWalk<'_> {
    /// Adds the next segment, and checks it against its `epochs`. A merge may have joined it with some before it.
    fn take(&mut self, checked: &Checked, epochs: &[EpochRecord]) -> Result<()> {
        let cold = &checked.cold;
        let new = self.ids.count()..cold.nodes().end;
        let frontier = if new.start == cold.nodes().start {
            self.tree.frontier()
        } else {
            cold.identity().frontier.clone()
        };
        check_cold_fits(cold, epochs.last().map(EpochRecord::checkpoint), &frontier, &self.ids)?;
        let ids = &checked.ids[(new.start - cold.nodes().start) as usize..];
        let mut unmet = epochs.iter().peekable();
        for id in ids {
            self.tree.push(Hash::leaf(&id.0), drop);
            self.note_root();
            unmet.next_if(|epoch| epoch.tree().0 == self.tree.size() && epoch.root == self.tree.root());
        }
        if let Some(epoch) = unmet.next().or(epochs.iter().find(|epoch| !is_sealed_by(cold, epoch))) {
            return Err(cold.damage(format!("they are not those that epoch {} signed", epoch.number)).into());
        }
        self.ids.extend(ids)?;
        self.keys.extend(epochs.iter().map(|epoch| epoch.key.clone()));
        self.keys.dedup();
        self.carried.extend(cold.identity().erasures.iter().map(|carried| (carried.clone(), cold.object())));
        self.erased += checked.erased_among(&new)?;
        Ok(())
    }

    fn note_root(&mut self) {
        if let Some(root) = self.roots.get_mut(&self.tree.size()) {
            *root = Some(self.tree.root());
        }
    }

    /// Checks that one of `keys` signed each carried erasure record, and that those which the archive reaches are its nodes.
    fn check_carried(&self, keys: &[VerifierKey]) -> Result<()> {
        for (carried, object) in &self.carried {
            carried.check(keys, keys[0].origin())?;
            let (record, _) = carried.read()?;
            let own = (record.index.0 < self.ids.count()).then(|| self.ids.id(record.index.0)).transpose()?;
            if own.is_some_and(|own| own != record.id) {
                let cause = format!(
                    "its payloads were erased by a record, @{}, that is not in this log's tree",
                    record.index
                );
                return Err(self.archive.damage(*object, &cause));
            }
        }
        Ok(())
    }

    fn check_extends(&self, old: &Checkpoint) -> Result<()> {
        match self.roots.get(&old.size()).copied().flatten() {
            Some(root) if root == old.root() => Ok(()),
            Some(_) => Err(ConsistencyError::Rewritten(old.size()).into()),
            None => Err(ConsistencyError::CutShort { signed: old.size(), size: self.tree.size() }.into()),
        }
    }

    /// Checks every timestamp among `anchors`, and returns the newest.
    fn newest_timestamp(
        &self,
        anchors: &[Anchor],
        options: &VerifyOptions,
    ) -> Result<(TreeSize, OutsideTime)> {
        let mut newest = None;
        for anchor in anchors {
            if let Some(time) = anchor.time(None, &options.tsa_roots)? {
                self.check_extends(&anchor.checkpoint)?;
                newest = Some((anchor.checkpoint.size(), time));
            }
        }
        Ok(newest.ok_or(VerifyError::NoTimestamp)?)
    }
}

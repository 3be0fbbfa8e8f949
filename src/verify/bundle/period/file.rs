//! Checking one period bundle as it is read, in memory that does not grow with its nodes.

use std::{
    io::{Read, Seek},
    ops::{Range, RangeInclusive},
};

use super::{
    format::{Head, ProvenRecord, WINDOW},
    tally::{DatedNode, Seen, Tally},
};
use crate::{
    merkle::{self, Tree, hash::Hash, size::TreeSize},
    node::{
        Header, HeaderFilter, Index, NodeId, Time,
        erasure::{self, Erasure, Erasures},
        hash::{self, Digest},
        header::{adopted_by, own_run_of, source_name},
        limits,
    },
    verify::{
        bundle::{
            magic::Magic,
            packed::Packed,
            values::{CHANGED, Values},
        },
        carried::epoch_message,
        checkpoint::{Checkpoint, VerifiedCheckpoint},
        disclosure::{ShownNode, decode_exactly, hashes_in},
        error::VerifyError,
        inclusion::mark_erased,
        key::VerifierKey,
        options::VerifyOptions,
        time::{
            anchor::{Anchor, OutsideTime},
            carried::CheckedTimes,
            epoch::{SIGNED_BYTES, SignedEpoch},
            times::{SKEW, Times},
        },
    },
};

/// The size of the largest node, with its parents and header.
const MAX_VALUE_BYTES: usize = limits::PAYLOAD_BYTES + (4 << 20);
/// The most nodes that are hashed together.
const NODES_AT_ONCE: usize = 384;
/// The most anchors that may be waiting for their last node.
const MAX_PENDING: usize = 16;
/// The length of an epoch after the first: the previous record's checksum, and its own record without one.
const EPOCH_BYTES: usize = 4 + SIGNED_BYTES;

/// A file that claims to hold every node that a log sealed in some period. [`verify_periods`](super::verify_periods)
/// checks it.
pub struct PeriodFile<R> {
    input: R,
    head: Head,
    checkpoint: Checkpoint,
    before: SignedEpoch,
}

/// What one period bundle has shown, apart from its steps.
pub(super) struct Checked {
    pub checkpoint: VerifiedCheckpoint,
    /// The last epoch of the period, and the one after it if the file has that.
    pub last: SignedEpoch,
    pub after: Option<SignedEpoch>,
    /// Every key that signed an epoch in the file, oldest first.
    pub keys: Vec<VerifierKey>,
    /// The number of the period's epochs whose own time is outside it.
    pub stray_epochs: u64,
    /// The outside times that cover the whole period.
    pub times: CheckedTimes,
    /// Whether the nodes were shown to extend the verifier's old checkpoint.
    pub extends_since: bool,
}

/// Where the selected steps of a period go.
pub(super) struct Selection<'a, E> {
    pub tally: &'a mut Tally,
    /// The time in which a step's claim is expected to lie.
    pub span: RangeInclusive<Time>,
    /// How many selected steps, counted over all files, are passed to `take`.
    pub limit: u64,
    pub take: &'a mut dyn FnMut(DatedNode) -> Result<(), E>,
}

impl<R: Read + Seek> PeriodFile<R> {
    /// Reads the start of a period bundle. It fails if the file is of another kind, or starts wrongly.
    pub fn open(mut input: R) -> Result<Self, VerifyError> {
        let (head, _) = start(&mut input)?;
        let checkpoint = Checkpoint::parse_exact(&head.checkpoint)?;
        let signed: [&[u8]; 3] = [&head.settings, &head.earlier, &head.before];
        let before = SignedEpoch::check(&head.log, &signed, checkpoint.origin(), None)?;
        Ok(Self { input, head, checkpoint, before })
    }

    /// Returns the checkpoint that the bundle carries, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Returns the indexes of the nodes that the bundle claims to hold.
    pub fn nodes(&self) -> Range<u64> {
        self.before.size.0..self.head.end
    }

    /// Returns the id of the log that the bundle claims to be of.
    pub(super) fn log(&self) -> [u8; 16] {
        *self.head.log
    }

    pub(super) fn before(&self) -> &SignedEpoch {
        &self.before
    }

    /// Returns the instant at which the bundle claims that its period starts, and the one at which it ends if it was
    /// chosen by time.
    pub(super) fn span(&self) -> (Time, Option<Time>) {
        (self.head.from.map_or(self.before.time, Time), self.head.to.map(Time))
    }

    /// Reads and checks the whole bundle. Steps are counted and passed on before the checks are complete.
    pub(super) fn check<E: From<VerifyError>>(
        &mut self,
        options: &VerifyOptions,
        selection: &mut Selection<'_, E>,
    ) -> Result<Checked, E> {
        let mut reading = Reading::new(&self.head, &self.checkpoint, &self.before, options)?;
        let (_, mut values) = start(&mut self.input)?;
        loop {
            let alike = values.next_alike(NODES_AT_ONCE)?;
            match alike[..] {
                [[0x96, ..], ..] => reading.nodes(&alike, selection)?,
                [[0xc0]] => break,
                _ => alike.iter().try_for_each(|value| reading.other(value, selection.tally))?,
            }
        }
        values.finish()?;
        Ok(reading.finish()?)
    }
}

fn start<R: Read + Seek>(input: &mut R) -> Result<(Head, Values<&mut R>), VerifyError> {
    if Magic::read(input)? != Some(Magic::Period) {
        return Err(VerifyError::Unsuitable("this is not a bundle of a period".into()));
    }
    let mut values = Values::new(input, MAX_VALUE_BYTES);
    Ok((values.decode()?, values))
}

/// The state of checking a period bundle's values, in order.
struct Reading<'a> {
    head: &'a Head,
    options: &'a VerifyOptions,
    /// The filter without its tests of the claimed time, if it has any.
    timeless: Option<HeaderFilter>,
    checked: Checked,
    own_run: String,
    /// The tree of the log's nodes up to the last one that was read.
    tree: Tree,
    start: u64,
    /// The ids of the last [`WINDOW`] nodes, each at its index modulo that number.
    recent: Vec<NodeId>,
    parents: Vec<NodeId>,
    /// The last epoch's record, without its checksum.
    previous: Vec<u8>,
    /// The trees of the anchors whose last node is yet to come, each with its time if that is trusted.
    pending: Vec<((TreeSize, Hash), Option<OutsideTime>)>,
    /// The earliest outside time of the next node.
    outside: Option<Time>,
    erasures: Erasures,
    /// The source of the adoption in progress, and the number of its nodes that are still to come.
    adoption: (Option<String>, u64),
}

impl<'a> Reading<'a> {
    fn new(
        head: &'a Head,
        checkpoint: &Checkpoint,
        before: &SignedEpoch,
        options: &'a VerifyOptions,
    ) -> Result<Self, VerifyError> {
        let checkpoint = match &options.trusted_keys()[..] {
            [] => checkpoint.unverified(&before.key),
            keys => {
                let checkpoint = checkpoint.verify(keys)?;
                let (digest, signature) = head.voucher.split_at(32);
                if !checkpoint.key().signed(&epoch_message(&head.log, digest), signature) {
                    return Err(VerifyError::NotThePeriod("it is not shown to be of this key's log"));
                }
                checkpoint
            }
        };
        let tree = Tree { size: before.size.0, peaks: hashes_in(&head.frontier)? };
        if tree.peaks.len() != tree.size.count_ones() as usize || tree.root() != before.root {
            return Err(VerifyError::NotThePeriod("it does not start where the log stood before the period"));
        }
        if head.from.is_some_and(|from| before.time >= Time(from) && before.size.0 > 0)
            || head.from.zip(head.to).is_some_and(|(from, to)| from > to)
        {
            return Err(VerifyError::NotThePeriod("it starts too late"));
        }
        let times = options.check_times(&checkpoint, TreeSize(head.end))?;
        let checked = Checked {
            checkpoint,
            last: before.clone(),
            after: None,
            keys: vec![before.key.clone()],
            stray_epochs: 0,
            times,
            extends_since: false,
        };
        let mut reading = Self {
            head,
            options,
            timeless: options.filter.since.or(options.filter.until).map(|_| HeaderFilter {
                since: None,
                until: None,
                ..options.filter.clone()
            }),
            checked,
            own_run: own_run_of(&head.log),
            start: tree.size,
            tree,
            recent: vec![NodeId([0; 32]); WINDOW],
            parents: Vec::new(),
            previous: head.before[head.before.len() - SIGNED_BYTES..].into(),
            pending: Vec::new(),
            outside: None,
            erasures: Erasures::default(),
            adoption: (None, 0),
        };
        reading.find_outside();
        reading.check_roots().map(|()| reading)
    }

    /// Checks a value that is no node.
    fn other(&mut self, value: &[u8], tally: &mut Tally) -> Result<(), VerifyError> {
        match value {
            [0xc4, _, record @ ..] => self.epoch(record),
            [0x92, ..] => self.anchor(decode_exactly(value).ok_or(CHANGED)?),
            [0x93, ..] => self.record(decode_exactly(value).ok_or(CHANGED)?, tally),
            _ => Err(CHANGED),
        }
    }

    fn epoch(&mut self, record: &[u8]) -> Result<(), VerifyError> {
        let Checked { last, after, keys, stray_epochs, checkpoint, .. } = &mut self.checked;
        if record.len() != EPOCH_BYTES {
            return Err(CHANGED);
        }
        if self.tree.size() != last.size || after.is_some() {
            return Err(VerifyError::NotThePeriod("a node is missing"));
        }
        let signed: [&[u8]; 3] = [&self.head.settings, &self.previous, record];
        let epoch = SignedEpoch::check(&self.head.log, &signed, checkpoint.origin(), Some(&last.key))?;
        if epoch.size <= last.size || epoch.size > checkpoint.size() {
            return Err(VerifyError::BadTimes("it is of another history"));
        }
        self.previous.copy_from_slice(&record[EPOCH_BYTES - SIGNED_BYTES..]);
        if keys.last() != Some(&epoch.key) {
            keys.push(epoch.key.clone());
        }
        if self.tree.size == self.head.end {
            *after = Some(epoch);
        } else {
            let Head { from, to, .. } = *self.head;
            *stray_epochs += u64::from(
                from.is_some_and(|from| epoch.time.0 < from) || to.is_some_and(|to| epoch.time.0 > to),
            );
            *last = epoch;
        }
        Ok(())
    }

    fn anchor(&mut self, anchor: Anchor) -> Result<(), VerifyError> {
        let is_ahead = (self.tree.size + 1..=self.head.end).contains(&anchor.checkpoint.size().0);
        if !is_ahead
            || self.pending.len() == MAX_PENDING
            || anchor.checkpoint.origin() != self.checked.checkpoint.origin()
        {
            return Err(VerifyError::BadTimes("it is not of this period"));
        }
        let time = anchor.time(self.options.policy.as_ref(), &self.options.tsa_roots)?;
        self.checked.times.has_unchecked |= time.is_none();
        self.pending.push((anchor.checkpoint.tree(), time));
        self.find_outside();
        Ok(())
    }

    fn find_outside(&mut self) {
        let pending = self.pending.iter().filter_map(|(_, time)| time.as_ref());
        self.outside = pending.chain(&self.checked.times.outside).map(|outside| outside.time).min();
    }

    fn record(
        &mut self,
        ProvenRecord(index, shown, path): ProvenRecord,
        tally: &mut Tally,
    ) -> Result<(), VerifyError> {
        let node = shown.recompute(Index(index))?;
        merkle::check_inclusion(
            &hashes_in(&path)?,
            Hash::leaf(&node.id.0),
            node.index,
            self.checked.checkpoint.tree(),
        )
        .map_err(VerifyError::NotIncluded)?;
        let run = format!("{}{}", self.own_run, erasure::RUN_SUFFIX);
        match Erasure::read(node.index, node.id, &node.header, &run).filter(|record| !record.is_summary) {
            Some(record) => {
                self.erasures.add(record);
                tally.note_erasure(&node);
            }
            None if tally.note_token(node.index, &node.header, &self.own_run) => {}
            None => {
                return Err(VerifyError::Malformed("it carries a record that is of no token and no erasure"));
            }
        }
        Ok(())
    }

    fn nodes<E: From<VerifyError>>(
        &mut self,
        values: &[&[u8]],
        selection: &mut Selection<'_, E>,
    ) -> Result<(), E> {
        let nodes = values.iter().map(|value| Packed::decode(value)).collect::<Result<Vec<_>, _>>()?;
        let contents = ShownNode::contents(&nodes.iter().map(|node| node.shown).collect::<Vec<_>>())?;
        nodes.iter().zip(&contents).try_for_each(|(node, content)| self.node(node, content, selection))
    }

    #[inline]
    fn node<E: From<VerifyError>>(
        &mut self,
        packed: &Packed<'_>,
        content: &Digest,
        selection: &mut Selection<'_, E>,
    ) -> Result<(), E> {
        let index = self.tree.size;
        if index >= self.checked.last.size.0 || packed.gap != 0 {
            return Err(VerifyError::NotThePeriod("a node is out of place, or one too many").into());
        }
        let reach = (index - self.start).min(WINDOW as u64);
        let slot = |index: u64| (index % WINDOW as u64) as usize;
        let earlier = |back: usize| (back as u64 <= reach).then(|| self.recent[slot(index - back as u64)]);
        packed.parents(earlier, &mut self.parents)?;
        let id = hash::id(content, &self.parents);
        let header = Header::decode(packed.shown.header).map_err(VerifyError::from)?;

        let is_adopted = self.adoption.1 > 0;
        if is_adopted {
            self.adoption.1 -= 1;
        } else if header.is_record() {
            self.adoption =
                (source_name(header.run.as_bytes(), &self.own_run), adopted_by(packed.shown.header));
            selection.tally.note_token(Index(index), &header, &self.own_run);
        }
        let filter = &self.options.filter;
        if filter.passes(&header) {
            let times =
                Times { claimed: header.time, sealed: Some(self.checked.last.time), outside: self.outside };
            let erasers = self.erasures.of(index);
            let seen = Seen {
                index: Index(index),
                header: &header,
                shown: packed.shown,
                erasers,
                is_adopted,
                times,
            };
            selection.tally.add(&seen, &selection.span);
            if selection.tally.steps <= selection.limit {
                let mut node = packed.shown.to_node(seen.index, id, &self.parents)?;
                mark_erased(&mut node, &self.erasures);
                node.source = self.adoption.0.clone().filter(|_| is_adopted);
                let writer_name = selection.tally.writer_of(&seen).and_then(|token| token.name.clone());
                (selection.take)(DatedNode { node, times, writer_name })?;
            }
        } else if self.timeless.as_ref().is_some_and(|timeless| timeless.passes(&header)) {
            let sealed = self.checked.last.time.0;
            selection.tally.other_times += 1;
            selection.tally.other_times_sealed_within += u64::from(filter.spans(sealed, sealed));
        } else if !filter.agents.is_empty() && !header.is_record() {
            selection.tally.add_other(&header, &filter.agents);
        }

        self.recent[slot(index)] = id;
        self.tree.push(Hash::leaf(&id.0), drop);
        Ok(self.check_roots()?)
    }

    /// Compares the tree so far with each epoch, anchor and old checkpoint that ends here.
    #[inline]
    fn check_roots(&mut self) -> Result<(), VerifyError> {
        let size = self.tree.size();
        if size == self.checked.last.size && self.tree.root() != self.checked.last.root {
            return Err(VerifyError::NotThePeriod("the nodes are not those that the log sealed"));
        }
        if let Some(since) = self.options.since.as_ref().filter(|since| since.size() == size) {
            merkle::check_consistency(&[], since.tree(), (size, self.tree.root()))
                .map_err(VerifyError::NotConsistent)?;
            self.checked.extends_since = true;
        }
        while let Some(place) = self.pending.iter().position(|((own, _), _)| *own == size) {
            if self.pending.swap_remove(place).0.1 != self.tree.root() {
                return Err(VerifyError::BadTimes("it is of another history"));
            }
            self.find_outside();
        }
        Ok(())
    }

    fn finish(self) -> Result<Checked, VerifyError> {
        let Checked { checkpoint, last, after, .. } = &self.checked;
        if self.tree.size != self.head.end || last.size.0 != self.head.end {
            return Err(VerifyError::NotThePeriod("a node is missing"));
        }
        merkle::check_consistency(&hashes_in(&self.head.hashes)?, (last.size, last.root), checkpoint.tree())
            .map_err(VerifyError::NotIncluded)?;
        if after.as_ref().is_some_and(|after| self.head.to.is_none_or(|to| after.time <= Time(to))) {
            return Err(VerifyError::NotThePeriod("it ends too soon"));
        }
        if let Some((after, to)) = after.as_ref().zip(self.head.to) {
            let seen = self.options.check_times(checkpoint, after.size)?.outside;
            if seen.iter().any(|seen| Time(to).since(seen.time) > SKEW) {
                return Err(VerifyError::BadTimes(
                    "by an outside clock, the log closed the period before it was over",
                ));
            }
        }
        // Anyone could sign an epoch that closes the period early. The last one vouches for those before it.
        let keys = self.options.trusted_keys();
        if !keys.is_empty() && !keys.contains(&after.as_ref().unwrap_or(last).key) {
            return Err(VerifyError::UnknownSealer);
        }
        Ok(self.checked)
    }
}

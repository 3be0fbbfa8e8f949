//! Merging small cold files.

use std::sync::Arc;

use super::{
    closed::{Closed, ClosedSegments},
    cutoffs::Cutoffs,
    tiers::{FAN_IN, Fit, groups_due},
    totals::{Hindrance, Merged},
};
use crate::{
    error::{Result, top::unless_damaged},
    node::Time,
    segment::{Tier, cold::Cold},
};

/// The number of segments that a log must have had before any are merged.
const MIN_SEGMENTS: usize = 8;
/// The number of a young log's segments for each file that a merge waits for. In a young log, a few small files are a
/// large share of the whole, and rewriting it costs little.
const SEGMENTS_FOR_EACH_WAITED_FOR: usize = 16;

/// Where a cold file's payloads are. Only files of one sort are merged, so a merge neither uploads nor evicts anything new.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Home {
    Local,
    LocalAndArchive,
    Archive,
}

/// What merging needs to know of a cold file.
struct Candidate {
    home: Home,
    hot_bytes: u64,
    segments: usize,
    /// The times of its first and last epochs, if the log is being pruned or evicted by age.
    sealed: Option<[Time; 2]>,
}

impl ClosedSegments {
    /// Returns the groups among `closed` that are due to be merged. `home` says where each file's payloads are, or that it
    /// is to be left alone.
    pub fn merges_due(
        &self,
        closed: &[Closed],
        home: impl Fn(&Closed) -> Option<Home>,
    ) -> Result<Vec<Vec<Closed>>> {
        let folder = &self.folder;
        let Some(last) = closed.last() else { return Ok(Vec::new()) };
        if folder.secrecy.is_locked() || !folder.erasing()?.is_empty() {
            return Ok(Vec::new());
        }
        let cutoffs = Cutoffs::read(folder)?;
        let mut candidates = Vec::new();
        for one in closed {
            let home = home(one).filter(|_| !one.listed.has(Tier::Hot));
            let candidate = home.map(|home| self.candidate(one, home, cutoffs.any()));
            candidates.push(unless_damaged(candidate.transpose())?.flatten());
        }
        let segments: usize = candidates.iter().map(|one| one.as_ref().map_or(1, |one| one.segments)).sum();
        if segments < MIN_SEGMENTS {
            return Ok(Vec::new());
        }

        let fit = |places| {
            let group: &[Option<Candidate>] = &candidates[places];
            let known = || group.iter().flatten();
            let times = known()
                .next()
                .and_then(|first| first.sealed)
                .zip(known().last().and_then(|last| last.sealed));
            let span = times.map(|([first, _], [_, last])| first..last);
            let is_too_long = span.as_ref().is_some_and(|span| cutoffs.burdens_pruning(span));
            let delays_eviction = span.is_some_and(|span| cutoffs.delays_eviction(&span))
                && known().any(|one| one.home != Home::Archive);
            let homes = || group.iter().map(|one| one.as_ref().map(|one| one.home));
            if is_too_long || known().map(|one| one.hot_bytes).sum::<u64>() > folder.config.segment_size {
                Fit::TooLarge
            } else if !delays_eviction && homes().all(|home| home.is_some() && Some(home) == homes().next()) {
                Fit::Mergeable
            } else {
                Fit::NotYet
            }
        };
        let starts: Vec<_> = closed.iter().map(|one| one.nodes.start).collect();
        let fan_in = (segments / SEGMENTS_FOR_EACH_WAITED_FOR).clamp(2, FAN_IN);
        Ok(groups_due(&starts, last.nodes.end, fan_in, fit)
            .into_iter()
            .map(|group| closed[group].to_vec())
            .collect())
    }

    fn candidate(&self, one: &Closed, home: Home, needs_times: bool) -> Result<Candidate> {
        let cold = self.open_cold(&one.nodes)?;
        let times = || {
            let numbers = self.epochs().sealing(&one.nodes)?;
            let time = |number| self.epochs().stamp(number).map(|stamp| stamp.sealed.time);
            Result::<_>::Ok([time(numbers.start)?, time(numbers.end.saturating_sub(1))?])
        };
        Ok(Candidate {
            home,
            hot_bytes: cold.hot_bytes(),
            segments: cold.identity().joins.len() + 1,
            sealed: needs_times.then(times).transpose()?,
        })
    }

    /// Merges one group into one cold file, and adds it to `merged`. Returns `None` if the disk has no room for that.
    pub fn merge(&self, group: &[Closed], merged: &mut Merged) -> Result<Option<Arc<Cold>>> {
        match self.rewrite(group) {
            Ok(cold) => {
                merged.from += group.len() as u64;
                merged.into += 1;
                Ok(Some(cold))
            }
            Err(error) if error.is_full_disk() => {
                merged.hindered_by = Some(Hindrance::FullDisk);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Merges each of these groups into one cold file, and adds it to `merged`. A damaged group stays as it is: the others
    /// are merged, and then the damage is returned as the error.
    pub fn merge_all(&mut self, groups: &[Vec<Closed>], merged: &mut Merged) -> Result<()> {
        let mut damage = None;
        for group in groups {
            match self.merge(group, merged) {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) if error.is_damage() => _ = damage.get_or_insert(error),
                Err(error) => return Err(error),
            }
        }
        self.relist();
        damage.map_or(Ok(()), Err)
    }
}

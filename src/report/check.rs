//! Checking files of evidence against a verifier's keys, old checkpoint, witnesses and timestamp authorities.

use super::{
    file::{EvidenceFile, Source},
    proven::{Basis, Dated, Proven},
};
use crate::{
    merkle::size::TreeSize,
    verify::{
        ConsistencyProof, DatedNode, PeriodFile, Times, Verdict, VerifyError, VerifyOptions, each_in_periods,
        verify_periods,
    },
};

/// How many nodes the result of a check holds at most. The others are checked and counted all the same.
#[derive(Clone, Copy, Debug)]
pub struct Keep {
    /// The number for a bundle of a run or of causes. Half are from each end.
    pub of_bundle: usize,
    /// The number for a period. They are the first that pass the filter.
    pub of_period: usize,
}

impl Keep {
    /// Keeps every node.
    pub const ALL: Self = Self::at_most(usize::MAX);

    /// Keeps at most this many nodes of any kind of bundle.
    pub const fn at_most(nodes: usize) -> Self {
        Self { of_bundle: nodes, of_period: nodes }
    }
}

/// The result of checking one file, or all the period bundles among several.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The name of the file, or the names of the period bundles.
    pub subject: String,
    /// What was proven, or why nothing was.
    pub result: Result<Proven, VerifyError>,
}

/// Checks a file, and returns what it proves.
///
/// It fails if the file is malformed or does not meet `options`. A valid proof of a fork passes, with a basis that is
/// not `verified`.
pub fn check(file: EvidenceFile, options: &VerifyOptions, keep: Keep) -> Result<Proven, VerifyError> {
    let keys = options.trusted_keys();
    let verdict = match file {
        EvidenceFile::Period(period) => return check_periods(&mut [*period], options, keep),
        _ if !options.filter.is_empty() => return Err(filter_without_period()),
        EvidenceFile::Text(evidence) => evidence.verify(&keys, options.since.as_ref())?,
        EvidenceFile::Bundle(mut bundle) => {
            let proven = bundle.verify(&keys, keep.of_bundle)?;
            if let Some(since) = &options.since {
                ConsistencyProof::check_trivial(since, bundle.checkpoint(), &keys)?;
            }
            Verdict::Bundled(proven.into())
        }
    };
    let checkpoint = verdict.checkpoint();
    let signed = (checkpoint.key(), &**checkpoint);
    if let Verdict::Forked(_) = verdict {
        // A fork's own signatures convict the log, whatever witnesses say.
        let options = VerifyOptions { policy: None, ..options.clone() };
        let basis = Basis { verified: false, ..Basis::new(verdict.name(), signed, &[], &options)? };
        return Ok(Proven { basis, verdict, dated: Dated::default(), segment: None });
    }

    let newest = verdict.nodes().last();
    let newest_index = newest.map(|node| node.index).or(verdict.stated().map(|stated| stated.snapshot.index));
    let times = options
        .check_times(checkpoint, newest_index.map_or(checkpoint.size(), |index| TreeSize(index.0 + 1)))?;
    options.check_demands(checkpoint, &times.outside)?;
    let sealer = Vec::from_iter(times.epoch.iter().map(|epoch| epoch.key.clone()));
    let basis = Basis::new(verdict.name(), signed, &sealer, options)?.citing(verdict.citations(), options);
    let own = Times {
        claimed: newest.and_then(|node| node.header.time),
        sealed: times.epoch.filter(|epoch| keys.contains(&epoch.key)).map(|epoch| epoch.time),
        outside: None,
    };
    let dated = Dated::new(own, &times.outside, times.has_unchecked);
    Ok(Proven { basis, verdict, dated, segment: None })
}

/// Checks several named files as [`check`] does, except that all the period bundles are checked together as one period.
/// That period's outcome comes first.
pub fn check_all(
    files: Vec<(String, Result<EvidenceFile, VerifyError>)>,
    options: &VerifyOptions,
    keep: Keep,
) -> Vec<Outcome> {
    let mut names = Vec::new();
    let mut periods = Vec::new();
    let mut outcomes = Vec::new();
    for (subject, file) in files {
        if let Ok(EvidenceFile::Period(period)) = file {
            names.push(subject);
            periods.push(*period);
        } else {
            outcomes.push(Outcome { subject, result: file.and_then(|file| check(file, options, keep)) });
        }
    }
    if !periods.is_empty() {
        outcomes.insert(
            0,
            Outcome { subject: names.join(", "), result: check_periods(&mut periods, options, keep) },
        );
    }
    outcomes
}

/// Checks one bundle or several consecutive periods, and then passes each node that passes the filter to `take`. If
/// `options` has no key, no signature is checked.
///
/// It fails as [`check`] does, if the files are anything else, or as soon as `take` fails.
pub fn each_node<E: From<VerifyError>>(
    files: Vec<EvidenceFile>,
    options: &VerifyOptions,
    mut take: impl FnMut(DatedNode) -> Result<(), E>,
) -> Result<(), E> {
    let is_alone = files.len() == 1;
    let mut periods = Vec::new();
    for file in files {
        match file {
            EvidenceFile::Period(period) => periods.push(*period),
            EvidenceFile::Bundle(mut bundle) if is_alone => {
                let keys = options.trusted_keys();
                if options.policy.is_some() || !options.tsa_roots.is_empty() {
                    let proven = bundle.verify(&keys, 0)?;
                    let newest = proven.nodes[proven.nodes.len() - 1].index;
                    let times = options.check_times(&proven.checkpoint, TreeSize(newest.0 + 1))?;
                    options.check_demands(&proven.checkpoint, &times.outside)?;
                }
                return bundle.each_node(&keys, |node| {
                    if options.filter.passes(&node.header) { take(node.into()) } else { Ok(()) }
                });
            }
            _ => {
                let problem =
                    "only a cold file, a bundle, or several bundles of consecutive periods can be exported";
                return Err(VerifyError::Unsuitable(problem.into()).into());
            }
        }
    }
    each_in_periods(&mut periods, options, take)
}

pub(crate) fn check_periods(
    files: &mut [PeriodFile<Box<dyn Source>>],
    options: &VerifyOptions,
    keep: Keep,
) -> Result<Proven, VerifyError> {
    let period = verify_periods(files, options, keep.of_period)?;
    let basis = Basis::new("period", (period.checkpoint.key(), &period.checkpoint), &period.keys, options)?;
    let basis = basis.citing(period.tally.citations.clone(), options);
    let dated = Dated::new(Times::default(), period.outside.as_slice(), period.has_unchecked_times);
    Ok(Proven { basis, verdict: Verdict::Period(period.into()), dated, segment: None })
}

fn filter_without_period() -> VerifyError {
    VerifyError::Unsuitable(
        "filters choose among the steps of a period, and this is no bundle of a period".into(),
    )
}

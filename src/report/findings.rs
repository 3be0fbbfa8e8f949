//! What a check has shown and what it has not, in plain words.

use std::fmt::Display;

use super::{
    caveat::Caveat,
    proven::{Basis, Cited, Dated},
};
use crate::{
    node::{counted, quoted},
    verify::{Citation, Cosignature},
};

/// The most facts of one sort that are listed.
const MAX_LISTED: usize = 10;

/// The label of a fact that needs attention although the check has passed.
pub(crate) const WARNING: &str = "WARNING";

/// A human-readable report of a check that has passed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Findings {
    /// A one-line summary of what is proven, as a clause with no full stop.
    pub headline: String,
    /// Whether the evidence proves that the log has forked.
    pub convicts: bool,
    /// The facts that the result rests on and covers, each with a short label.
    pub facts: Vec<(&'static str, String)>,
    /// The limits of what the check has shown.
    pub caveats: Vec<Caveat>,
}

impl Findings {
    /// Returns the word that leads the report: `Verified`, or `FORKED`.
    pub fn word(&self) -> &'static str {
        if self.convicts { "FORKED" } else { "Verified" }
    }

    /// Returns the facts that need attention although the check has passed, such as steps that may be backdated.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.facts.iter().filter(|(label, _)| *label == WARNING).map(|(_, fact)| fact.as_str())
    }

    pub(crate) fn add(&mut self, name: &'static str, fact: impl Display) {
        self.facts.push((name, fact.to_string()));
    }

    /// Adds a fact that states a count, unless the count is zero.
    pub(crate) fn count(&mut self, name: &'static str, count: u64, noun: &str, rest: &str) {
        self.facts.extend((count > 0).then(|| (name, counted(count, noun) + rest)));
    }

    /// Adds the first few of `facts` under one label, and says how many more there are.
    pub(crate) fn list(&mut self, name: &'static str, facts: &[impl Display]) {
        for fact in facts.iter().take(MAX_LISTED) {
            self.add(name, fact);
        }
        if facts.len() > MAX_LISTED {
            self.add(name, format_args!("and {} more", facts.len() - MAX_LISTED));
        }
    }

    pub(crate) fn count_erased(&mut self, count: u64) {
        self.count("erased", count, "payload", ", each by a record of the log's");
    }

    pub(crate) fn rest_on(&mut self, basis: &Basis) {
        let Basis { key, size, root, since, witnesses, .. } = basis;
        self.add("checkpoint", format_args!("size {size}, root {root}"));
        match since {
            Some(since) if since == size => self.add("same as", "the checkpoint that you gave"),
            Some(since) => self.add("extends", format_args!("the checkpoint of size {since} that you gave")),
            None => {}
        }
        self.add("key", key);
        self.list("unused key", &basis.unused_keys);
        self.list("not given", &basis.keys_not_given);
        self.caveats.extend((!basis.unused_keys.is_empty()).then_some(Caveat::UnusedKey));
        self.caveats.extend((!basis.keys_not_given.is_empty()).then_some(Caveat::KeyNotGiven));
        if !basis.unused_keys.is_empty() {
            self.headline +=
                &format!("; {} of the keys that you gave signed none of it", basis.unused_keys.len());
        }
        for Cosignature { witness, time } in witnesses.iter().flatten() {
            self.add("witness", format_args!("{witness} had seen it by {time:.0}"));
        }
        self.cite(basis);
    }

    /// Adds which key vouches for each cited step, and which citations prove nothing.
    fn cite(&mut self, Basis { citations, false_citations, unchecked_citations, .. }: &Basis) {
        let describe = |Cited { citation, key_given }: &Cited| {
            let Citation { index, key, node, revealed, .. } = citation;
            let fields: String =
                revealed.iter().map(|field| format!(", with its {}", field.name())).collect();
            let trust = if *key_given { "" } else { ", which you did not give" };
            let title = quoted(&node.header.title());
            format!("@{index} cites {title} ({:.12}){fields}, signed by {key}{trust}", node.id)
        };
        // Those that the verifier cannot rely on must not be hidden behind the others.
        let mut doubtful_first: Vec<_> = citations.iter().collect();
        doubtful_first.sort_by_key(|cited| cited.key_given);
        self.list("cited", &doubtful_first.into_iter().map(describe).collect::<Vec<_>>());
        let is_false = |index| format!("the proof in the citation @{index} does not hold");
        self.list(WARNING, &false_citations.iter().map(is_false).collect::<Vec<_>>());
        self.count("cited", *unchecked_citations, "more citation", ", not checked");
        self.caveats.extend((!citations.is_empty()).then_some(Caveat::Citations));
        self.caveats
            .extend(citations.iter().any(|cited| !cited.key_given).then_some(Caveat::CitedKeyNotGiven));
    }

    /// Adds each time that is known of `subject`, and how they disagree.
    pub(crate) fn date(&mut self, dated: &Dated, subject: &str) {
        if let Some(time) = dated.times.claimed {
            self.add("claimed", format_args!("{subject} happened at {time:.0}, by its own account"));
        }
        if let Some(time) = dated.times.sealed {
            self.add("sealed", format_args!("{subject} was signed at {time:.0}, by the log's clock"));
        }
        if let Some((time, by)) = dated.times.outside.zip(dated.outside_by.as_ref()) {
            self.add("outside", format_args!("{subject} existed by {time:.0}, by the clock of {by}"));
        }
        for discrepancy in &dated.discrepancies {
            self.add(WARNING, format_args!("{subject} was {discrepancy}"));
        }
        self.caveats.extend(dated.unchecked.then_some(Caveat::UncheckedTimes));
    }
}

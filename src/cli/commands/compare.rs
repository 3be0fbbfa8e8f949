use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::{Failure, Outcome, PeerFailures},
        node_text,
        notes::note,
        operands::{self, Keys},
        output::{Json, Output},
        place::Place,
    },
    error::Error,
    exchange::{self, Comparison, Relation},
    merkle::size::TreeSize,
    node::{Index, Node, counted},
};

/// Say whether this log is the same as another, ahead of it, behind it, or has diverged
#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("The other's verifier key, or a file of them [default: this log's]")))]
pub struct Compare {
    /// The log to compare with: its folder, its URL, or a file with one of its checkpoints
    #[arg(required_unless_present = "all")]
    other: Option<String>,
    /// Compare with each peer that `config peer` names, print a line for each, and fail unless all have the same steps
    #[arg(long, conflicts_with_all = ["other", "key"])]
    all: bool,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<&'a str>,
    relation: Relation,
    by_steps: bool,
    proven: bool,
    size: TreeSize,
    other_size: TreeSize,
    index: Option<Index>,
    other_index: Option<Index>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only_here: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only_there: Option<u64>,
    evidence: Option<PathBuf>,
}

impl Compare {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let reader = place.reader()?;
        let verdict = match &self.other {
            Some(other) => self.with_one(other, place, out),
            None => self.with_all(place, out),
        };
        if let unsealed @ 1.. = reader.size().0.saturating_sub(reader.latest_epoch().checkpoint.size().0) {
            note(format_args!(
                "This leaves out {} here; `stepseal seal` signs them.",
                counted(unsealed, "newer node")
            ));
        }
        verdict
    }

    fn with_one(&self, other: &str, place: &Place, out: &mut Output) -> Outcome {
        let reader = place.reader()?;
        let keys = self.keys.read()?;
        let file = Path::new(other);
        let comparison = match file == "-" || file.exists() && !file.is_dir() {
            true => exchange::compare_with_checkpoint(reader, &operands::evidence(file)?, &keys),
            false => exchange::compare(reader, &place.peer(other)?, &keys),
        };
        let comparison = comparison.map_err(|error| self.failure(error).about(other))?;
        let printed = self.report(None, &comparison, out);
        if comparison.is_by_steps && comparison.only.is_none() && !reader.is_reproducible() {
            note(
                "They were recorded separately, so their roots differ. Logs made with `init --reproducible` reach the same root.",
            );
        }
        if comparison.relation == Relation::Diverged { Err(Failure::Differs) } else { printed }
    }

    fn with_all(&self, place: &Place, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Failed<'a> {
            peer: &'a str,
            error: String,
        }

        let peers = place.peers(&[])?;
        let mut failures = PeerFailures::default();
        let mut all_agree = true;
        for known in &peers {
            let compare = || {
                let peer = place.known_peer(known)?;
                exchange::compare(place.reader()?, &peer, &known.keys)
                    .map_err(|error| self.evidence.failure(error))
            };
            match compare() {
                Ok(comparison) => {
                    all_agree &= comparison.relation == Relation::Same;
                    self.report(Some(&known.name), &comparison, out)?;
                }
                Err(failure) => match failures.note(&known.name, failure)? {
                    error if self.json.wanted => out.json(&Failed { peer: &known.name, error })?,
                    _ => out.line(format_args!("{}: not compared", known.name))?,
                },
            }
        }
        failures.end(peers.len())?;
        if all_agree { Ok(()) } else { Err(Failure::Differs) }
    }

    fn failure(&self, error: Error) -> Failure {
        match error {
            Error::Verify(_) => Failure::with_hint_if_unsigned(error),
            error => self.evidence.failure(error),
        }
    }

    /// Prints a comparison, in one line if it is with a named `peer`, and keeps any proof of a fork.
    fn report(&self, peer: Option<&str>, comparison: &Comparison, out: &mut Output) -> Outcome {
        let written = comparison.fork.as_ref().map(|proof| self.evidence.write(proof));
        let printed = match (self.json.wanted, peer) {
            (true, _) => print_json(peer, comparison, written.clone().and_then(Result::ok), out),
            (false, Some(peer)) => out.line(format_args!("{peer}: {}", verdict(comparison))),
            (false, None) => print(comparison, out),
        };
        if let Some(written) = written {
            note(format_args!("One key signed both. {}", EvidenceFile::announcement(written)));
        }
        printed
    }
}

fn print_json(
    peer: Option<&str>,
    comparison: &Comparison,
    evidence: Option<PathBuf>,
    out: &mut Output,
) -> Outcome {
    let &Comparison { relation, is_by_steps, is_proven, sizes: [size, other_size], parting, .. } = comparison;
    let [index, other_index] = [0, 1].map(|side| parting.map(|indexes| indexes[side]));
    let [only_here, only_there] = [0, 1].map(|side| comparison.only.map(|counts| counts[side]));
    let report = Report {
        peer,
        only_here,
        only_there,
        relation,
        by_steps: is_by_steps,
        proven: is_proven,
        size,
        other_size,
        index,
        other_index,
        evidence,
    };
    let [here, there] = comparison
        .nodes
        .each_ref()
        .map(|nodes| nodes.iter().map(Node::to_json).collect::<Vec<_>>().join(","));
    out.json_with(&report, "nodes", &format!(r#"{{"here":[{here}],"there":[{there}]}}"#))
}

fn verdict(comparison: &Comparison) -> String {
    let [here, there] = comparison.sizes.map(|size| counted(size.0, "node"));
    let sizes = format!("{here} here, {there} there");
    if let Some(only) = comparison.only {
        let [here, there] = only.map(|count| counted(count, "step"));
        return match comparison.relation {
            Relation::Same => format!("same steps: {sizes}"),
            Relation::Ahead => format!("ahead: the other log lacks {here}"),
            Relation::Behind => format!("behind: this log lacks {there}"),
            Relation::Diverged => format!("diverged: this log lacks {there}, and the other lacks {here}"),
        };
    }
    match (comparison.relation, comparison.is_by_steps, comparison.parting) {
        (Relation::Same, false, _) => format!("same: both have {here}, and one root"),
        (Relation::Same, true, _) => format!("same steps: {sizes}"),
        (Relation::Ahead, false, _) => format!("ahead: {sizes}"),
        (Relation::Ahead, true, _) => format!("ahead: the same steps, and then more here; {sizes}"),
        (Relation::Behind, false, _) if !comparison.is_proven => format!(
            "behind, by size alone: {sizes}; only its folder, its URL or a consistency proof shows that it extends this log"
        ),
        (Relation::Behind, false, _) => format!("behind: {sizes}"),
        (Relation::Behind, true, _) => format!("behind: the same steps, and then more there; {sizes}"),
        (Relation::Diverged, _, None) => format!("diverged: {sizes}; a checkpoint alone cannot tell where"),
        (Relation::Diverged, _, Some([ours, theirs])) if ours == theirs => {
            format!("diverged at @{ours}: {sizes}")
        }
        (Relation::Diverged, _, Some([ours, theirs])) => {
            format!("diverged at @{ours} here and @{theirs} there: {sizes}")
        }
    }
}

fn print(comparison: &Comparison, out: &mut Output) -> Outcome {
    out.line(verdict(comparison))?;
    for (number, (side, nodes)) in ["here", "there"].into_iter().zip(&comparison.nodes).enumerate() {
        nodes.iter().try_for_each(|node| out.line(format_args!("{side:<7}{}", node_text::line(node))))?;
        if let Some(more @ 1..) = comparison.only.map(|only| only[number].saturating_sub(nodes.len() as u64))
        {
            out.line(format_args!("{side:<7}… and {more} more"))?;
        }
        if nodes.is_empty() && comparison.parting.is_some() {
            out.line(format_args!(
                "{side:<7}(its nodes could not be read; a server shows them for a token)"
            ))?;
        }
    }
    Ok(())
}

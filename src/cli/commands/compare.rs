use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::{Failure, Outcome},
        node_text,
        notes::note,
        operands::{self, Keys},
        output::{Json, Output},
        place::Place,
    },
    exchange::{self, Comparison, Relation},
    merkle::size::TreeSize,
    node::{Index, Node, counted},
};

/// Say whether this log is the same as another, ahead of it, behind it, or has diverged
#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("The other's verifier key, or a file of them [default: this log's]")))]
pub struct Compare {
    /// The log to compare with: its folder, its URL, or a file with one of its checkpoints
    other: String,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Report {
    relation: Relation,
    by_steps: bool,
    proven: bool,
    size: TreeSize,
    other_size: TreeSize,
    index: Option<Index>,
    other_index: Option<Index>,
    evidence: Option<PathBuf>,
}

impl Compare {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let reader = place.reader()?;
        let keys = self.keys.read()?;
        let file = Path::new(&self.other);
        let comparison = match file == "-" || file.exists() && !file.is_dir() {
            true => exchange::compare_with_checkpoint(reader, &operands::evidence(file)?, &keys),
            false => exchange::compare(reader, &place.peer(&self.other)?, &keys),
        };
        let comparison =
            comparison.map_err(|error| Failure::with_hint_if_unsigned(error).about(&self.other))?;
        let written = comparison.fork.as_ref().map(|proof| self.evidence.write(proof));
        let printed = match self.json.wanted {
            true => print_json(&comparison, written.clone().and_then(Result::ok), out),
            false => print(&comparison, out),
        };
        if let Some(written) = written {
            note(format_args!("One key signed both. {}", EvidenceFile::announcement(written)));
        }
        if comparison.is_by_steps && !reader.is_reproducible() {
            note(
                "They were recorded separately, so their roots differ. Logs made with `init --reproducible` reach the same root.",
            );
        }
        if let unsealed @ 1.. = reader.size().0.saturating_sub(comparison.sizes[0].0) {
            note(format_args!(
                "This leaves out {} here; `stepseal seal` signs them.",
                counted(unsealed, "newer node")
            ));
        }
        if comparison.relation == Relation::Diverged { Err(Failure::Differs) } else { printed }
    }
}

fn print_json(comparison: &Comparison, evidence: Option<PathBuf>, out: &mut Output) -> Outcome {
    let &Comparison { relation, is_by_steps, is_proven, sizes: [size, other_size], parting, .. } = comparison;
    let [index, other_index] = [0, 1].map(|side| parting.map(|indexes| indexes[side]));
    let report = Report {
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

fn print(comparison: &Comparison, out: &mut Output) -> Outcome {
    let [here, there] = comparison.sizes.map(|size| counted(size.0, "node"));
    let sizes = format!("{here} here, {there} there");
    out.line(match (comparison.relation, comparison.is_by_steps, comparison.parting) {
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
        (Relation::Diverged, _, Some([ours, theirs])) if ours == theirs => format!("diverged at @{ours}: {sizes}"),
        (Relation::Diverged, _, Some([ours, theirs])) => format!("diverged at @{ours} here and @{theirs} there: {sizes}"),
    })?;
    for (side, nodes) in ["here", "there"].into_iter().zip(&comparison.nodes) {
        nodes.iter().try_for_each(|node| out.line(format_args!("{side:<7}{}", node_text::line(node))))?;
        if nodes.is_empty() && comparison.parting.is_some() {
            out.line(format_args!(
                "{side:<7}(its nodes could not be read; a server shows them for a token)"
            ))?;
        }
    }
    Ok(())
}

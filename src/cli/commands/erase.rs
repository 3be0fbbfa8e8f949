//! `erase` and `prune`.

use std::path::PathBuf;

use indicatif::HumanBytes;

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        output::{Json, Output, confirm},
        place::Place,
        writing::Who,
    },
    erasure::{Erased, LockedCopy, Preview, Selection},
    error::ErasureError,
    ingest::Input,
    log::Age,
    node::{Field, Time, counted},
};

/// Remove payloads for good, and record that; ids, roots and proofs stay valid
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Erase {
    /// The nodes whose payloads to erase: ids, @INDEXes, keys or tags
    #[arg(value_name = "NODE", group = "what")]
    nodes: Vec<String>,
    /// Erase the payloads of all of this run's own nodes
    #[arg(long, group = "what")]
    run: Option<String>,
    /// Erase only payloads with this text, in any case or encoding that `search` finds; alone, in the whole log
    #[arg(long, value_name = "TEXT", group = "what", allow_hyphen_values = true)]
    containing: Vec<String>,
    /// Read --containing texts from this file, one per line (- for standard input), to keep them out of shell history
    #[arg(long, value_name = "FILE", group = "what")]
    containing_file: Option<PathBuf>,
    /// The reason for the erasure; it is recorded, so leave out the text that is being erased
    #[arg(long, value_name = "TEXT", required_unless_present = "finish")]
    reason: Option<String>,
    /// Erase nothing new, and only remove the data that unfinished erasures left behind
    #[arg(long, group = "what", conflicts_with_all = ["nodes", "run", "containing", "containing_file", "reason", "fields"])]
    finish: bool,
    #[command(flatten)]
    terms: ErasureOptions,
}

/// Erase the payloads of old nodes, except held nodes, nodes that were ever tagged, and current pages
#[derive(clap::Args)]
pub struct Prune {
    /// Prune the nodes that were sealed at least this long ago, such as 90d
    #[arg(long, value_name = "AGE", value_parser = Age::parse_unambiguous)]
    older_than: Age,
    /// The reason to record for the pruning [default: one that states the age]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    terms: ErasureOptions,
}

#[derive(clap::Args)]
struct ErasureOptions {
    /// The payloads to erase in each node: input, output, meta [default: all three]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    fields: Vec<Field>,
    #[command(flatten)]
    who: Who,
    /// Erase even nodes within the `config retain` period; this is recorded permanently, and audits report it
    #[arg(long)]
    despite_retention: bool,
    /// Confirm that the system clock is right, although it is far past the time at which the nodes were sealed
    #[arg(long)]
    confirm_clock: bool,
    /// Erase without showing a preview or asking for confirmation
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    json: Json,
}

impl Erase {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { nodes, run, mut containing, containing_file, reason, finish, terms } = self;
        if finish {
            return announce(&place.erasures().finish()?, terms.json, out);
        }
        containing.extend(
            containing_file.map(|file| Input::open(&file)?.read_lines()).transpose()?.into_iter().flatten(),
        );
        terms.erase(
            Selection { nodes, run, containing, ..Selection::default() },
            reason.unwrap_or_default(),
            place,
            out,
        )
    }
}

impl Prune {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let reason = self.reason.unwrap_or_else(|| format!("payloads are kept for {:#}", self.older_than));
        self.terms.erase(
            Selection { older_than: Some(self.older_than), ..Selection::default() },
            reason,
            place,
            out,
        )
    }
}

impl ErasureOptions {
    fn erase(self, what: Selection, reason: String, place: &Place, out: &mut Output) -> Outcome {
        let Self { fields, despite_retention, confirm_clock, .. } = self;
        let mut what = Selection { fields, despite_retention, confirm_clock, ..what };
        let preview = place.erasures().preview(&what)?;
        if !self.yes {
            print(&preview, self.json, out).and_then(|()| out.flush())?;
        }
        warn(&preview, place)?;
        if !self.yes {
            note_not_searched(&preview.not_searched);
            if preview.nodes == 0 {
                return Ok(());
            }
            confirm("nothing was erased")?;
            // Nodes that were appended after the preview must not be erased.
            what.through = Some(preview.through);
        }
        announce(&place.erasures().erase(&what, &reason, Some(&self.who.name()))?, self.json, out)
    }
}

fn print(preview: &Preview, json: Json, out: &mut Output) -> Outcome {
    if json.wanted {
        return out.json(preview);
    }
    preview.examples.iter().try_for_each(|example| out.line(example))?;
    match preview.nodes - preview.examples.len() as u64 {
        0 => {}
        more => out.line(format_args!("… and {more} more"))?,
    }
    let nodes = counted(preview.nodes, "node");
    let segments = counted(preview.segments, "segment");
    out.line(format_args!("{nodes} in {segments} would lose payloads."))?;
    preview.cutoff.map_or(Ok(()), |cutoff| out.line(describe_cutoff(cutoff)))
}

fn describe_cutoff(cutoff: Time) -> String {
    format!("The cut-off is {cutoff:.0}: nodes that were sealed after it are kept.")
}

fn note_not_searched(forms: &[String]) {
    if !forms.is_empty() {
        note(format_args!("Not looked into: {}.", forms.join("; ")));
    }
}

/// Warns that erased payloads remain in objects that their bucket has locked, if any do.
pub(super) fn warn_of_locked(copies: &[LockedCopy]) {
    if let Some(last) = copies.iter().max_by_key(|copy| (copy.until.is_none(), copy.until)) {
        note(format_args!(
            "warning: erased payloads remain in {}, of which {last}. A later `archive` or `prune` deletes each \
             once it is free; `stepseal status` lists them.",
            counted(copies.len() as u64, "locked object")
        ));
    }
}

fn warn(preview: &Preview, place: &Place) -> Outcome {
    if preview.spared > 0 {
        note(format_args!("Spared for a hold, a tag or a page: {}.", counted(preview.spared, "old node")));
    }
    if let Some(epoch) = preview.delayed_by {
        note(format_args!("warning: {}.", ErasureError::DoubtfulTime(epoch)));
    }
    if preview.despite_retention {
        note("warning: this is within the log's retention period, and every audit will report it.");
    }
    for run in &preview.runs_within {
        note(format_args!(
            "warning: the run {run:?} has steps that ran within this one. Erase it with its own `--run`."
        ));
    }
    if !preview.unmatched.is_empty() {
        let (first, rest) = preview.unmatched.split_at(preview.unmatched.len().min(20));
        let places: Vec<_> = first.iter().map(usize::to_string).collect();
        let more = if rest.is_empty() { String::new() } else { format!(", or {} more", rest.len()) };
        note(format_args!(
            "No payload has these of your texts, counted from 1: {}{more}.",
            places.join(", ")
        ));
    }
    if !preview.permanent.is_empty() {
        let nodes: Vec<_> = preview.permanent.iter().map(|index| format!("@{index}")).collect();
        note(format_args!(
            "warning: it stays in {}, in a header or an adoption record. Those are permanent.",
            nodes.join(", ")
        ));
    }
    if preview.nodes > 0 && place.is_reproducible()? {
        note("warning: this log is reproducible, so an erased payload can still be guessed from its hash.");
    }
    Ok(())
}

fn announce(erased: &Erased, json: Json, out: &mut Output) -> Outcome {
    warn_of_locked(&erased.locked);
    if json.wanted {
        return out.json(erased);
    }
    let nodes = counted(erased.nodes, "node");
    match erased.records[..] {
        [] if erased.locked.is_empty() && erased.rewritten == 0 => {
            note("Nothing new was erased, and no earlier erasure is unfinished.")
        }
        [] => note("Nothing new was erased."),
        [record] => note(format_args!("Erased payloads of {nodes}, as node @{record} records.")),
        [first, .., last] => {
            note(format_args!("Erased payloads of {nodes}, as the nodes @{first} to @{last} record."))
        }
    }
    if let Some(cutoff) = erased.cutoff {
        note(describe_cutoff(cutoff));
    }
    note_not_searched(&erased.not_searched);
    if erased.rewritten + erased.set_aside > 0 {
        let rewritten = counted(erased.rewritten, "segment");
        let set_aside = counted(erased.set_aside, "set-aside file");
        note(format_args!("Rewrote {rewritten} and deleted {set_aside}."));
        if erased.cutoff.is_some() {
            announce_sizes(erased);
        }
        note(
            "Replicas follow when they pull. Earlier backups, archives, exports and bundles are beyond its reach.",
        );
    }
    Ok(())
}

fn announce_sizes(&Erased { bytes_before, bytes_after, .. }: &Erased) {
    let [before, after] = [bytes_before, bytes_after].map(HumanBytes);
    if bytes_after < bytes_before {
        note(format_args!("Those segments took {before}, and now take {after}."));
    } else {
        note(format_args!(
            "No space was freed: those segments grew from {before} to {after}. Each erased payload leaves a \
             32-byte hash, and these payloads took less than that."
        ));
    }
}

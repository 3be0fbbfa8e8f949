//! `snapshot` and `snapshots`, and choosing one for evidence.

use crate::{
    cli::{
        failure::Outcome,
        notes::note,
        output::{Json, Output},
        place::Place,
        writing::WritingOptions,
    },
    node::counted,
    snapshot::Coverage,
    verify::{Snapshot, Sort},
};

/// Take a snapshot: append a root hash of the current state of every run, tag and page, so that it is signed
#[derive(clap::Args)]
pub struct Take {
    /// A name for the snapshot, which can also be referred to as @INDEX
    name: Option<String>,
    #[command(flatten)]
    options: WritingOptions,
}

impl Take {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let snapshot = place.snapshots().take(self.name.as_deref())?;
        self.options.finish(place, print(&snapshot, self.options.json, out), out)
    }
}

/// List the snapshots, oldest first
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    json: Json,
}

impl List {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        out.list("snapshots", &place.snapshots().list()?, |snapshot, out| print(snapshot, self.json, out))
    }
}

fn print(
    snapshot @ Snapshot { index, id, name, time, size, .. }: &Snapshot,
    json: Json,
    out: &mut Output,
) -> Outcome {
    if json.wanted {
        return out.json(snapshot);
    }
    let time = time.map(|time| format!("{time:.0}  ")).unwrap_or_default();
    let name = name.as_deref().unwrap_or_default();
    out.line(format!("{id:.12}  @{index:<4} {time}of {}  {name}", counted(size.0, "node")).trim_end())
}

/// Returns the id of the snapshot to prove a run, tag or page against, and warns if it leaves out later nodes.
pub fn choose(place: &Place, sort: Sort, name: &str, at: Option<String>) -> Outcome<String> {
    let why = if at.is_some() { "" } else { ", and no newer one can be taken here" };
    let Coverage { snapshot, left_out } = place.snapshots().covering(sort, name, at.as_deref())?;
    if left_out > 0 {
        let index = snapshot.index;
        let later = counted(left_out, "later node");
        note(format_args!("warning: the snapshot @{index} leaves out {later} of {name:?}{why}."));
    }
    Ok(snapshot.id.to_string())
}

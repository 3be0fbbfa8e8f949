//! Downloads of proofs, bundles and nodes. Evidence covers only what is sealed already, since the viewer neither seals
//! nor takes snapshots.

use crate::{anchors::with_times, merkle::size::TreeSize};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    frame::Reply,
    site::{Site, View},
};
use crate::{
    api::{Answers, Local, lists::Show},
    error::{Error, LookupError, Result},
    history::{self, Reveal},
    html::prose,
    log::FolderReader,
    node::{Field, Index},
    snapshot,
    verify::{Checkpoint, Snapshot, Sort},
    witness,
};

fn covering(reader: &FolderReader, index: Index) -> Result<Checkpoint> {
    let latest = reader.latest_epoch().checkpoint;
    witness::best_cosigned(reader, reader.size_to_prove(index)?.min(latest.size()), latest)
}

fn is_sealed(reader: &FolderReader, index: Index) -> bool {
    index.0 < reader.latest_epoch().checkpoint.size().0
}

fn fields(payloads: bool) -> Vec<Field> {
    if payloads { Field::ALL.into() } else { Vec::new() }
}

/// Returns the words in a file's name that say what it discloses.
fn contents(payloads: bool) -> &'static str {
    if payloads { "with-payloads" } else { "headers-only" }
}

/// Renders a button that downloads the evidence with headers only and, if the visitor may see payloads, another that
/// includes every payload.
fn buttons(at: &Local<'_>, name: &str, address: impl Fn(bool) -> String) -> Markup {
    html! {
        a.button href=(address(false)) { "Download " (name) }
        @if at.sees_payloads { a.button href=(address(true)) aria-label={ "Download " (name) " with payloads" } { "with payloads" } }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Proof {
    node: u64,
    payloads: bool,
}

pub(super) fn of_step(at: &Local<'_>, index: Index) -> Markup {
    html! {
        @if is_sealed(at.reader, index) {
            p.muted { (prose("Anyone with the log's key can check it: `stepseal verify FILE --key VKEY`.")) }
            div.actions { (buttons(at, "proof", |payloads| Proof { node: index.0, payloads }.address())) }
        } @else {
            p.notice.warm { (prose("No signature covers this step yet. `stepseal seal` signs it.")) }
        }
    }
}

impl View for Proof {
    const NAME: &str = "proof";

    fn needs_payloads(&self) -> bool {
        self.payloads
    }

    fn show(&self, &Local { reader, .. }: &Local<'_>, _: &Site) -> Result<Reply> {
        let at =
            with_times(reader, covering(reader, Index(self.node))?, TreeSize(self.node.saturating_add(1)))?;
        let proof = reader.prove(Index(self.node), &fields(self.payloads), &at)?;
        Ok(Reply::File(
            format!("step-{}-{}.tlog-proof", self.node, contents(self.payloads)),
            proof.to_string().into(),
        ))
    }
}

/// The download of a bundle: a whole run as of a snapshot or, with no snapshot, the run's head and all its causes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bundle {
    run: String,
    snapshot: Option<u64>,
    payloads: bool,
}

fn head_of(reader: &FolderReader, run: &str) -> Result<Index> {
    reader.head(run)?.ok_or_else(|| Error::Lookup(LookupError::NoRun(run.into())))
}

pub(super) fn of_run(at: &Local<'_>, run: &str) -> Result<Markup> {
    let reader = at.reader;
    let head = head_of(at.reader, run)?;
    let last = snapshot::last(reader, reader.latest_epoch().checkpoint.size().0)?;
    let snapshot = last.filter(|last| head.0 < last.size.0).map(|Snapshot { index, .. }| index.0);
    let address = |payloads| Bundle { run: run.into(), snapshot, payloads }.address();
    Ok(html! {
        @if snapshot.is_some() {
            (buttons(at, "run's bundle", address))
        } @else if is_sealed(reader, head) {
            (buttons(at, "bundle", address))
            span.muted { (prose("It has the last step and its causes. After `stepseal snapshot` it proves the whole run.")) }
        }
    })
}

impl View for Bundle {
    const NAME: &str = "bundle";

    fn needs_payloads(&self) -> bool {
        self.payloads
    }

    fn show(&self, &Local { reader, .. }: &Local<'_>, _: &Site) -> Result<Reply> {
        let head = head_of(reader, &self.run)?;
        let reveal = Reveal { fields: fields(self.payloads), ..Reveal::default() };
        let mut bundle = Vec::new();
        match self.snapshot.map(|index| snapshot::find(reader, &format!("@{index}"))).transpose()? {
            Some(snapshot) => history::bundle_run(
                reader,
                &snapshot::subject(reader, Sort::Run, &self.run)?,
                &snapshot,
                &reveal,
                &covering(reader, snapshot.index)?,
                &mut bundle,
            ),
            None => history::bundle_causes(reader, head, &reveal, &covering(reader, head)?, &mut bundle),
        }?;
        let name: String =
            self.run.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        Ok(Reply::File(format!("run-{name}-to-{head}-{}.bundle", contents(self.payloads)), bundle))
    }
}

/// The download of a step as JSON, exactly as `show --json` prints it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Json {
    pub node: u64,
}

impl View for Json {
    const NAME: &str = "json";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let node = at.one(&Show { node: at.reader.id_at(Index(self.node))?.to_string() })?;
        Ok(Reply::File(
            format!("step-{}-{}.json", self.node, contents(at.sees_payloads)),
            (node.to_json() + "\n").into(),
        ))
    }
}

//! The overview page, which summarises the log and what is known of its health.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    audit::section,
    frame::{Reply, Tab, first_steps},
    run_table,
    site::{Site, View},
};
use crate::{
    api::Local,
    audit, erasure,
    error::{Fault, Result},
    html::{many, number, plain, prose, when},
    log::{FolderReader, Role},
    node::Time,
    witness,
};

const CHARTED_EPOCHS: u64 = 32;
const RECENT_RUNS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Overview {}

impl View for Overview {
    const NAME: &str = "";

    fn show(&self, at: &Local<'_>, site: &Site) -> Result<Reply> {
        let reader = at.reader;
        let epoch = at.reader.latest_epoch();
        let key = at.reader.key();
        let size = reader.size().0;
        let sealed = epoch.checkpoint.size().0;
        let main = html! {
            h1 { (plain(key.origin())) }
            @if let Some(damage) = reader.damage() { p.notice.bad role="alert" { (prose(&damage.to_string())) } }
            @if erasure::unfinished_reason(reader)?.is_some() { p.notice.warm { (prose("An erasure is unfinished. `stepseal erase --finish` completes it.")) } }
            @if reader.is_locked() { p.notice.warm { "The log is encrypted and its secret is not here, so payloads are withheld." } }
            (or_damage(role(reader))?)
            @if size == 0 && audit::last(at.log, reader)?.is_none() { (first_steps()) } @else { (section(at, site)?) }
            div.cards {
                section.card {
                    h2 { "Latest checkpoint" }
                    dl.facts {
                        dt { "Nodes" }
                        dd { (number(sealed)) " sealed" @if size > sealed { ", and " (number(size - sealed)) " not yet" } }
                        dt { "Epoch" } dd { (number(epoch.number)) ", sealed " (when(epoch.time)) }
                        dt { "Root" } dd { code { (epoch.checkpoint.root()) } }
                        dt { "Key" } dd { code { (plain(&key.to_string())) } }
                    }
                    (or_damage(holds(reader))?)
                    p.muted { "That is the key which the log names. An auditor should get it another way." }
                }
                section.card { h2 { "Epochs over time" } (or_damage(chart(reader))?) }
                section.card { h2 { "Witnesses" } (witnesses(reader)?) }
                section.card { h2 { "Storage" } (or_damage(storage(reader))?) }
            }
            @if size > 0 { h2 { "Latest runs" } (or_damage(run_table::latest(at, RECENT_RUNS))?) }
        };
        Ok(Reply::Page(Tab::Overview, key.origin().into(), main))
    }
}

/// Returns a part of the page or, if damage kept it from being rendered, a notice of the damage. The rest of the page
/// is needed most when the log is damaged.
fn or_damage(part: Result<Markup>) -> Result<Markup> {
    match part {
        Err(error) if error.fault() == Fault::Check => {
            Ok(html! { p.notice.bad role="alert" { (prose(&error.to_string())) } })
        }
        part => part,
    }
}

fn holds(reader: &FolderReader) -> Result<Markup> {
    let count = erasure::holds(reader)?.len() as u64;
    Ok(html! { @if count > 0 { dl.facts { dt { "Legal holds" } dd { "on " (many(count, "run")) } } } })
}

/// Renders a notice if the folder is a copy or a replica. It fails for a primary that has been rolled back.
fn role(reader: &FolderReader) -> Result<Markup> {
    let role = reader.role()?;
    let lag = reader.lag()?;
    Ok(html! {
        @if role != Role::Primary {
            p.notice {
                "This folder is a " (role.name()) " of the log."
                @if let Some(lag) = lag { " It is behind " (plain(&lag.to_string())) "." }
            }
        }
    })
}

/// Draws a chart of the log's size over time, from a sample of its epochs.
fn chart(reader: &FolderReader) -> Result<Markup> {
    let last = reader.latest_epoch().number;
    let steps = last.min(CHARTED_EPOCHS);
    let points: Vec<(Time, u64)> = (0..=steps)
        .map(|n| reader.epoch_summary(n * last / steps.max(1)).map(|(time, size, _)| (time, size.0)))
        .collect::<Result<_>>()?;
    let (start, _) = points[0];
    let (end, size) = points[steps as usize];
    let placed = points.iter().map(|&(time, nodes)| {
        let along = (time.0 as f64 - start.0 as f64) / (end.0 as f64 - start.0 as f64).max(1.0);
        (
            (4.0 + 472.0 * along.clamp(0.0, 1.0)).round(),
            (124.0 - 104.0 * nodes as f64 / size.max(1) as f64).round(),
        )
    });
    let curve: String = placed.clone().map(|(x, y)| format!("H{x}V{y}")).collect();
    let label = format!("{} in {}", many(size, "node"), many(last, "epoch"));
    Ok(html! {
        svg.chart viewBox="0 0 480 144" role="img" aria-label=(label) {
            path.area d={ "M4 124" (curve) "V124z" } {}
            path.curve d={ "M4 124" (curve) } {}
            @for (x, y) in placed { circle cx=(x) cy=(y) r="2.5" {} }
            text x="476" y="11" text-anchor="end" { (label) }
            text x="4" y="141" { (format!("{start:.0}")) }
            text x="476" y="141" text-anchor="end" { (format!("{end:.0}")) }
        }
    })
}

fn witnesses(reader: &FolderReader) -> Result<Markup> {
    let all = witness::list(reader)?;
    Ok(html! {
        @if all.is_empty() {
            p.muted { (prose("None. Without one, the key's holder could show others another history. `stepseal witness add` names one.")) }
        }
        dl.facts {
            @for (witness, last) in &all {
                dt { (plain(witness.key.name())) }
                dd {
                    @match last.as_ref().and_then(|last| Some((last.size(), last.cosignature(&witness.key).ok()??))) {
                        Some((size, signed)) => { "cosigned " (many(size.0, "node")) " at " (when(signed.time)) }
                        None => { "has cosigned nothing yet" }
                    }
                }
            }
        }
    })
}

fn storage(reader: &FolderReader) -> Result<Markup> {
    let usage = reader.storage()?;
    Ok(html! {
        table.counts {
            tr { th { "Tier" } th { "Nodes" } th { "Segments" } th { "Size" } }
            @for (name, tier) in [("Hot", usage.hot), ("Cold", usage.cold), ("Only in the archive", usage.evicted)] {
                tr { td { (name) } td { (number(tier.nodes)) } td { (number(tier.segments)) } td { (ByteSize(tier.bytes)) } }
            }
            tr { td { "Indexes" } td {} td {} td { (ByteSize(usage.index_bytes)) } }
        }
        @if let Some(archive) = &usage.archive { p.muted { (many(archive.nodes, "node")) " are in " code { (plain(&archive.url.to_string())) } } }
    })
}

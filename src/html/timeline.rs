//! A timeline of steps, from the times that their producers claimed.

use maud::{Markup, html};

use crate::node::{Node, Time};

/// Returns a step's duration in seconds: `meta.seconds` from a recorder, or else the time until a span's
/// `meta.end_time`.
pub(crate) fn duration_of(node: &Node) -> Option<f64> {
    let meta = node.meta()?;
    let until_end = || Some(seconds(node.header.time?, meta.get("end_time")?.as_str()?.parse().ok()?));
    meta.get("seconds")
        .and_then(|took| took.as_f64())
        .or_else(until_end)
        .filter(|took| (0.0..1e9).contains(took))
}

fn seconds(from: Time, to: Time) -> f64 {
    (i128::from(to.0) - i128::from(from.0)) as f64 / 1e9
}

pub(crate) fn spelled(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// The span of time that a graph's steps cover, which is the scale for their duration bars.
pub(super) struct Timeline {
    start: Time,
    pub seconds: f64,
}

impl Timeline {
    /// Returns the timeline of the steps, or `None` if they have no times or almost the same time, as when an import
    /// gave them all its own.
    pub fn of(steps: &[Node]) -> Option<Self> {
        let start = steps.iter().filter_map(|step| step.header.time).min()?;
        let least = if steps.iter().any(|step| duration_of(step).is_some()) { 0.0 } else { 0.05 };
        let ends = steps
            .iter()
            .filter_map(|step| Some(seconds(start, step.header.time?) + duration_of(step).unwrap_or(0.0)));
        Some(Self { start, seconds: ends.fold(0.0, f64::max) }).filter(|line| line.seconds > least)
    }

    pub fn bar(&self, step: &Node) -> Markup {
        let start = step.header.time.map(|time| seconds(self.start, time));
        let took = duration_of(step);
        let percent =
            |seconds: f64, least: f64| format!("{:.2}%", (seconds / self.seconds * 98.0).max(least));
        html! {
            svg.bar aria-hidden="true" {
                @if let Some(start) = start {
                    rect x=(percent(start, 0.0)) y="11" width=(percent(took.unwrap_or(0.0), 2.0)) height="10" rx="2" {}
                }
            }
            span.took { (took.map(spelled).unwrap_or_default()) }
        }
    }
}

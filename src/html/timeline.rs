//! A timeline of steps, from the times that their producers claimed.

use maud::{Markup, html};

use crate::{
    node::{Measures, Node, Time, measures::Interval},
    report::figures::duration,
};

/// The span of time that a graph's steps cover, which is the scale for their duration bars.
pub(super) struct Timeline {
    start: Time,
    pub seconds: f64,
}

impl Timeline {
    /// Returns the timeline of the steps, or `None` if they have no times of their own.
    pub fn of<'a>(steps: impl Iterator<Item = &'a Node>) -> Option<Self> {
        let mut interval = Interval::default();
        for step in steps {
            interval.add(&step.measures());
        }
        Some(Self { start: interval.start()?, seconds: interval.seconds()? })
    }

    /// Renders a step's duration and, if it is one of the timeline's steps, its bar.
    pub fn bar(&self, step: &Node, is_on_it: bool) -> Markup {
        let Measures { start, seconds: took, .. } = step.measures();
        let start = start.filter(|_| is_on_it).map(|time| time.seconds_after(self.start));
        let percent =
            |seconds: f64, least: f64| format!("{:.2}%", (seconds / self.seconds * 98.0).max(least));
        html! {
            svg.bar aria-hidden="true" {
                @if let Some(start) = start {
                    rect x=(percent(start, 0.0)) y="11" width=(percent(took.unwrap_or(0.0), 2.0)) height="10" rx="2" {}
                }
            }
            span.took { (took.map(duration).unwrap_or_default()) }
        }
    }
}

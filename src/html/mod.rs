//! HTML rendering for the viewer and the auditor's report. Stored text goes through the template's escaping, and is
//! never put in a style, a script or a bare URL.

pub(crate) mod gist;
pub(crate) mod graph;
mod report;
pub(crate) mod step;
pub(crate) mod text;
mod timeline;
pub(crate) mod value;

use maud::{DOCTYPE, Markup, html};

use crate::node::Time;
pub(crate) use crate::report::figures::{many, number};
pub(crate) use text::plain;

pub use report::{Report, ReportOutcome};

pub(crate) const STYLE: &str = include_str!("style.css");

pub(crate) fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (plain(title)) " · Stepseal" }
            }
            body { (body) }
        }
    };
    page.into_string()
}

/// Renders one of Stepseal's own messages, showing the parts in backticks as code.
pub(crate) fn prose(text: &str) -> Markup {
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (plain(part)) } } @else { (plain(part)) }
        }
    }
}

pub(crate) fn when(time: Time) -> Markup {
    html! { time datetime=(format!("{time:.3}")) { (format!("{time:.0}").replace('T', " ").replace('Z', " UTC")) } }
}

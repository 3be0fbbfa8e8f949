//! HTML rendering for the viewer and the auditor's report. Stored text goes through the template's escaping, and is
//! never put in a style, a script or a bare URL.

pub(crate) mod graph;
mod report;
pub(crate) mod step;
pub(crate) mod timeline;
pub(crate) mod value;

use maud::{DOCTYPE, Markup, html};

use crate::node::{Time, acts_on_terminal};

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

/// Returns stored text with escapes for the characters that would be invisible or would reorder the text around them.
pub(crate) fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match acts_on_terminal(c) && !matches!(c, '\n' | '\r' | '\t') {
            true => shown.extend(c.escape_unicode()),
            false => shown.push(c),
        }
    }
    shown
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

/// Formats a number with thousands separators, as in `12,345`.
pub(crate) fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// Formats a count with its noun, in the plural if need be, as in `12,345 steps`.
pub(crate) fn many(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

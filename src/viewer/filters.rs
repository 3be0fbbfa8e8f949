//! The fields of a form that choose among steps.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::site::given;
use crate::{
    error::Result,
    history::Filter,
    node::{HeaderFilter, Invalid, Status, Time, TimeSpan},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Filters {
    pub agent: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub status: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub writer: Option<String>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

impl Filters {
    /// Returns the filter that the fields describe. It fails if one of them is malformed.
    pub fn parse(&self) -> Result<Filter> {
        // The space around a name is usually a slip, but a stored name may have it too.
        let names = |field: &Option<String>| {
            given(field)
                .into_iter()
                .flat_map(|name| [name.into(), field.clone().unwrap_or_default()])
                .collect()
        };
        let headers = HeaderFilter {
            agents: names(&self.agent),
            kinds: names(&self.kind),
            names: names(&self.name),
            writers: names(&self.writer),
            status: given(&self.status).map(status_of).transpose()?,
            since: given(&self.since).map(span_of).transpose()?.map(|span| span.first),
            until: given(&self.until).map(span_of).transpose()?.map(|span| span.last),
        };
        if headers.since.zip(headers.until).is_some_and(|(since, until)| since > until) {
            return Err(Invalid::field("since", "is later than `until`, so nothing can match").into());
        }
        Ok(Filter {
            headers,
            conditions: given(&self.condition).map(str::parse).into_iter().collect::<Result<_>>()?,
        })
    }

    pub fn fields(&self, sees_payloads: bool) -> Markup {
        html! {
            (field("Agent", "agent", &self.agent, ""))
            (field("Kind", "kind", &self.kind, "tool_call"))
            (field("Step's name", "name", &self.name, ""))
            (choice("Status", "status", given(&self.status), &[("", "any"), ("error", "failed"), ("ok", "succeeded")]))
            (field("Since", "since", &self.since, "2026-01-31"))
            (field("Until", "until", &self.until, "2026-01-31 18:00"))
            (field("Writer", "writer", &self.writer, "a token's id"))
            @if sees_payloads { (field("Where", "where", &self.condition, "meta.score<0.5")) }
        }
    }
}

fn status_of(name: &str) -> Result<Status> {
    let known = [Status::Ok, Status::Error].into_iter().find(|status| status.name() == name);
    Ok(known.ok_or_else(|| Invalid::field("status", "is neither `ok` nor `error`"))?)
}

/// Parses a time as it is typed or as the pages show it. It stands for the whole of its last minute or second.
fn span_of(text: &str) -> Result<TimeSpan> {
    let text = text.trim_end_matches("UTC").trim_end();
    let TimeSpan { first, last } = text.parse()?;
    let clock = text.get("2026-01-31 ".len()..).unwrap_or_default().split(['Z', 'z', '+', '-']).next();
    let seconds = match clock.map(str::len) {
        Some(5) => 60,
        Some(8) => 1,
        _ => return Ok(TimeSpan { first, last }),
    };
    Ok(TimeSpan { first, last: Time(last.0.saturating_add(seconds * 1_000_000_000 - 1)) })
}

pub(super) fn field(label: &str, name: &str, value: &Option<String>, example: &str) -> Markup {
    html! { label.wide[name == "text"] { (label) input name=(name) value=[value] placeholder=(example) dir="auto"; } }
}

/// Renders a list of choices, each given as its value and its label.
pub(super) fn choice(label: &str, name: &str, chosen: Option<&str>, choices: &[(&str, &str)]) -> Markup {
    html! {
        label {
            (label)
            select name=(name) { @for &(value, label) in choices { option value=(value) selected[chosen == Some(value)] { (label) } } }
        }
    }
}

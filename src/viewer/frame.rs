//! The layout that all views share: navigation, error pages and pagination.

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use crate::{
    error::{Error, Fault},
    html::{document, number, prose},
    http::problem::Problem,
};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tab {
    Overview,
    Runs,
    Stats,
    Compare,
    Pages,
}

pub(super) enum Reply {
    /// An HTML page: its tab, its title and its main content.
    Page(Tab, String, Markup),
    /// A page whose form was filled in wrongly, and which says why.
    Slip(Tab, String, Markup),
    /// A download: its file name and its bytes. The name goes into a header unescaped, so it must not be stored text.
    File(String, Vec<u8>),
    Elsewhere(String),
}

/// The part of a page that answers a form, or else what is wrong with the form's input.
pub(super) struct Answer {
    pub markup: Markup,
    is_slip: bool,
}

impl Answer {
    /// Returns the answer, or a notice in place of an error that the visitor's input caused. It passes on any other error.
    pub fn of(answer: Result<Markup, Error>) -> Result<Self, Error> {
        match answer {
            Err(error) if error.fault() == Fault::Input => Ok(Self { markup: alert(&error), is_slip: true }),
            answer => Ok(Self { markup: answer?, is_slip: false }),
        }
    }

    /// Returns the reply for a page that has this answer in `main`.
    pub fn page(&self, tab: Tab, title: &str, main: Markup) -> Reply {
        if self.is_slip { Reply::Slip(tab, title.into(), main) } else { Reply::Page(tab, title.into(), main) }
    }
}

pub(super) fn alert(error: &Error) -> Markup {
    html! { p.notice.bad role="alert" { (prose(&error.to_string())) } }
}

#[derive(Clone, Copy)]
pub(super) struct Visitor {
    pub sees_payloads: bool,
    pub can_leave: bool,
}

impl Visitor {
    pub fn respond(self, reply: Result<Reply, Problem>) -> Response {
        match reply {
            Ok(Reply::Page(tab, title, main)) => page(StatusCode::OK, &title, self.around(Some(tab), main)),
            Ok(Reply::Slip(tab, title, main)) => {
                page(StatusCode::BAD_REQUEST, &title, self.around(Some(tab), main))
            }
            Ok(Reply::Elsewhere(address)) => Redirect::to(&address).into_response(),
            Ok(Reply::File(name, bytes)) => {
                ([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))], bytes)
                    .into_response()
            }
            Err(Problem { status, error, .. }) => {
                let title = status.canonical_reason().unwrap_or_default();
                let main = html! { div.verdict.warm.center role="alert" { h1 { (title) } p.headline { (prose(&error)) } } };
                page(status, title, self.around(None, main))
            }
        }
    }

    fn around(self, current: Option<Tab>, main: Markup) -> Markup {
        let tabs = [
            (Tab::Overview, "./", "Overview"),
            (Tab::Runs, "runs", "Runs"),
            (Tab::Stats, "stats", "Stats"),
            (Tab::Compare, "compare", "Compare"),
            (Tab::Pages, "pages", "Pages"),
        ];
        html! {
            a.unseen href="#main" { "Skip to the content" }
            header.top {
                strong { "Stepseal" }
                nav aria-label="Views" {
                    @for (tab, address, name) in tabs {
                        a href=(address) aria-current=[(current == Some(tab)).then_some("page")] { (name) }
                    }
                }
                @if !self.sees_payloads { span.chip.gone { "headers only" } }
                form role="search" action="go" {
                    input name="to" aria-label="Go to a run or step, or search" placeholder="Run, id, @index or text   /" required;
                }
                @if self.can_leave { form method="post" action="logout" { button { "Log out" } } }
            }
            main #main { (main) }
        }
    }
}

pub(super) fn page(status: StatusCode, title: &str, body: Markup) -> Response {
    page_below("", status, title, body)
}

/// Returns a page for an address from which `home` is the relative path to the viewer's folder.
pub(super) fn page_below(home: &str, status: StatusCode, title: &str, body: Markup) -> Response {
    let head = html! {
        link rel="stylesheet" href={ (home) "style.css" };
        link rel="stylesheet" href={ (home) "viewer.css" };
        script type="module" src={ (home) "viewer.js" } {}
    };
    (status, Html(document(title, head, body))).into_response()
}

/// The pagination of a long list: the range of items shown, the page size and the total.
pub(super) struct Pager {
    pub shown: std::ops::Range<usize>,
    size: usize,
    total: usize,
}

impl Pager {
    /// Returns the page of `size` items that contains position `place`, or the last page if `place` is past the end.
    pub fn around(place: usize, size: usize, total: usize) -> Self {
        let start = place.min(total.saturating_sub(1)) / size * size;
        Self { shown: start..total.min(start + size), size, total }
    }

    /// Renders links to the first, previous, next and last pages. `address` returns the URL of the page that starts at
    /// a given position.
    pub fn links(&self, address: &dyn Fn(usize) -> String) -> Markup {
        let &Self { size, total, .. } = self;
        let start = self.shown.start;
        let end = self.shown.end;
        html! {
            @if total > size {
                nav.actions.pager aria-label="More" {
                    @if start > 0 {
                        a.button href=(address(0)) { "First" }
                        a.button rel="prev" href=(address(start - size)) { "Previous" }
                    }
                    span.muted { (number(start as u64 + 1)) " to " (number(end as u64)) " of " (number(total as u64)) }
                    @if end < total {
                        a.button rel="next" href=(address(end)) { "Next" }
                        a.button href=(address((total - 1) / size * size)) { "Last" }
                    }
                }
            }
        }
    }
}

/// Adds the headers that keep a page of the viewer from being framed, stored or made to load anything else.
pub(super) async fn guard(response: Response) -> Response {
    let headers = [
        ("content-security-policy", POLICY),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
    ];
    (headers, response).into_response()
}

pub(super) fn first_steps() -> Markup {
    html! {
        section.card {
            h2 { "Nothing is recorded yet" }
            p { "Import the runs that you have, such as chat histories, OTLP traces, or the files of Claude Code and Codex:" }
            pre.command { "stepseal import FILE_OR_FOLDER" }
            p { "Or record a step, and then load this page again:" }
            pre.command { r#"echo '{"kind": "message", "output": "Hello"}' | stepseal append"# }
        }
    }
}

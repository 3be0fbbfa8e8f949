//! The page for an address at which there is nothing.

use axum::{
    http::{StatusCode, header, request::Parts},
    response::Response,
};
use maud::html;

use super::{
    auth::is_session_folder,
    frame::{guard, page_below},
};

/// Returns whether a request is for the viewer, or from a browser that was sent to the wrong address.
pub(crate) fn is_for_viewer(head: &Parts) -> bool {
    let accepted = head.headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok());
    head.uri.path().starts_with("/ui/") || accepted.is_some_and(|accepted| accepted.contains("text/html"))
}

pub(crate) async fn missing(head: Parts) -> Response {
    let folders: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let home = match &folders[..folders.len().saturating_sub(1)] {
        ["ui", session, below @ ..] if is_session_folder(session) => "../".repeat(below.len()),
        ["ui", below @ ..] => "../".repeat(below.len()),
        outside => "../".repeat(outside.len()) + "ui/",
    };
    let body = html! {
        main {
            div.verdict.warm.center role="alert" {
                h1 { "Not Found" }
                p.headline { "There is no page at this address." }
                p { a href={ "./" (home) } { "Go to the overview" } }
            }
        }
    };
    guard(page_below(&home, StatusCode::NOT_FOUND, "Not Found", body)).await
}

//! Logging in and out.

use std::sync::Arc;

use axum::{
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, Uri},
    response::Response,
};

use super::{
    auth::{MAX_FORM_BYTES, is_own_form},
    site::Site,
};
use crate::http::Limits;

/// Logs a browser in with the code in a login link. A token is never accepted from a URL, which proxies and browser
/// histories would keep.
pub(super) async fn follow_link(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Response {
    match site.door.takes_tokens() {
        true => site.door.shut("", None),
        false => site
            .door
            .admit(serde_html_form::from_str(uri.query().unwrap_or_default()).unwrap_or_default(), &headers),
    }
}

pub(super) async fn give_token(State(site): State<Arc<Site>>, headers: HeaderMap, body: Body) -> Response {
    match tokio::time::timeout(Limits::default().time_limit, to_bytes(body, MAX_FORM_BYTES)).await {
        Ok(Ok(form)) if is_own_form(&headers) => {
            site.door.admit(serde_html_form::from_bytes(&form).unwrap_or_default(), &headers)
        }
        _ => site.door.shut("", None),
    }
}

pub(super) async fn leave(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    if is_own_form(&headers) { site.door.dismiss(&headers) } else { site.door.shut("", None) }
}

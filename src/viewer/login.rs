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
use crate::{http::Limits, parallel::locked};

/// A token is never taken from an address, where proxies and histories would keep it.
pub(super) async fn follow_link(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    match site.door.takes_tokens() {
        true => site.door.shut("", None),
        false => {
            site.door.admit(serde_html_form::from_str(uri.query().unwrap_or_default()).unwrap_or_default())
        }
    }
}

pub(super) async fn give_token(State(site): State<Arc<Site>>, headers: HeaderMap, body: Body) -> Response {
    match tokio::time::timeout(Limits::default().time_limit, to_bytes(body, MAX_FORM_BYTES)).await {
        Ok(Ok(form)) if is_own_form(&headers) => {
            site.door.admit(serde_html_form::from_bytes(&form).unwrap_or_default())
        }
        _ => site.door.shut("", None),
    }
}

pub(super) async fn leave(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    let Some(session) = site.door.session(&headers).filter(|_| is_own_form(&headers)) else {
        return site.door.shut("", None);
    };
    locked(&site.door.sessions).pop(session);
    site.door.send_on("", "; Max-Age=0", "")
}

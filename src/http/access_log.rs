//! The `tracing` events for refused requests and for reads of payloads. They name the route and the token's id, and never a
//! parameter, a body or an error's text, any of which could hold users' content.

use std::net::SocketAddr;

use axum::{
    extract::MatchedPath,
    http::{Extensions, StatusCode},
};

const TARGET: &str = "stepseal::access";

/// The address of the other end of a request's connection, as an extension of the request.
#[derive(Clone, Copy)]
pub(crate) struct ClientAddress(pub SocketAddr);

/// The id of the token behind a viewer's session, as an extension of the response.
#[derive(Clone)]
pub(crate) struct SessionToken(pub String);

/// What is logged of any request: its route's pattern, and where it came from.
pub(crate) struct Origin {
    pub route: String,
    client: Option<String>,
}

impl Origin {
    pub fn of(extensions: &Extensions) -> Self {
        Self {
            route: extensions.get().map_or("other", MatchedPath::as_str).to_owned(),
            client: extensions.get().map(|ClientAddress(address)| address.to_string()),
        }
    }

    /// Logs that the request was answered with an error status. `token` is the id that it claimed, valid or not.
    pub fn refused(&self, status: StatusCode, token: Option<&str>) {
        let Self { route, client } = self;
        tracing::info!(target: TARGET, route, status = status.as_u16(), token, client, "refused");
    }

    /// Logs that the request may be answered with payloads.
    pub fn reads_payloads(&self, token: &str) {
        let Self { route, client } = self;
        tracing::info!(target: TARGET, route, token, client, "payloads read");
    }
}

pub(super) fn refused_connection(address: SocketAddr) {
    Origin { route: "none".into(), client: Some(address.to_string()) }
        .refused(StatusCode::SERVICE_UNAVAILABLE, None);
}

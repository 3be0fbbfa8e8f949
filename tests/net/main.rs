//! The server, its client and witnesses, on loopback.
#![allow(clippy::unwrap_used)]

mod appending;
mod client;
mod fleet;
mod limits;
mod operating;
mod reading;
mod roles;
#[path = "../support/mod.rs"]
mod support;
mod telemetry;
mod witness;
mod writers;

use reqwest::blocking::RequestBuilder;
use serde_json::Value as Json;
use stepseal::{
    Service,
    http::{Limits, Listen},
    server::Server,
    tokens::TokenRole,
};

use self::support::Fixture;

struct Served {
    server: Server,
    fixture: Fixture,
    admin: String,
    http: reqwest::blocking::Client,
}

fn any_port(limits: Limits) -> Listen {
    Listen { address: "0".into(), limits, ..Listen::default() }
}

fn token(fixture: &Fixture, roles: &[TokenRole]) -> String {
    fixture.service().tokens().create(roles, None).unwrap().token
}

fn http() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), String::from_utf8_lossy(&response.bytes().unwrap()).into())
}

fn json((status, text): (u16, String)) -> Json {
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

impl Served {
    fn new(fixture: Fixture) -> Self {
        Self::within(fixture, Limits::default())
    }

    /// Serves a log that records no tokens, so that a test's own nodes are all that it has.
    fn within(fixture: Fixture, limits: Limits) -> Self {
        stepseal::tokens::record_writers(&fixture.log, false).unwrap();
        Self::with_writers(fixture, limits)
    }

    fn with_writers(fixture: Fixture, limits: Limits) -> Self {
        let (admin, server) = (
            token(&fixture, &[TokenRole::Admin]),
            Server::start(&fixture.log, &any_port(limits), None).unwrap(),
        );
        Self { server, fixture, admin, http: http() }
    }

    fn client(&self) -> Service {
        Service::connect(self.server.url(), Some(&self.admin)).unwrap()
    }

    /// A GET, or a POST if it has a body.
    fn request(&self, token: Option<&str>, path: &str, body: Option<&[u8]>) -> RequestBuilder {
        let url = format!("{}{path}", self.server.url());
        let post =
            |body: &[u8]| self.http.post(&url).header("content-type", "application/json").body(body.to_vec());
        token.into_iter().fold(body.map_or_else(|| self.http.get(&url), post), RequestBuilder::bearer_auth)
    }

    fn get(&self, path: &str) -> (u16, String) {
        send(self.request(Some(&self.admin), path, None))
    }

    fn post(&self, path: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        send(self.request(Some(&self.admin), path, Some(body.as_ref())))
    }
}

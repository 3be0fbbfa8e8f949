//! Starting and stopping a server.

use axum::{
    http::request::Parts,
    response::{IntoResponse, Response},
};
use std::{sync::Arc, time::Duration};

use axum::{Router, http::StatusCode, middleware};

use super::{
    observe,
    options::ServerOptions,
    routes::{Route, handlers},
    shared::Shared,
};
use crate::{
    error::{Error, Result, RoleError},
    http::{Limits, Listen, listen::Listening, problem::Problem},
    service::Log,
    viewer::{self, Auth},
};

/// A running HTTP server for one log. It seals new nodes at the log's `seal-every` interval, and other processes may
/// use the log at the same time.
pub struct Server {
    listening: Listening,
    shared: Arc<Shared>,
}

impl Server {
    /// Starts serving a log. A copy, a replica, or a log whose key is elsewhere, is served read-only. If
    /// `snapshot_every` is given, the server takes a snapshot at that interval while the log grows.
    ///
    /// It fails if the log cannot be opened, the address cannot be bound or is not allowed by `listen.security`, or the
    /// TLS files are unusable.
    pub fn start(log: &Log, listen: &Listen, snapshot_every: Option<Duration>) -> Result<Self> {
        Self::start_with(log, listen, &ServerOptions { snapshot_every, ..ServerOptions::default() })
    }

    /// Starts serving a log with these options. It fails as [`Self::start`] does, or if receipts are to wait for a standby
    /// store that the log does not have.
    pub fn start_with(log: &Log, listen: &Listen, options: &ServerOptions) -> Result<Self> {
        let bound = listen.bind()?;
        let shared = Arc::new(Shared::open(log, bound.limits, options)?);
        let routes = handlers()
            .into_iter()
            .fold(Router::new(), |all, (route, handler)| all.route(route.path, handler));
        let routes = routes
            .merge(viewer::routes(
                log,
                shared.log.readers.clone(),
                shared.lanes.clone(),
                Auth::for_tokens(shared.folder.clone(), &bound, listen),
            ))
            .fallback(async |head| {
                refuse(head, StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them").await
            })
            .method_not_allowed_fallback(async |head| {
                refuse(
                    head,
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method; see /openapi.json",
                )
                .await
            })
            .layer(middleware::from_fn_with_state(shared.clone(), observe::observe))
            .with_state(shared.clone());
        Ok(Self { listening: bound.serve(routes)?, shared })
    }

    /// Returns the server's base URL, with the port that it listens on.
    pub fn url(&self) -> &str {
        &self.listening.url
    }

    /// Returns the error that keeps the server from appending, or `None` if it can append.
    pub fn read_only(&self) -> Option<Error> {
        self.shared.log.writer().and_then(|writer| writer.folder.check_primary()).err()
    }

    /// Returns the limits in force, which may be lower than those given if the process may not open enough files.
    pub fn limits(&self) -> Limits {
        self.shared.limits
    }

    /// Reads the TLS files again, for new connections, and returns whether the server has any. If that fails, the old
    /// certificate stays in use.
    pub fn reload_tls(&self) -> Result<bool> {
        self.listening.reload_tls()
    }

    /// Stops the server, giving the requests in progress time to finish, and seals the log. It fails if the log cannot
    /// be sealed.
    pub fn stop(self) -> Result<()> {
        self.shared.size.0.send_replace(None);
        self.listening.stop();
        let closed = self.shared.log.close();
        self.shared.log.timestamp_the_rest();
        match closed {
            // A folder that was replaced has nothing to sign.
            Err(Error::Role(RoleError::Copy { .. })) => Ok(()),
            closed => closed.map(drop),
        }
    }

    /// Returns every route of the HTTP API. The viewer's pages are not included.
    pub fn routes() -> Vec<Route> {
        handlers().into_iter().map(|(route, _)| route).collect()
    }
}

/// Answers a request that no route takes: with a page if a person made it, and otherwise with a problem.
async fn refuse(head: Parts, status: StatusCode, error: &str) -> Response {
    match viewer::is_for_viewer(&head) {
        true => viewer::missing(head).await,
        false => Problem::new(status, error).into_response(),
    }
}

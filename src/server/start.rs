//! Starting and stopping a server.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::StatusCode, middleware};

use super::{
    metrics,
    routes::{Route, handlers},
    shared::Shared,
};
use crate::{
    error::Result,
    http::{Listen, listen::Listening, problem::Problem},
    service::Log,
    viewer::{self, Auth},
};

/// A running server. It seals about once a second, and other processes may use the log beside it.
pub struct Server {
    listening: Listening,

    shared: Arc<Shared>,
}

impl Server {
    /// Starts serving a log. A copy, a replica, or a log whose key is elsewhere, is served for reading.
    /// While the log grows, it takes a snapshot every so often, if that is given.
    pub fn start(log: &Log, listen: &Listen, snapshot_every: Option<Duration>) -> Result<Self> {
        let bound = listen.bind()?;
        let shared = Arc::new(Shared::open(log, listen.limits, snapshot_every)?);
        let routes = handlers()
            .into_iter()
            .fold(Router::new(), |all, (route, handler)| all.route(route.path, handler));
        let routes = routes
            .merge(viewer::routes(
                log,
                shared.log.readers.clone(),
                shared.reads.clone(),
                Auth::for_tokens(shared.folder.clone(), &bound, listen),
            ))
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method; see /openapi.json",
                )
            })
            .layer(middleware::from_fn_with_state(shared.clone(), metrics::count))
            .with_state(shared.clone());
        Ok(Self { listening: bound.serve(routes)?, shared })
    }

    /// Where it can be reached.
    pub fn url(&self) -> &str {
        &self.listening.url
    }

    /// Why it cannot append, if it cannot.
    pub fn read_only(&self) -> Option<crate::error::Error> {
        self.shared.log.writer().err()
    }

    /// Finishes the requests in progress, and seals.
    pub fn stop(self) -> Result<()> {
        self.shared.size.0.send_replace(None);
        self.listening.stop();
        self.shared.log.close().map(drop)
    }

    /// Every route.
    pub fn routes() -> Vec<Route> {
        handlers().into_iter().map(|(route, _)| route).collect()
    }
}

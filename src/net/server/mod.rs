//! A log's server. `spec/openapi.json` has its routes.

mod append;
mod body;
mod calls;
mod import;
mod metrics;
mod public;
mod shared;
mod upkeep;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    middleware,
    routing::{MethodRouter, get, post},
};

pub(super) use self::{import::ImportOptions, shared::bearer};
use self::{shared::Shared, upkeep::Upkeep};
use super::{
    Listen,
    listen::Listening,
    problem::Problem,
    viewer::{self, Door},
};
use crate::{
    Log, Result, Value,
    api::{
        Call, Rights,
        named::{ForEachCall, for_each_call},
    },
};

pub(super) const APPEND: &str = "/v1/append";
pub(super) const IMPORT: &str = "/v1/import";

/// A running server. It seals about once a second, and other processes may use the log beside it.
pub struct Server {
    listening: Listening,
    upkeep: Upkeep,
    shared: Arc<Shared>,
}

/// One thing that a server answers.
#[derive(Clone, Debug)]
pub struct Route {
    /// Whether it is a POST, and not a GET.
    pub is_post: bool,
    /// Its path.
    pub path: &'static str,
    /// The least that a token must allow, unless it is public.
    pub needs: Option<Rights>,
    /// The names of its parameters, but for those that hold any value.
    pub parameters: Vec<String>,
}

type Handled = (Route, MethodRouter<Arc<Shared>>);

impl Server {
    /// Starts serving a log. A copy, a replica, or a log whose key is elsewhere, is served for reading.
    /// While the log grows, it takes a snapshot every so often, if that is given.
    pub fn start(log: &Log, listen: &Listen, snapshot_every: Option<Duration>) -> Result<Self> {
        let bound = listen.bind()?;
        let (shared, upkeep) = Shared::open(log, listen.limits, snapshot_every)?;
        let routes = handlers()
            .into_iter()
            .fold(Router::new(), |all, (route, handler)| all.route(route.path, handler));
        let routes = routes
            .merge(viewer::routes(
                log,
                shared.readers.clone(),
                shared.reads.clone(),
                Door::for_tokens(shared.folder.clone(), &bound, listen),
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
        Ok(Self { listening: bound.serve(routes)?, upkeep, shared })
    }

    /// Where it can be reached.
    pub fn url(&self) -> &str {
        &self.listening.url
    }

    /// Why it cannot append, if it cannot.
    pub fn read_only(&self) -> Option<crate::Error> {
        self.shared.writer().err()
    }

    /// Finishes the requests in progress, and seals.
    pub fn stop(self) -> Result<()> {
        self.shared.size.send_replace(None);
        self.listening.stop();
        self.upkeep.finish(&self.shared)
    }

    /// Every route.
    pub fn routes() -> Vec<Route> {
        handlers().into_iter().map(|(route, _)| route).collect()
    }
}

fn handlers() -> Vec<Handled> {
    let route = |is_post, path, needs| Route { is_post, path, needs, parameters: Vec::new() };
    let import = Route {
        parameters: parameters_of(&ImportOptions::default()),
        ..route(true, IMPORT, Some(import::NEEDS))
    };
    let mut all = vec![
        (route(false, "/checkpoint", None), get(public::tiles)),
        (route(false, "/tile/{*path}", None), get(public::tiles)),
        (route(false, "/healthz", None), get(public::health)),
        (route(false, "/openapi.json", None), get(public::description)),
        (route(false, "/metrics", Some(Rights::HEADERS)), get(metrics::report)),
        (route(true, APPEND, Some(Rights::APPEND)), post(append::append)),
        (route(true, "/v1/traces", Some(Rights::APPEND)), post(import::traces)),
        (import, post(import::file)),
    ];
    for_each_call(&mut all);
    all
}

impl ForEachCall for Vec<Handled> {
    fn with<C: Call>(&mut self) {
        let plain = C::default();
        let route = Route {
            is_post: C::CHANGES,
            path: C::PATH,
            needs: Some(plain.needs()),
            parameters: parameters_of(&plain),
        };
        self.push((route, if C::CHANGES { post(calls::answer::<C>) } else { get(calls::answer::<C>) }));
    }
}

fn parameters_of(plain: &impl serde::Serialize) -> Vec<String> {
    Value::encode(plain).iter().filter_map(Value::entries).flatten().map(|(name, _)| name.into()).collect()
}

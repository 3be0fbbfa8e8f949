//! Which handler answers each route.

use std::sync::{Arc, LazyLock};

use axum::routing::{MethodRouter, get, post};

use super::{append, calls, health, import, metrics, otlp, public, shared::Shared};
use crate::{
    api::{
        call::Call,
        registry::{ForEachCall, for_each_call},
        routes::{APPEND, IMPORT, ImportOptions},
    },
    node::Value,
    tokens::Rights,
};

/// An HTTP route that the server answers.
#[derive(Clone, Debug)]
pub struct Route {
    /// Whether the method is POST rather than GET.
    pub is_post: bool,
    /// The URL path, such as `/checkpoint`.
    pub path: &'static str,
    /// The minimum rights that a token needs for the route, or `None` if the route is public.
    pub needs: Option<Rights>,
    /// The names of the route's parameters, except those that can hold an arbitrary value.
    pub parameters: Vec<String>,
}

type Handled = (Route, MethodRouter<Arc<Shared>>);

pub(super) fn handlers() -> Vec<Handled> {
    let route = |is_post, path, needs| Route { is_post, path, needs, parameters: Vec::new() };
    let import = Route {
        parameters: parameters_of(&ImportOptions::default()),
        ..route(true, IMPORT, Some(import::NEEDS))
    };
    let mut all = vec![
        (route(false, "/checkpoint", None), get(public::tiles)),
        (route(false, "/tile/{*path}", None), get(public::tiles)),
        (route(false, "/healthz", None), get(health::report)),
        (route(false, "/openapi.json", None), get(public::description)),
        (route(false, "/metrics", Some(Rights::HEADERS)), get(metrics::report)),
        (route(true, APPEND, Some(Rights::APPEND)), post(append::append)),
        (route(true, "/v1/traces", Some(Rights::APPEND)), post(otlp::traces)),
        (route(true, "/v1/logs", Some(Rights::APPEND)), post(otlp::logs)),
        (import, post(import::file)),
    ];
    for_each_call(&mut all);
    all
}

/// Returns whether the route with this pattern needs no token, so that pages of any origin may read it.
pub(super) fn is_public(path: &str) -> bool {
    static PUBLIC: LazyLock<Vec<&str>> = LazyLock::new(|| {
        handlers()
            .into_iter()
            .filter(|(route, _)| route.needs.is_none())
            .map(|(route, _)| route.path)
            .collect()
    });
    PUBLIC.contains(&path)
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

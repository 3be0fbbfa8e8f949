//! Starting the viewer, and routing its requests.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header, request::Parts},
    middleware::map_response,
    response::{Redirect, Response},
    routing::{MethodRouter, get, post},
};

use super::{
    address::{Page, Run, Step},
    audit,
    auth::{Admitted, Auth},
    compare, downloads,
    frame::{Visitor, guard},
    go, login,
    missing::missing,
    overview, pages, runs,
    site::{Site, View},
    stats, step,
};
use crate::{
    api::Local,
    error::Result,
    html,
    http::{
        Listen,
        access_log::{Origin, SessionToken},
        blocking::{Lane, Lanes},
        listen::Listening,
        problem::Problem,
    },
    log::Location,
    service::readers::Readers,
    tokens::Rights,
};

/// A running viewer: an HTTP server on loopback that shows one log in a browser.
pub struct Viewer {
    listening: Listening,
    link: String,
}

impl Viewer {
    /// Starts a viewer at `address`, which is a port or `HOST:PORT`. Port 0 takes any free port. It fails if the log
    /// cannot be opened, or the address is not on loopback or cannot be bound.
    pub fn start(log: &Location, address: &str) -> Result<Self> {
        let reader = log.reader()?;
        let listen = Listen { address: address.into(), ..Listen::default() };
        let bound = listen.bind()?;
        let (door, code) = Auth::for_link(reader.folder.clone(), &bound);
        let login = door.login_address();
        let places = Lanes::new(&bound.limits).into();
        let listening = bound.serve(
            routes(log, Readers::new(log).into(), places, door)
                .fallback(missing)
                .method_not_allowed_fallback(missing),
        )?;
        Ok(Self { link: format!("{}{login}?code={code}", listening.url), listening })
    }

    /// Returns the URL that logs a browser in. Whoever has the URL can see every payload.
    pub fn link(&self) -> &str {
        &self.link
    }

    /// Stops the viewer, giving the requests in progress time to finish.
    pub fn stop(self) {
        self.listening.stop();
    }
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>(
    log: &Location,
    readers: Arc<Readers>,
    places: Arc<Lanes>,
    door: Auth,
) -> Router<S> {
    fn view<V: View>() -> (&'static str, MethodRouter<Arc<Site>>) {
        (V::NAME, get(visit::<V>))
    }
    let asset =
        |media_type, text: &'static str| get(async move || ([(header::CONTENT_TYPE, media_type)], text));
    let all = [
        view::<overview::Overview>(),
        view::<runs::Runs>(),
        view::<go::GoTo>(),
        view::<stats::Stats>(),
        view::<Run>(),
        view::<Step>(),
        view::<step::Part>(),
        view::<compare::Compare>(),
        view::<pages::Pages>(),
        view::<Page>(),
        view::<downloads::Proof>(),
        view::<downloads::Bundle>(),
        view::<downloads::Json>(),
        ("audit", post(audit::begin)),
        ("login", get(login::follow_link).post(login::give_token)),
        ("logout", post(login::leave)),
        ("style.css", asset("text/css", html::STYLE)),
        ("viewer.css", asset("text/css", include_str!("viewer.css"))),
        ("viewer.js", asset("text/javascript", include_str!("viewer.js"))),
    ];
    all.into_iter()
        .fold(Router::new(), |routes, (name, handler)| {
            routes
                .route(&format!("/ui/{{folder}}/{name}"), handler.clone())
                .route(&format!("/ui/{name}"), handler)
        })
        .route("/", get(Redirect::to("ui/")))
        .route("/ui", get(Redirect::to("ui/")))
        .layer(map_response(guard))
        .with_state(Arc::new(Site {
            log: log.clone(),
            readers,
            places,
            door,
            is_auditing: false.into(),
            unkept: Mutex::default(),
        }))
}

async fn visit<V: View>(State(site): State<Arc<Site>>, head: Parts) -> Response {
    let uri = &head.uri;
    let Some(Admitted { rights, token }) = site.door.admitted(&head.headers) else {
        return site.door.shut(&format!("{}?{}", V::NAME, uri.query().unwrap_or_default()), None);
    };
    let visitor =
        Visitor { sees_payloads: rights.allow(Rights::PAYLOADS), can_leave: site.door.takes_tokens() };
    let reply = async {
        let view: V = serde_html_form::from_str(uri.query().unwrap_or_default()).map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("this address is wrong: {error}"))
        })?;
        if view.needs_payloads() && !visitor.sees_payloads {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this depends on payloads, so it needs a token with the role `audit`",
            ));
        }
        let place = site.places.enter(Lane::Answer, token.as_deref().unwrap_or_default()).await?;
        if let Some(token) = token.as_ref().filter(|_| visitor.sees_payloads) {
            Origin::of(&head.extensions).reads_payloads(token);
        }
        let shown = site.clone();
        let reply = place.run(move |read| {
            shown.readers.reading(|reader| {
                let sees_payloads = visitor.sees_payloads && !reader.is_locked();
                let at = Local { sees_payloads, ..Local::new(&shown.log, reader) };
                reader.interruptible(Some(&read.is_stopped), || view.show(&at, &shown))
            })
        });
        let response = visitor.respond(reply.await);
        place.keep_while_sending(response).await
    };
    let mut response = reply.await.unwrap_or_else(|problem| visitor.respond(Err(problem)));
    if let Some(token) = token {
        response.extensions_mut().insert(SessionToken(token));
    }
    response
}

//! Authentication for the viewer. A browser presents its login link or token once, and then a session cookie that is
//! valid only for the viewer's pages.

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use lru::LruCache;
use maud::html;
use serde::Deserialize;

use super::frame;
use crate::{
    http::{Listen, Security, headers::bearer, listen::Bound},
    log::folder::Folder,
    parallel::locked,
    tokens::{self, Rights},
};

const MAX_SESSIONS: NonZeroUsize = NonZeroUsize::new(4096).expect("it is not zero");
const FOLDER_DIGITS: usize = 16;
pub(super) const MAX_FORM_BYTES: usize = 16 << 10;

pub(crate) struct Auth {
    folder: Arc<Folder>,
    /// The hash of the login link's code, or `None` if visitors log in with the log's tokens.
    link: Option<blake3::Hash>,
    /// The sessions, by their ids.
    sessions: Mutex<LruCache<String, Session>>,
    /// The session cookie's name. It includes the port, because a browser keeps cookies by host and not by port.
    cookie: String,
    is_private: bool,
}

struct Session {
    /// The token or link code that was presented. It is checked on every request, so revoking a token ends its sessions.
    code: String,
    /// The id of the browser that logged in, which gives no access. Logging out ends all of that browser's sessions.
    browser: String,
}

/// A visitor who may read: with which rights, and the id of their token unless they came by the login link.
pub(super) struct Admitted {
    pub rights: Rights,
    pub token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Login {
    code: String,
    next: String,
}

impl Auth {
    pub fn for_tokens(folder: Arc<Folder>, bound: &Bound, listen: &Listen) -> Self {
        let cookie = format!("stepseal{}", bound.port);
        let is_private = !matches!(listen.security, Security::Loopback);
        Self { folder, link: None, sessions: LruCache::new(MAX_SESSIONS).into(), cookie, is_private }
    }

    /// Returns an `Auth` that accepts only a new random login code, together with that code.
    pub(super) fn for_link(folder: Arc<Folder>, bound: &Bound) -> (Self, String) {
        let code = hex::encode(folder.env.random_bytes::<16>());
        (
            Self {
                link: Some(blake3::hash(code.as_bytes())),
                ..Self::for_tokens(folder, bound, &Listen::default())
            },
            code,
        )
    }

    /// Returns the URL for logging in.
    pub(super) fn login_address(&self) -> &'static str {
        if self.is_private { "login" } else { "/ui/login" }
    }

    pub(super) fn takes_tokens(&self) -> bool {
        self.link.is_none()
    }

    /// Returns who the request's bearer token or session is of, or `None` if there is no valid one or its roles do not allow
    /// reading.
    pub(super) fn admitted(&self, headers: &HeaderMap) -> Option<Admitted> {
        let in_session =
            || locked(&self.sessions).get(cookie(headers, &self.cookie)?).map(|session| session.code.clone());
        self.admitted_by(&bearer(headers).map(Into::into).or_else(in_session)?)
    }

    fn admitted_by(&self, code: &str) -> Option<Admitted> {
        let Some(link) = self.link else {
            let grant = tokens::grant_of(&self.folder, code).ok()??;
            return grant
                .rights
                .allow(Rights::HEADERS)
                .then_some(Admitted { rights: grant.rights, token: Some(grant.id) });
        };
        (blake3::hash(code.as_bytes()) == link).then_some(Admitted { rights: Rights::PAYLOADS, token: None })
    }

    /// Starts a session, and sends the browser on to the view that it wanted.
    ///
    /// A browser sends a cookie only under its path, but to every port of the host. On loopback, other ports may be other
    /// people's programs, so there each session has a folder whose name they cannot guess.
    pub(super) fn admit(&self, Login { code, next }: Login, headers: &HeaderMap) -> Response {
        let code = code.trim();
        if self.admitted_by(code).is_none() {
            return self.shut(&next, Some("That token is unknown, was revoked, or may only append."));
        }
        let random = || hex::encode(self.folder.env.random_bytes::<32>());
        let browser_cookie = format!("{}-browser", self.cookie);
        let browser =
            cookie(headers, &browser_cookie).filter(|id| id.len() == 64).map_or_else(random, Into::into);
        let session = random();
        let folder = (!self.is_private).then(|| format!("/ui/{}", &random()[..FOLDER_DIGITS]));
        let cookies = [
            self.set_cookie(&self.cookie, &session, folder.as_deref()),
            self.set_cookie(&browser_cookie, &browser, folder.as_ref().map(|_| self.login_address())),
        ];
        locked(&self.sessions).put(session, Session { code: code.into(), browser });
        let is_view = |next: &&str| {
            next.bytes().all(|byte| byte.is_ascii_graphic())
                && next.bytes().take_while(|&byte| byte != b'?').all(|byte| byte.is_ascii_lowercase())
        };
        let view = Some(&*next).filter(is_view).unwrap_or_default().trim_end_matches('?');
        let next = Redirect::to(&format!("{}/{view}", folder.as_deref().unwrap_or(".")));
        (AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie))), next).into_response()
    }

    /// Ends the request's session and every other of the same browser, and sends the browser to the login form.
    pub(super) fn dismiss(&self, headers: &HeaderMap) -> Response {
        let mut sessions = locked(&self.sessions);
        if let Some(own) = cookie(headers, &self.cookie).and_then(|id| sessions.pop(id)) {
            let others = sessions.iter().filter(|(_, other)| other.browser == own.browser);
            for id in others.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                sessions.pop(&id);
            }
        }
        let expired = self.set_cookie(&self.cookie, "", None) + "; Max-Age=0";
        ([(header::SET_COOKIE, expired)], Redirect::to("./")).into_response()
    }

    fn set_cookie(&self, name: &str, value: &str, path: Option<&str>) -> String {
        let secure = if self.is_private { "; Secure" } else { "" };
        let path = path.map(|path| format!("; Path={path}")).unwrap_or_default();
        format!("{name}={value}; HttpOnly; SameSite=Lax{secure}{path}")
    }

    /// Returns the login page, with status 401, for a visitor who is not logged in or was refused.
    pub(super) fn shut(&self, next: &str, refusal: Option<&str>) -> Response {
        let body = html! {
            main {
                div.card.center {
                    h1 { "Log in to Stepseal" }
                    @if self.takes_tokens() {
                        @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
                        p {
                            code { "stepseal token create --role read" } " makes a token that sees what happened. With "
                            code { "--role audit" } " it also sees what was said."
                        }
                        form.actions method="post" action=(self.login_address()) {
                            input type="hidden" name="next" value=(next);
                            input type="password" name="code" aria-label="Token" placeholder="Token" required autofocus;
                            button { "Log in" }
                        }
                    } @else {
                        p { "Open the link that " code { "stepseal ui" } " printed when it last started." }
                    }
                }
            }
        };
        let page = frame::page(StatusCode::UNAUTHORIZED, "Log in", body);
        ([(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
    }
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).into_iter().flat_map(|line| str::from_utf8(line.as_bytes()));
    lines
        .flat_map(|line| line.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

pub(super) fn is_session_folder(name: &str) -> bool {
    name.len() == FOLDER_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns whether a form was posted from the viewer's own origin, or by a client that does not say. Cookies cannot
/// show that: a page on another port of this host is the same site, though not the same origin.
pub(super) fn is_own_form(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin")
}

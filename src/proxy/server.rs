//! The proxy's socket, and the environment that leads a program to it.

use std::{
    env,
    ffi::OsString,
    process::ExitStatus,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tempfile::TempDir;

use super::{
    http::{
        exchange,
        upstream::{Provider, Upstreams},
    },
    mcp::tape::{self, ADDRESS_FILE, FOLDER_VARIABLE, Tape},
    secrets::KEY_VARIABLES,
    session::{Session, Totals},
};
use crate::{
    disk::error::DiskError,
    error::Result,
    http::{Limits, Listen, listen::Listening},
    log::Env,
};

/// How long a program may leave a connection idle or an answer unread, as it does in a debugger.
const TIME_LIMIT: Duration = Duration::from_secs(24 * 3600);
const MAX_CONNECTIONS: usize = 4096;
/// How long the end of a program waits for the calls that it has left open to be recorded as abandoned.
const GRACE: Duration = Duration::from_secs(2);

/// A proxy on loopback for the calls of one program. It answers only at a URL with a secret, which only that program is given.
pub struct Proxy {
    listening: Listening,
    shared: Arc<Shared>,
    /// A private folder with a file that has the URL, for the MCP relays among the program's descendants.
    folder: TempDir,
}

struct Shared {
    session: Session,
    upstreams: Upstreams,
    secret: String,
}

impl Proxy {
    /// Starts a proxy that passes calls to a session. It fails if no port or no temporary folder can be had.
    pub fn start(session: Session, upstreams: Upstreams) -> Result<Self> {
        for provider in Provider::ALL {
            session.secrets.add_from_url(upstreams.base(provider).as_str());
        }
        let secret = hex::encode(Env::default().random_bytes::<16>());
        let shared = Arc::new(Shared { session, upstreams, secret });
        let limits = Limits { connections: MAX_CONNECTIONS, time_limit: TIME_LIMIT, ..Limits::default() };
        let bound = Listen { address: "0".into(), limits, ..Listen::default() }.bind()?;
        let listening = bound.serve(Router::new().fallback(route).with_state(shared.clone()))?;
        let folder = tape::publish_address(&format!("{}/{}", listening.url, shared.secret))
            .map_err(DiskError::at("write", &env::temp_dir().join(ADDRESS_FILE)))?;
        Ok(Self { listening, shared, folder })
    }

    fn url(&self) -> String {
        format!("{}/{}", self.listening.url, self.shared.secret)
    }

    /// Returns the variables to add to this process's environment for the program.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let base_urls = Provider::ALL.map(|provider| (provider.variable(), self.url() + provider.prefix()));
        let mut variables: Vec<_> = base_urls.into_iter().map(|(name, url)| (name, url.into())).collect();
        variables.push((FOLDER_VARIABLE, self.folder.path().into()));
        // MCP clients start their servers with little else than PATH.
        if let Some(mut path) = env::var_os("PATH") {
            path.extend([":".as_ref(), self.folder.path().as_os_str()]);
            variables.push(("PATH", path));
        }
        let exempt = ["no_proxy", "NO_PROXY"]
            .iter()
            .filter_map(|name| env::var(name).ok())
            .find(|hosts| !hosts.is_empty());
        if exempt.as_deref() != Some("*") {
            let hosts = exempt.map_or("127.0.0.1".into(), |hosts| hosts + ",127.0.0.1");
            variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name, hosts.clone().into())));
        }
        // An SDK refuses to start without a key, and a replay needs none.
        if !self.shared.session.may_go_live() {
            let unset =
                KEY_VARIABLES.iter().filter(|name| env::var_os(name).is_none_or(|key| key.is_empty()));
            variables.extend(unset.map(|&name| (name, "a-replay-needs-no-key".into())));
        }
        variables
    }

    /// Returns the handle through which an MCP relay in this process reaches the session. It fails if no client can be made.
    pub fn tape(&self) -> Result<Tape> {
        Tape::at(&self.url())
    }

    /// Stops the proxy, and ends the session with the program's exit status. It fails if the log cannot be written.
    pub fn finish(self, status: ExitStatus) -> Result<Totals> {
        let start = Instant::now();
        while self.shared.session.has_open_calls() && start.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(5));
        }
        self.listening.stop();
        self.shared.session.finish(status)
    }
}

async fn route(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let (secret, rest) =
        target.get(1..).and_then(|target| target.split_at_checked(shared.secret.len())).unwrap_or_default();
    // Hashes are compared in constant time.
    if blake3::hash(secret.as_bytes()) != blake3::hash(shared.secret.as_bytes()) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let within = |provider: Provider| {
        let path = rest
            .strip_prefix(provider.prefix())
            .filter(|path| path.is_empty() || path.starts_with(['/', '?']));
        Some((provider, path?.to_owned()))
    };
    match Provider::ALL.into_iter().find_map(within) {
        Some((provider, path)) => {
            let (reply, replied) = tokio::sync::oneshot::channel();
            // The exchange outlives a client that leaves, so that its leaving is recorded.
            tokio::spawn(async move {
                exchange::run(&shared.session, &shared.upstreams, (provider, &path), request, reply).await;
            });
            replied.await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        }
        None if rest == tape::PATH => tape::answer(&shared.session, request).await,
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

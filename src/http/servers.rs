//! Sending a request to whichever of a log's servers can answer it, as during a failover.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use reqwest::{
    StatusCode,
    blocking::{RequestBuilder, Response},
};

use super::connection::{Connection, is_url, unreachable};
use crate::{
    error::{Error, Fault, NetworkError, Result, RoleError, StandbyError},
    log::identity::CopyMark,
};

/// For how long a request goes round several servers while some are down. That is the time that a takeover may take.
const PATIENCE: Duration = Duration::from_secs(60);
const ROUND_PAUSE: Duration = Duration::from_millis(250);
/// How long a server may be silent before its health is checked, and how long it then has to answer that check.
const SILENCE: Duration = Duration::from_secs(2);
const CHECK_TIMEOUT: Duration = Duration::from_secs(6);

/// The servers of one log, and which of them last answered.
pub(crate) struct Servers {
    all: Vec<Connection>,
    current: AtomicUsize,
    /// How often another server has become the current one.
    pub switches: AtomicUsize,
    name: String,
}

/// Why one server did not answer a request, which another may.
enum Miss {
    /// The server is not the one for this request, as a replica is not for an append.
    Refused(Error),
    /// The server is down or out of date, and did not carry the request out.
    Down(Error),
    /// The server may or may not have carried the request out.
    Unclear(Error),
    /// No other server would do better.
    Final(Error),
}

impl Servers {
    /// Returns the servers at one URL, or at several that commas separate. It fails as [`Connection::new`] does.
    pub fn new(urls: &str) -> Result<Self> {
        let mut split = Vec::<String>::new();
        for part in urls.split(',') {
            match split.last_mut() {
                // A URL's path may have a comma too.
                Some(last) if !is_url(part.trim()) => *last = format!("{last},{part}"),
                _ => split.push(part.trim().into()),
            }
        }
        let all: Vec<_> = split.iter().map(|url| Connection::new(url)).collect::<Result<_>>()?;
        let name = all.iter().map(Connection::url).collect::<Vec<_>>().join(",");
        Ok(Self { all, current: AtomicUsize::new(0), switches: AtomicUsize::new(0), name })
    }

    /// Returns the URLs, separated by commas.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn all(&self) -> &[Connection] {
        &self.all
    }

    /// Returns the server that last answered.
    pub fn current(&self) -> &Connection {
        &self.all[self.current.load(Relaxed)]
    }

    /// Makes later requests go first to the server at this place in [`Self::all`].
    pub fn prefer(&self, place: usize) {
        if self.current.swap(place, Relaxed) != place {
            self.switches.fetch_add(1, Relaxed);
        }
    }

    /// Sends a request, and returns what `take` makes of the response. With several servers it goes round them until one
    /// answers. Only a request that `is_repeatable` is sent again after an attempt that may have been carried out.
    pub fn ask<T>(
        &self,
        is_repeatable: bool,
        request: impl Fn(&Connection) -> RequestBuilder,
        take: impl Fn(&Connection, Response) -> Result<T>,
    ) -> Result<T> {
        if let [only] = &self.all[..] {
            return take(only, only.send(|| request(only))?);
        }
        let start = Instant::now();
        loop {
            let mut refusal = None;
            let mut outage = None;
            for place in (self.current.load(Relaxed)..).take(self.all.len()).map(|n| n % self.all.len()) {
                let server = &self.all[place];
                match attempt(server, request(server), &take) {
                    Ok(answer) => {
                        self.prefer(place);
                        return Ok(answer);
                    }
                    Err(Miss::Final(error)) => return Err(error),
                    Err(Miss::Unclear(error)) if !is_repeatable => {
                        self.prefer((place + 1) % self.all.len());
                        return Err(NetworkError::NotRepeated(error.to_string()).into());
                    }
                    Err(Miss::Refused(error)) => _ = refusal.get_or_insert(error),
                    Err(Miss::Down(error) | Miss::Unclear(error)) => _ = outage.get_or_insert(error),
                }
            }
            if outage.is_none() || start.elapsed() > PATIENCE {
                return Err(outage.or(refusal).expect("every server has missed"));
            }
            thread::sleep(ROUND_PAUSE);
        }
    }
}

fn attempt<T>(
    server: &Connection,
    request: RequestBuilder,
    take: impl Fn(&Connection, Response) -> Result<T>,
) -> Result<T, Miss> {
    let response = send_while_healthy(server, request)?;
    let status = response.status();
    take(server, response).map_err(|error| match &error {
        Error::Standby(StandbyError::Replaced | StandbyError::Overrun(_)) => Miss::Down(error),
        Error::Role(RoleError::Copy { reason, .. }) if *reason == CopyMark::Replaced.to_string() => {
            Miss::Down(error)
        }
        Error::Role(RoleError::Copy { .. } | RoleError::Replica(_)) => Miss::Refused(error),
        // A replica has tokens of its own until it takes over.
        _ if status == StatusCode::UNAUTHORIZED => Miss::Refused(error),
        _ if status == StatusCode::TOO_MANY_REQUESTS => Miss::Down(error),
        Error::Standby(StandbyError::Unconfirmed(_))
        | Error::Network(
            NetworkError::Unreachable { .. } | NetworkError::Reported { fault: Fault::System, .. },
        ) => Miss::Unclear(error),
        _ => Miss::Final(error),
    })
}

/// Waits for a response for as long as the server passes its health check. A long search is silent too, so a time limit alone
/// could not tell it from a frozen machine.
fn send_while_healthy(server: &Connection, request: RequestBuilder) -> Result<Response, Miss> {
    let (answer, answered) = mpsc::channel();
    thread::spawn(move || _ = answer.send(request.send()));
    let is_healthy = || {
        let checked = server.http.get(format!("{}/healthz", server.url())).timeout(CHECK_TIMEOUT).send();
        checked.is_ok_and(|response| !response.status().is_server_error())
    };
    let sent = loop {
        match answered.recv_timeout(SILENCE) {
            Err(RecvTimeoutError::Timeout) if is_healthy() => {}
            sent => break sent.ok().or_else(|| answered.try_recv().ok()),
        }
    };
    match sent {
        Some(Ok(response)) => Ok(response),
        Some(Err(error)) if error.is_connect() => Err(Miss::Down(unreachable(server.url(), &error))),
        Some(Err(error)) => Err(Miss::Unclear(unreachable(server.url(), &error))),
        None => {
            let cause = "it neither answers nor passes its health check".into();
            Err(Miss::Unclear(NetworkError::Unreachable { place: server.url().into(), cause }.into()))
        }
    }
}

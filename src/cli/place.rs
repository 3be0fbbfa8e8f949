//! The log that a command is about: a folder, or a server.

use std::{cell::OnceCell, ops::Deref, path::PathBuf, sync::Arc, time::Duration};

use super::{
    failure::{Damages, Failure, Outcome},
    output::{Output, progress},
};
use crate::{
    api::{Answers, Render, call::Call},
    error::{Error, NetworkError},
    exchange::{
        Peer,
        peers::{self, KnownPeer},
    },
    http::is_url,
    log::{Epoch, FolderReader},
    service::{Log, Options, Service, backend::Backend, open_log::OpenLog},
};

const LOG_VARIABLE: &str = "STEPSEAL_LOG";

#[derive(clap::Args)]
#[command(next_help_heading = "Which log")]
pub struct LogOptions {
    /// The log's folder, or its servers' URLs with commas between them [default: $STEPSEAL_LOG, or the nearest .stepseal folder upwards]
    #[arg(long, global = true, value_name = "DIR|URL")]
    log: Option<PathBuf>,
    /// The access token to send to a server [default: $STEPSEAL_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
}

/// How long a command that hands out evidence waits for cosignatures.
pub const WITNESS_TIMEOUT: Duration = Duration::from_secs(5);

/// The log that a command works on, in a folder or on a server. It dereferences to that log's `Service`.
pub struct Place {
    service: Arc<Service>,
    /// The log's folder, or `None` if the log is at a server.
    log: Option<Log>,
    token: Option<String>,
    reader: OnceCell<FolderReader>,
}

impl Place {
    pub fn new(LogOptions { log, token }: LogOptions, default: impl FnOnce() -> Log) -> Outcome<Self> {
        let named =
            log.or_else(|| std::env::var_os(LOG_VARIABLE).filter(|dir| !dir.is_empty()).map(Into::into));
        if let Some(name) = named.as_ref().filter(|name| !name.exists()).and_then(|name| name.to_str())
            && name
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok())
        {
            return Err(Failure::usage(format!(
                "write http://{name} for a server, or ./{name} for a folder"
            )));
        }
        let (service, log) = match named.as_ref().and_then(|name| name.to_str()).filter(|name| is_url(name)) {
            Some(url) => (Service::connect(url, token_for(url, &token).as_deref())?, None),
            None => {
                let log = named.map_or_else(default, Log::at);
                // Most commands end too soon to compact in the background, so they compact afterwards.
                let options = Options {
                    compacts: false.into(),
                    witness_timeout: WITNESS_TIMEOUT,
                    ..Options::default()
                };
                (Service { backend: Backend::Folder(OpenLog::new(&log, options)) }, Some(log))
            }
        };
        Ok(Self { service: service.into(), log, token, reader: OnceCell::new() })
    }

    /// Returns the log's service, for work on other threads.
    pub fn shared(&self) -> Arc<Service> {
        self.service.clone()
    }

    /// Returns the log's folder, unless it is at a server.
    pub fn local(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    /// Returns the log's folder, for commands that work only locally. It fails if the log is at a server.
    pub fn folder(&self) -> Outcome<&Log> {
        Ok(self.local().ok_or_else(|| Error::from(NetworkError::NeedsFolder(self.name())))?)
    }

    /// Returns a reader of the local log, which is opened on the first call and then reused. It fails for a server.
    pub fn reader(&self) -> Outcome<&FolderReader> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        let reader = self.open_log()?.readers.take()?;
        Ok(self.reader.get_or_init(|| reader))
    }

    /// Closes the writer, which seals what this command has appended to a folder, and returns the epoch. Returns `None`
    /// if no writer was open.
    pub fn close_writer(&self) -> Outcome<Option<Epoch>> {
        let Some(open) = self.open_log().ok().filter(|open| open.open_writer().is_some()) else {
            return Ok(None);
        };
        let spinner = progress(None, "{spinner} sealing");
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(200));
        }
        Ok(open.close_writer()?)
    }

    /// Opens another log, named by its folder or URL, as a peer that uses the access token for that location.
    pub fn peer(&self, place: &str) -> crate::error::Result<Peer> {
        Peer::at(place, token_for(place, &self.token).as_deref())
    }

    /// Returns the access token for another log's location.
    pub fn token_for(&self, place: &str) -> Option<String> {
        token_for(place, &self.token)
    }

    /// Opens one of the log's peers, with the token that was stored for it unless `--token` gives one. `STEPSEAL_TOKEN` is not
    /// used, since it would go to every peer.
    pub fn known_peer(&self, known: &KnownPeer) -> Outcome<Peer> {
        Ok(known.open(self.folder()?, self.token.as_deref())?)
    }

    /// Returns the log's peers with these names, or all of them if there are no names. It fails if that is none.
    pub fn peers(&self, names: &[String]) -> Outcome<Vec<KnownPeer>> {
        let log = self.folder()?;
        let peers = match names {
            [] => peers::list(log)?,
            names => names.iter().map(|name| peers::find(log, name)).collect::<Result<_, _>>()?,
        };
        if peers.is_empty() {
            return Err(Failure::usage(
                "the log has no peers; `stepseal config peer NAME URL --key VKEY` adds one",
            ));
        }
        Ok(peers)
    }

    pub fn is_reproducible(&self) -> Outcome<bool> {
        Ok(match self.local() {
            Some(log) => log.folder()?.config.reproducible,
            None => self.status()?.reproducible,
        })
    }

    /// Runs a call, and passes each item to `print`. Damaged items are reported and skipped, and then the call fails.
    pub fn print_each<C: Call>(&self, call: &C, mut print: impl FnMut(C::Item) -> Outcome) -> Outcome {
        let mut damage = Damages::default();
        let printed = self.each(call, |item| damage.or(item, &mut print));
        damage.end(printed)
    }

    /// Runs a call, and prints each item as `render` writes it, on all cores. Returns the number of items. Damage is handled as by
    /// [`Self::print_each`].
    pub fn print_rendered<C: Call>(
        &self,
        call: &C,
        render: Render<'_, C::Item>,
        out: &mut Output,
    ) -> Outcome<u64> {
        let mut damage = Damages::default();
        let mut count = 0;
        let printed = self.each_rendered(call, render, |some| {
            damage.or(some, |some| {
                count += some.count;
                out.bytes(&some.bytes)
            })
        });
        damage.end(printed).map(|()| count)
    }
}

/// Returns the token for `url`: the `given` one, or else `STEPSEAL_TOKEN`. That variable is ignored if `STEPSEAL_LOG`
/// names a different server, so that one server's token is not shown to another.
fn token_for(url: &str, given: &Option<String>) -> Option<String> {
    let is_other = |own: String| is_url(&own) && own.trim_end_matches('/') != url.trim_end_matches('/');
    let is_for_another = std::env::var(LOG_VARIABLE).is_ok_and(is_other);
    given.clone().or_else(|| std::env::var("STEPSEAL_TOKEN").ok().filter(|_| !is_for_another))
}

impl Deref for Place {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

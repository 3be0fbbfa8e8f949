//! The log that a command is about: a folder, or a server.

use std::{cell::OnceCell, path::PathBuf};

use super::{
    commands::witness,
    failure::{Damages, Failure, Outcome},
    notes::note,
    writing,
};
use crate::{
    api::{Answers, Call, Emit, GetCheckpoint, GetStatus, Local},
    client::Client,
    error::{Error, ExchangeError},
    exchange::Peer,
    http::is_url,
    log::FolderReader,
    service::Log,
};

const LOG_VARIABLE: &str = "STEPSEAL_LOG";

#[derive(clap::Args)]
#[command(next_help_heading = "Which log")]
pub struct LogOptions {
    /// The log's folder or server [default: $STEPSEAL_LOG, or the nearest .stepseal folder upwards]
    #[arg(long, global = true, value_name = "DIR|URL")]
    log: Option<PathBuf>,
    /// What lets you in at a server [default: $STEPSEAL_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
}

pub struct Place {
    pub way: Way,
    token: Option<String>,
    reader: OnceCell<FolderReader>,
}

pub enum Way {
    Folder(Log),
    Server(Client),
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
        let way = match named.as_ref().and_then(|name| name.to_str()).filter(|name| is_url(name)) {
            Some(url) => Way::Server(Client::new(url, token_for(url, &token).as_deref())?),
            None => Way::Folder(named.map_or_else(default, Log::at)),
        };
        Ok(Self { way, token, reader: OnceCell::new() })
    }

    /// For what only the log's own machine can do.
    pub fn folder(&self) -> Outcome<&Log> {
        match &self.way {
            Way::Folder(log) => Ok(log),
            Way::Server(client) => Err(Failure::usage(format!(
                "this needs the log's folder, and {} is a server; run it on that machine, or on a `stepseal clone`",
                client.url()
            ))),
        }
    }

    /// Likewise.
    pub fn reader(&self) -> Outcome<&FolderReader> {
        Ok(self.reader_of(self.folder()?)?)
    }

    /// Opens the log once, and warns if damage may hide its newest part.
    fn reader_of(&self, log: &Log) -> crate::error::Result<&FolderReader> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        let reader = log.reader()?;
        reader.damage().iter().for_each(|damage| note(format_args!("warning: {damage}")));
        if let Some(file) = reader.is_locked().then(|| log.secret_file()).transpose()?.flatten() {
            note(format_args!(
                "The log is encrypted and {} is missing, so payloads are withheld.",
                file.display()
            ));
        }
        Ok(self.reader.get_or_init(|| reader))
    }

    /// Another log.
    pub fn peer(&self, place: &str) -> crate::error::Result<Peer> {
        Peer::at(place, token_for(place, &self.token).as_deref())
    }

    pub fn name(&self) -> String {
        match &self.way {
            Way::Folder(log) => log.dir().display().to_string(),
            Way::Server(client) => client.url().into(),
        }
    }

    /// A server gives this to anyone.
    pub fn latest_checkpoint(&self) -> Outcome<String> {
        let Way::Server(client) = &self.way else { return Ok(self.one(&GetCheckpoint { size: None })?) };
        let text = client
            .public("checkpoint")?
            .ok_or_else(|| Error::from(ExchangeError::NoCheckpoint(client.url().into())))?;
        Ok(String::from_utf8_lossy(&text).into())
    }

    pub fn is_reproducible(&self) -> Outcome<bool> {
        Ok(match &self.way {
            Way::Folder(log) => self.reader_of(log)?.is_reproducible(),
            Way::Server(client) => client.one(&GetStatus {})?.reproducible,
        })
    }

    /// Prints every answer that can be read.
    pub fn print_each<C: Call>(&self, call: &C, mut print: impl FnMut(C::Item) -> Outcome) -> Outcome {
        let mut damage = Damages::default();
        let printed = self.each(call, |item| damage.or(item, &mut print));
        damage.end(printed)
    }
}

/// A token that is set beside one server's URL is not shown to another.
fn token_for(url: &str, given: &Option<String>) -> Option<String> {
    let is_other = |own: String| is_url(&own) && own.trim_end_matches('/') != url.trim_end_matches('/');
    let is_for_another = std::env::var(LOG_VARIABLE).is_ok_and(is_other);
    given.clone().or_else(|| std::env::var("STEPSEAL_TOKEN").ok().filter(|_| !is_for_another))
}

impl Answers for Place {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> crate::error::Result<()> {
        match &self.way {
            Way::Server(client) => client.answer(call, emit),
            Way::Folder(log) if C::WRITES => writing::write(&log.clone().without_compaction(), |writer| {
                Local { writer: Some(writer), ..Local::new(log, &writer.reader()?) }.answer(call, emit)
            })
            .map(drop),
            Way::Folder(log) => {
                let ask_witnesses = &|reader: &FolderReader| witness::ask_or_warn(reader, witness::TIMEOUT);
                Local { ask_witnesses, ..Local::new(log, self.reader_of(log)?) }.answer(call, emit)
            }
        }
    }
}

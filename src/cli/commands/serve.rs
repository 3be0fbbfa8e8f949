use std::time::Duration;

use crate::{
    cli::{
        failure::Outcome,
        hints::explain,
        listening::{Privacy, catch_stop},
        notes::note,
        output::Output,
    },
    log::AgeOrOff,
    server::Server,
    service::Log,
    tokens,
};

/// Serve the log over HTTP until SIGTERM, and print its URL
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on: HOST:PORT, or a port on loopback; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    listen: String,
    /// How often to take a snapshot while the log grows [default: 1m, or off in a reproducible log]
    #[arg(long, value_name = "INTERVAL|off")]
    snapshot_every: Option<AgeOrOff>,
    #[command(flatten)]
    privacy: Privacy,
}

impl Serve {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let wait_for_stop = catch_stop();
        let reader = log.reader()?;
        let has_tokens = !tokens::list(&reader.folder)?.is_empty();
        // A snapshot names its log, so two logs that have any never reach the same root.
        let usual = (!reader.is_reproducible()).then_some(Duration::from_secs(60));
        let every = self.snapshot_every.map_or(usual, |AgeOrOff(age)| age.map(Duration::from));
        drop(reader);
        let server = Server::start(log, &self.privacy.at(self.listen), every)?;
        note(format_args!("Serving {} at {}.", log.dir().display(), server.url()));
        note(format_args!("Its viewer is at {}/ui/.", server.url()));
        for why in server.read_only().iter() {
            note(format_args!("It is served for reading only: {}.", explain(why)));
        }
        if !has_tokens {
            note("So far only hashes can be read; `stepseal token create --role ROLE` lets someone in.");
        }
        // The server keeps running even if nobody reads standard output.
        let _ = out.line(server.url()).and_then(|()| out.flush());
        wait_for_stop();
        Ok(server.stop()?)
    }
}

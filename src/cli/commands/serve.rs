use crate::error::Error;
use std::time::Duration;

use bytesize::ByteSize;
use tracing::{info, warn};

use crate::{
    cli::{
        failure::Outcome,
        hints::explain,
        listening::{Privacy, ServerSignals, raise_open_files},
        output::Output,
    },
    http::{Limits, Listen},
    log::AgeOrOff,
    server::{Server, ServerOptions},
    service::Log,
    tokens,
};

const MIN_MEMORY: ByteSize = ByteSize::mib(256);

/// Serve the log over HTTP until SIGTERM, and print its URL
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on: HOST:PORT, or a port on loopback; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    listen: String,
    /// How often to take a snapshot while the log grows [default: 1m, or off in a reproducible log]
    #[arg(long, value_name = "INTERVAL|off")]
    snapshot_every: Option<AgeOrOff>,
    /// Answer each append only once the standby store has it, so that no receipt is lost in a failover
    #[arg(long)]
    wait_for_standby: bool,
    /// The memory that the server may take for its requests, from which its limits follow
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = memory_budget)]
    memory: u64,
    #[command(flatten)]
    privacy: Privacy,
}

fn memory_budget(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= MIN_MEMORY => Ok(size.0),
        _ => Err(format!("give a size of at least {MIN_MEMORY}, such as 512MiB or 4GiB")),
    }
}

impl Serve {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let signals = ServerSignals::catch().with_hangup();
        raise_open_files();
        let reader = log.reader()?;
        let has_tokens = !tokens::list(&reader.folder)?.is_empty();
        // A snapshot names its log, so two logs that have any never reach the same root.
        let usual = (!reader.is_reproducible()).then_some(Duration::from_secs(60));
        let options = ServerOptions {
            snapshot_every: self.snapshot_every.map_or(usual, |AgeOrOff(age)| age.map(Duration::from)),
            waits_for_standby: self.wait_for_standby,
        };
        drop(reader);
        let listen = Listen { limits: Limits::for_memory(self.memory), ..self.privacy.at(self.listen) };
        let server = Server::start_with(log, &listen, &options)?;
        let Limits { connections, reads, .. } = server.limits();
        info!(
            connections,
            reads,
            memory = self.memory,
            "Serving {} at {}.",
            log.dir().display(),
            server.url()
        );
        info!("Its viewer is at {}/ui/.", server.url());
        if let Some(why) = server.read_only() {
            match why {
                Error::Key(_) => warn!("It takes no appends: {}.", explain(&why)),
                _ => info!("It takes no appends: {}.", explain(&why)),
            }
        }
        if !has_tokens {
            info!("So far only hashes can be read; `stepseal token create --role ROLE` lets someone in.");
        }
        // The server keeps running even if nobody reads standard output.
        let _ = out.line(server.url()).and_then(|()| out.flush());
        signals.wait(|| server.reload_tls());
        info!("Stopping.");
        Ok(server.stop()?)
    }
}

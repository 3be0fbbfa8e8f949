use stepseal::{
    Log,
    api::{Answers, ListTokens, Local},
    net::Server,
};

use crate::{
    failure::Outcome,
    listening::{Privacy, catch_stop, warning_env},
    output::{Output, note},
};

/// Serve the log over HTTP until SIGTERM, and print its URL
#[derive(clap::Args)]
pub struct Serve {
    /// HOST:PORT, or a port on loopback; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    listen: String,
    #[command(flatten)]
    privacy: Privacy,
}

impl Serve {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let (log, wait_for_stop) = (log.clone().with_env(warning_env()), catch_stop());
        let has_tokens = !Local::new(&log, &log.reader()?).all(&ListTokens {})?.is_empty();
        let server = Server::start(&log, &self.privacy.at(self.listen))?;
        note(format_args!("Serving {} at {}.", log.dir().display(), server.url()));
        server.read_only().iter().for_each(|why| note(format_args!("It is served for reading only: {why}.")));
        if !has_tokens {
            note("So far only hashes can be read; `stepseal token create --role ROLE` lets someone in.");
        }
        // Whether anyone reads this is no reason to stop.
        let _ = out.line(server.url()).and_then(|()| out.flush());
        wait_for_stop();
        Ok(server.stop()?)
    }
}

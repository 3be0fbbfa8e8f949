use stepseal::{Log, Settings};

use crate::{failure::Outcome, output::Output, writing::announce_creation};

/// Create a log and its signing key, and print the verifier key
#[derive(clap::Args)]
pub struct Init {
    /// The log's name in its checkpoints, such as example.com/agents [default: a random one]
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
    /// Give the same steps the same root in any such log; withheld payloads can then be guessed
    #[arg(long)]
    reproducible: bool,
    /// The size at which a segment is closed
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().segment_size)]
    segment_size: u64,
}

impl Init {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let Self { origin, reproducible, segment_size } = self;
        log.create(&Settings { origin, reproducible, segment_size })?;
        announce_creation(log)?;
        out.line(log.key()?)
    }
}

use crate::{
    cli::{agent::AgentOption, failure::Outcome, output::Output, writing::announce_creation},
    log::{AgeOrOff, Settings},
    service::Log,
};

/// Create a log and its signing key, and print the verifier key
#[derive(clap::Args)]
pub struct Init {
    /// The log's name in its checkpoints, such as example.com/agents [default: a random one]
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
    /// Make the same steps give the same root in any reproducible log; withheld payloads can then be guessed
    #[arg(long)]
    reproducible: bool,
    /// Encrypt payloads at rest, with a secret that is kept beside the signing key
    #[arg(long)]
    encrypt: bool,
    /// The size at which a segment is closed
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().segment_size)]
    segment_size: u64,
    /// How long after a segment is closed writers compact it automatically
    #[arg(long, value_name = "AGE|off", default_value_t = AgeOrOff(Settings::default().compact_after))]
    compact_after: AgeOrOff,
    #[command(flatten)]
    agent: AgentOption,
}

impl Init {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let Self {
            origin,
            reproducible,
            encrypt,
            segment_size,
            compact_after: AgeOrOff(compact_after),
            agent,
        } = self;
        log.create(&Settings {
            origin,
            reproducible,
            encrypt,
            segment_size,
            compact_after,
            agent_key: agent.key(log)?,
        })?;
        announce_creation(log)?;
        out.line(log.key()?)
    }
}

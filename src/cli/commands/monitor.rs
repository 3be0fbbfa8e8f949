use std::path::PathBuf;

use serde::Serialize;

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::Outcome,
        following::Following,
        operands::{self, Keys},
        output::{Json, Output},
    },
    error::{ConsistencyError, Error},
    exchange::{Peer, Seen, monitor, monitor_with_policy},
    merkle::{hash::Hash, size::TreeSize},
    node::counted,
};

/// Check that a log has only grown since the last check, using its verifier key and one saved checkpoint
#[derive(clap::Args)]
pub struct Monitor {
    /// The log to monitor: its server's URL, or the location where it is published
    url: String,
    #[command(flatten)]
    keys: Keys,
    /// The file that stores the last checkpoint seen; the first check creates it
    #[arg(long, value_name = "FILE")]
    state: PathBuf,
    /// Also demand the quorum of witnesses in this tlog-policy file, and trust the logs that it names
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Report {
    size: TreeSize,
    root: Hash,
    since: Option<TreeSize>,
}

impl Monitor {
    pub fn run(self, out: &mut Output) -> Outcome {
        let policy = self.policy.as_deref().map(operands::policy).transpose()?;
        let names_logs = policy.as_ref().is_some_and(|policy| !policy.logs().is_empty());
        let keys = if names_logs { self.keys.read()? } else { self.keys.required("a log")? };
        let peer = Peer::at(&self.url, None)?;
        let mut told = None;
        self.following.repeat(|| {
            let seen = match &policy {
                Some(policy) => monitor_with_policy(&peer, &keys, policy, &self.state),
                None => monitor(&peer, &keys, &self.state),
            };
            let Seen { checkpoint, before } = seen.map_err(|error| {
                if let (Error::Consistency(ConsistencyError::Forked(proof)), false) =
                    (&error, self.json.wanted)
                {
                    // The exit status must tell of the fork even if this cannot be printed.
                    let _ = out.verbatim(proof);
                }
                self.evidence.failure(error)
            })?;
            let (size, root) = checkpoint.tree();
            let since = before.map(|before| before.size());
            let nodes = counted(size.0, "node");
            match since {
                _ if told.replace(size) == Some(size) => Ok(()),
                _ if self.json.wanted => out.json(&Report { size, root, since }),
                None => out.line(format_args!("first seen with {nodes}, root {root}")),
                Some(since) if since == size => out.line(format_args!("unchanged at {nodes}, root {root}")),
                Some(since) => out.line(format_args!("grew from {since} to {nodes}, root {root}")),
            }?;
            out.flush()
        })
    }
}

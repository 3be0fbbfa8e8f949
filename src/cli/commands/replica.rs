//! `clone` and `pull`.

use std::path::PathBuf;

use serde::Serialize;

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::Outcome,
        following::Following,
        notes::note,
        operands::Keys,
        output::{Json, Output, with_node_progress},
        place::Place,
        writing::{WritingOptions, announce_set_aside},
    },
    error::{Error, RoleError},
    exchange::{self, Pulled},
    merkle::{hash::Hash, size::TreeSize},
    node::counted,
    service::{Log, Service},
};

/// Make a read-only replica of a log, checking everything before it is kept
#[derive(clap::Args)]
pub struct CloneLog {
    /// The folder or URL of the log to clone; a server requires an audit token
    source: String,
    /// The folder for the replica: a new one, or one in which cloning was interrupted
    dir: PathBuf,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    options: WritingOptions,
}

impl CloneLog {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let keys = self.keys.required("a source")?;
        let log = Log::at(&self.dir);
        let pulled = with_node_progress(|progress| {
            exchange::clone_log(&log, &place.peer(&self.source)?, &keys, progress)
        });
        let printed =
            announce(&pulled.map_err(|error| self.evidence.failure(error))?, self.options.json, out);
        self.options.catch_up(&Service::open(&log), printed, out)
    }
}

/// Bring a replica up to date, refusing a source that has forked or been rolled back
#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("One more verifier key to trust from now on, after a rotation")))]
pub struct Pull {
    /// The folder or URL to pull from this time [default: the source that was cloned]
    source: Option<String>,
    /// Make a former primary or another copy a replica of SOURCE, and write the nodes that it never signed to this file
    #[arg(long, value_name = "FILE", requires = "source")]
    set_aside: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    options: WritingOptions,
}

impl Pull {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let log = place.folder()?;
        let keys = self.keys.read()?;
        if let Some((file, source)) = self.set_aside.as_ref().zip(self.source.as_ref()) {
            let rejoined = with_node_progress(|progress| {
                exchange::rejoin(log, &place.peer(source)?, &keys, file, progress)
            });
            let rejoined = rejoined.map_err(|error| self.evidence.failure(error))?;
            announce_set_aside(rejoined.set_aside, file);
            self.options.catch_up(place, announce(&rejoined.pulled, self.options.json, out), out)?;
            if !self.following.follow {
                return Ok(());
            }
        }
        let state =
            log.replica_state()?.ok_or_else(|| Error::from(RoleError::NotReplica(log.dir().into())))?;
        let peer = place.peer(self.source.as_ref().unwrap_or(&state.source))?;
        self.following.repeat(|| {
            let pulled = with_node_progress(|progress| exchange::pull(log, &peer, &keys, progress));
            match pulled.map_err(|error| self.evidence.failure(error))? {
                pulled if self.following.follow && pulled.before == pulled.checkpoint.size() => Ok(()),
                pulled => self.options.catch_up(place, announce(&pulled, self.options.json, out), out),
            }
        })
    }
}

fn announce(Pulled { before, checkpoint }: &Pulled, json: Json, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report {
        added: u64,
        size: TreeSize,
        root: Hash,
    }

    let (size, root) = checkpoint.tree();
    let added = checkpoint.size().0 - before.0;
    if json.wanted {
        return out.json(&Report { added, size, root });
    }
    note(format_args!("Checked and kept {}; the replica has {size}.", counted(added, "new node")));
    Ok(())
}

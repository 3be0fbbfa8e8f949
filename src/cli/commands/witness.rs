use std::path::PathBuf;

use serde::Serialize;

use crate::{
    cli::{
        failure::{Failure, Outcome},
        listening::{Privacy, ServerSignals},
        notes::note,
        operands::{self, Keys},
        output::{Json, Output},
        place::{Place, WITNESS_TIMEOUT},
    },
    error::{Fault, warn},
    http::connection::Connection,
    log::{Env, FolderReader, Witness},
    merkle::size::TreeSize,
    node::{Time, counted},
    verify::Checkpoint,
    witness::{self, WitnessServer, WitnessStore, ask_witnesses},
};

/// Manage the witnesses that cosign this log's checkpoints, or run a witness for other logs
#[derive(clap::Subcommand)]
pub enum Witnesses {
    /// Add a witness, and collect its cosignatures from now on
    Add {
        /// The witness's base URL, without /add-checkpoint
        url: String,
        /// The witness's verifier key, or a file that holds it
        vkey: String,
    },
    /// Remove a witness, so that it is no longer asked to cosign
    Remove {
        /// The name, URL or key of the witness to remove
        witness: String,
    },
    /// List the witnesses, each with what it cosigned last
    List {
        #[command(flatten)]
        json: Json,
    },
    /// Ask every witness to cosign the latest checkpoint now, and fail unless all do
    Collect {
        #[command(flatten)]
        json: Json,
    },
    /// Run a witness server until SIGTERM, and print its URL and verifier key
    #[command(mut_arg("key", |key| key.help("The verifier key of a log to witness, or a file of them; repeat it for more")))]
    Serve {
        /// The folder that stores the witness's signing key and the last checkpoint of each log
        #[arg(long, default_value = ".stepseal-witness")]
        dir: PathBuf,
        #[command(flatten)]
        logs: Keys,
        /// The witness's name in cosignatures, such as witness.example.com [default: its earlier name, or a random one]
        #[arg(long)]
        name: Option<String>,
        /// The address to listen on: HOST:PORT, or a port on loopback; port 0 takes any free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7380")]
        listen: String,
        #[command(flatten)]
        privacy: Privacy,
    },
}

impl Witnesses {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        match self {
            Self::Add { url, vkey } => {
                let url = Connection::new(&url)?.url().into();
                let key = operands::witness_key(&vkey)?;
                witness::add(place.folder()?, Witness { url, key })?;
                place.open_log()?.cosign(WITNESS_TIMEOUT);
                list(place.reader()?, Json { wanted: false }, out)
            }
            Self::Remove { witness } => Ok(witness::remove(place.folder()?, &witness)?),
            Self::List { json } => list(place.reader()?, json, out),
            Self::Collect { json } => {
                let asked = ask_witnesses(place.reader()?, WITNESS_TIMEOUT)?;
                if asked.is_empty() {
                    return Err(Failure::usage("the log has no witnesses; `stepseal witness add` names one"));
                }
                let listed = list(place.reader()?, json, out);
                let mut failures: Vec<_> = asked.into_iter().filter_map(|one| one.answer.err()).collect();
                failures.sort_by_key(|error| error.fault() == Fault::Check);
                let worst = failures.pop();
                for failure in &failures {
                    warn("no cosignature from a witness", failure);
                }
                worst.map_or(listed, |error| Err(error.into()))
            }
            Self::Serve { dir, logs, name, listen, privacy } => {
                let logs = logs.required("a log to witness")?;
                let signals = ServerSignals::catch().with_hangup();
                let store = WitnessStore::open(&dir, name.as_deref(), &logs, Env::default())?;
                let key = store.key().clone();
                let server = WitnessServer::start(store, &privacy.at(listen))?;
                note(format_args!(
                    "Witnessing for {}. A log's owner runs `stepseal witness add` with these two:",
                    counted(logs.len() as u64, "key")
                ));
                let _ = out.line(format_args!("{} {key}", server.url())).and_then(|()| out.flush());
                signals.wait(|| server.reload_tls());
                server.stop();
                Ok(())
            }
        }
    }
}

fn list(reader: &FolderReader, json: Json, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        witness: &'a Witness,
        size: Option<TreeSize>,
        time: Option<Time>,
    }

    out.list("witnesses", &witness::list(reader)?, |(witness, last), out| {
        let cosignature = last.as_ref().map(|last| last.cosignature(&witness.key)).transpose()?.flatten();
        let size = last.as_ref().map(Checkpoint::size);
        let time = cosignature.map(|found| found.time);
        if json.wanted {
            return out.json(&Report { witness, size, time });
        }
        let last = size.zip(time).map(|(size, time)| format!("{} at {time:.0}", counted(size.0, "node")));
        out.line(format_args!(
            "{}  {}  cosigned {}",
            witness.key.name(),
            witness.url,
            last.as_deref().unwrap_or("nothing yet")
        ))
    })
}

use serde::Serialize;

use crate::{
    cli::{
        evidence::EvidenceFile,
        failure::{Outcome, PeerFailures},
        following::Following,
        notes::note,
        output::{Output, with_node_progress},
        place::Place,
        writing::{self, Who, WritingOptions},
    },
    exchange::{self, Synced, peers::KnownPeer},
    node::counted,
};

/// The number of nodes that are named when a source has erased more.
const NAMED: usize = 5;

/// Adopt what is new from each of the log's peers, which `config peer` names
#[derive(clap::Args)]
#[command(mut_arg("follow", |follow| follow.help("Keep syncing until stopped, even if some peers fail")))]
pub struct SyncPeers {
    /// The peers to adopt from [default: all]
    names: Vec<String>,
    /// Also erase here, for good, the adopted payloads that these peers have erased
    #[arg(long)]
    erase: bool,
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    evidence: EvidenceFile,
    #[command(flatten)]
    options: WritingOptions,
}

#[derive(Serialize)]
struct Report<'a> {
    peer: &'a str,
    #[serde(flatten)]
    synced: Option<&'a Synced>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl SyncPeers {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let mut failures = PeerFailures::default();
        self.following.repeat(|| {
            let peers = place.peers(&self.names)?;
            place.open_log()?.writer()?;
            for known in &peers {
                let report = Report { peer: &known.name, synced: None, error: None };
                match self.sync_with(place, known).inspect(|_| failures.clear(&known.name)) {
                    Ok(synced) if self.following.follow && synced.adopted.added == 0 => {}
                    Ok(synced) => self.print(Report { synced: Some(&synced), ..report }, &synced, out)?,
                    Err(failure) => {
                        let message = failures.note(&known.name, failure)?;
                        if self.options.json.wanted {
                            out.json(&Report { error: Some(&message), ..report })?;
                        }
                    }
                }
            }
            self.options.finish(place, Ok(()), out)?;
            // One peer that fails must not keep the others apart.
            if self.following.follow { Ok(()) } else { failures.end(peers.len()) }
        })
    }

    fn sync_with(&self, place: &Place, known: &KnownPeer) -> Outcome<Synced> {
        let peer = place.known_peer(known)?;
        let writer = place.open_log()?.writer()?;
        let synced = with_node_progress(|progress| exchange::sync(&writer, known, &peer, progress));
        let mut synced = synced.map_err(|error| self.evidence.failure(error))?;
        if self.erase && !synced.erased_there.is_empty() {
            let erased =
                exchange::erase_as_source_did(place.folder()?, &synced, Some(&self.who.clone().name()))?;
            note(format_args!(
                "Erased the payloads of {} that {} had erased.",
                counted(erased, "node"),
                known.name
            ));
            synced.erased_there.clear();
        }
        Ok(synced)
    }

    fn print(&self, report: Report<'_>, synced: &Synced, out: &mut Output) -> Outcome {
        let name = report.peer;
        writing::warn_of_unmasked(synced.adopted.unmasked_copies);
        if let erased @ [_, ..] = &synced.erased_there[..] {
            let first: Vec<_> = erased.iter().take(NAMED).map(|node| format!("@{}", node.index)).collect();
            note(format_args!(
                "warning: {name} has erased payloads of {} that this log adopted ({}{}). To erase them here too, run `stepseal sync --erase -- {}`.",
                counted(erased.len() as u64, "node"),
                first.join(", "),
                if erased.len() > NAMED { " and more" } else { "" },
                shlex::try_quote(name).unwrap_or_default()
            ));
        }
        match self.options.json.wanted {
            true => out.json(&report),
            false => out.line(format_args!("{name}: adopted {}", counted(synced.adopted.added, "node"))),
        }
    }
}

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    Log, TreeSize,
    archive::ProvenRange,
    import::{Checkable, Input},
    log::{AuditOptions, DEFAULT_FOLDER, Fault},
    merkle::Hash,
    verify::{Checkpoint, Cosignature, Evidence, Policy, ProvenFork, Verdict, VerifierKey, VerifyError},
};
use serde::Serialize;

use super::{
    failure::{Failure, Outcome, REPAIR_HINT},
    operands::{self, Keys},
    output::{Json, Output, counted, with_node_progress},
    place::Place,
    verdict,
};

const LOCKED: &str = "The payloads are encrypted and their secret is not here. Their hashes were checked, but not that they decrypt.";

/// Check a proof, bundle or cold file with the key alone, or audit a whole log from its stored bytes
#[derive(clap::Args)]
pub struct Verify {
    /// A proof, checkpoint, bundle or cold file (- for standard input), or a log's folder [default: the log]
    #[arg(value_name = "FILE|FOLDER")]
    target: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    /// Also check that the log extends the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
    /// Also demand the quorum of witnesses in this tlog-policy file, and trust the logs that it names
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Also fetch and check everything that the log has archived, evicted segments included
    #[arg(long)]
    deep: bool,
    #[command(flatten)]
    json: Json,
}

/// What every verdict rests on.
#[derive(Serialize)]
struct Basis<'a> {
    verified: bool,
    what: &'static str,
    key: &'a VerifierKey,
    size: TreeSize,
    root: Hash,
    since: Option<TreeSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    witnesses: Option<Vec<Cosignature>>,
}

/// What the user demands.
struct Demands {
    keys: Vec<VerifierKey>,
    since: Option<Checkpoint>,
    policy: Option<Policy>,
}

impl<'a> Basis<'a> {
    fn new(
        what: &'static str,
        key: &'a VerifierKey,
        checkpoint: &Checkpoint,
        demands: &Demands,
    ) -> Result<Self, VerifyError> {
        Ok(Self {
            verified: true,
            what,
            key,
            size: checkpoint.size(),
            root: checkpoint.root(),
            since: demands.since.as_ref().map(Checkpoint::size),
            witnesses: demands.policy.as_ref().map(|policy| policy.check(checkpoint)).transpose()?,
        })
    }

    fn print(&self, out: &mut Output) -> Outcome {
        out.field("checkpoint", format_args!("size {}, root {}", self.size, self.root))?;
        self.since.map_or(Ok(()), |since| {
            out.field("extends", format_args!("the checkpoint of size {since} that you gave"))
        })?;
        out.field("key", self.key)?;
        self.witnesses.iter().flatten().try_for_each(|Cosignature { witness, time }| {
            out.field("witness", format_args!("{witness} had seen it by {time:.0}"))
        })
    }
}

/// One segment's nodes.
#[derive(Serialize)]
struct Nodes {
    first_index: u64,
    last_index: u64,
}

impl From<&Range<u64>> for Nodes {
    fn from(nodes: &Range<u64>) -> Self {
        Self { first_index: nodes.start, last_index: nodes.end - 1 }
    }
}

impl fmt::Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nodes @{} to @{}", self.first_index, self.last_index)
    }
}

impl Verify {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Refuted<'a> {
            verified: bool,
            error: &'a str,
        }

        let outcome = self.check(place, out);
        if let (Err(Failure::Error { message, fault: Fault::Check }), true) = (&outcome, self.json.wanted) {
            // The exit status must tell of the failed check even if this cannot be printed.
            let _ = out.json(&Refuted { verified: false, error: message });
        }
        outcome
    }

    fn check(&self, place: &Place, out: &mut Output) -> Outcome {
        let policy = self.policy.as_deref().map(operands::policy).transpose()?;
        let demands = Demands {
            keys: [&self.keys.read()?[..], policy.as_ref().map_or(&[][..], Policy::logs)].concat(),
            since: self.since.as_deref().map(operands::checkpoint).transpose()?,
            policy,
        };
        match &self.target {
            None => self.audit(place.folder()?, &demands, out),
            Some(dir) if dir.join(DEFAULT_FOLDER).is_dir() && !dir.join("log.json").exists() => {
                self.audit(&Log::at(dir.join(DEFAULT_FOLDER)), &demands, out)
            }
            Some(dir) if dir.is_dir() => self.audit(&Log::at(dir), &demands, out),
            Some(file) => self.check_file(file, demands, out),
        }
    }

    fn check_file(&self, file: &Path, mut demands: Demands, out: &mut Output) -> Outcome {
        let about_file = |error| Failure::from(error).about(file.display());
        let (evidence, cold) = match Input::open(file)?.read_checkable()? {
            Checkable::Evidence(read) => (read.map_err(about_file)?, None),
            Checkable::Cold(cold) => (Evidence::Checkpoint(cold.checkpoint().clone()), Some(cold)),
        };
        if demands.keys.is_empty() {
            self.keys.required("a file")?;
        }
        let verdict = evidence.verify(&demands.keys, demands.since.as_ref()).map_err(about_file)?;
        let key = verdict.checkpoint().key();
        if let Some(cold) = cold {
            let basis = Basis::new("segment", key, evidence.checkpoint(), &demands).map_err(about_file)?;
            return self.print_segment(basis, &cold.unlocked(&Log::at(""))?.verify(&demands.keys)?, out);
        }
        if let Verdict::Forked(_) = verdict {
            // Its own signatures convict the log, whatever witnesses say.
            demands.policy = None;
        }
        let basis = Basis::new(verdict.name(), key, evidence.checkpoint(), &demands).map_err(about_file)?;
        if self.json.wanted {
            return verdict::print_json(&basis, &verdict, out);
        }
        out.line(format_args!("Verified: {}.", verdict.headline()))?;
        if let Verdict::Forked(ProvenFork { smaller, .. }) = &verdict {
            out.field("checkpoint", format_args!("size {}, root {}", smaller.size(), smaller.root()))?;
        }
        basis.print(out).and_then(|()| verdict::print_details(&verdict, out))
    }

    fn print_segment(&self, basis: Basis<'_>, proven: &ProvenRange, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Report<'a> {
            #[serde(flatten)]
            basis: Basis<'a>,
            #[serde(flatten)]
            nodes: Nodes,
            erased: u64,
            locked: bool,
        }
        let (nodes, erased, locked) = (Nodes::from(&proven.nodes), proven.erased, proven.is_locked);

        if self.json.wanted {
            return out.json(&Report { basis, nodes, erased, locked });
        }
        out.line(format_args!("Verified: {}.", proven.headline()))?;
        basis.print(out)?;
        print_erased(erased, out)?;
        if locked { out.line(LOCKED) } else { Ok(()) }
    }

    fn audit(&self, log: &Log, demands: &Demands, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Report<'a> {
            #[serde(flatten)]
            basis: Basis<'a>,
            key_given: bool,
            nodes: TreeSize,
            unsealed: u64,
            epoch: u64,
            torn_tail: bool,
            earlier_keys: &'a [VerifierKey],
            unread: Vec<Nodes>,
            checked_in_archive: u64,
            snapshots: u64,
            erased: u64,
            unerased: u64,
            outdated: &'a [String],
            locked: bool,
        }

        let (keys, since) = (&demands.keys, demands.since.as_ref());
        let audit = if self.deep { Log::audit_deep } else { Log::audit };
        let audit = with_node_progress(|progress| {
            audit(log, &AuditOptions { keys, since, progress: Some(progress) })
        });
        let audit = audit.map_err(|error| Failure::with_hint_if_damaged(error, REPAIR_HINT))?;
        let checkpoint = match demands.policy {
            Some(_) => log.reader()?.with_cosignatures(audit.epoch.checkpoint.clone())?,
            None => audit.epoch.checkpoint.clone(),
        };
        let basis = Basis::new("log", &audit.key, &checkpoint, demands)?;
        let (nodes, unsealed, epoch, torn_tail) =
            (audit.size, audit.unsealed(), audit.epoch.number, audit.has_torn_tail);
        let unread: Vec<_> = audit.unread.iter().map(Nodes::from).collect();
        if self.json.wanted {
            let (key_given, checked_in_archive) = (!keys.is_empty(), audit.archived);
            return out.json(&Report {
                basis,
                key_given,
                nodes,
                unsealed,
                epoch,
                torn_tail,
                earlier_keys: &audit.earlier_keys,
                unread,
                checked_in_archive,
                snapshots: audit.snapshots,
                erased: audit.erased,
                unerased: audit.unerased,
                outdated: &audit.outdated,
                locked: audit.is_locked,
            });
        }
        out.line(format_args!(
            "Verified: {} through epoch {epoch}, with {unsealed} not sealed yet.",
            counted(nodes.0, "node")
        ))?;
        basis.print(out)?;
        audit.earlier_keys.iter().try_for_each(|key| out.field("key before", key))?;
        if audit.snapshots > 0 {
            out.field("snapshots", format_args!("{} worked out anew, and true", audit.snapshots))?;
        }
        print_erased(audit.erased, out)?;
        if audit.unerased > 0 {
            out.field(
                "not erased",
                format_args!("{} that a record covers", counted(audit.unerased, "payload")),
            )?;
        }
        audit
            .outdated
            .iter()
            .try_for_each(|object| out.field("not erased", format_args!("{object} in the archive")))?;
        if self.deep {
            out.field("archive", format_args!("{} fetched and checked", counted(audit.archived, "node")))?;
        }
        unread
            .iter()
            .try_for_each(|nodes| out.field("not read", format_args!("the evicted segment of {nodes}")))?;
        let limits = [
            (
                audit.unerased > 0 || !audit.outdated.is_empty(),
                "An erasure is unfinished. `stepseal erase --finish` completes it.",
            ),
            (audit.is_locked, LOCKED),
            (
                !unread.is_empty(),
                "Only the ids of evicted nodes were checked. To fetch and check the rest, give --deep.",
            ),
            (
                keys.is_empty(),
                "The key is the one that the log names. To rule out a replaced log, give yours with --key.",
            ),
            (
                since.is_none(),
                "To rule out a log that was cut short or signed anew, give an old checkpoint with --since.",
            ),
            (
                !audit.unusable_indexes.is_empty(),
                "An index file is damaged. It is never believed, and is rebuilt when next needed or by `stepseal repair`.",
            ),
            (unsealed > 0, "No signature covers the nodes that are not sealed; `stepseal seal` signs them."),
            (
                torn_tail,
                "The log ends in a write that a crash interrupted. It was not read; the next writer clears it.",
            ),
        ];
        limits.into_iter().filter(|&(applies, _)| applies).try_for_each(|(_, limit)| out.line(limit))
    }
}

fn print_erased(count: u64, out: &mut Output) -> Outcome {
    if count == 0 {
        Ok(())
    } else {
        out.field("erased", format_args!("{}, each by a record of the log's", counted(count, "payload")))
    }
}

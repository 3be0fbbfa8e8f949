use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;
use stepseal::{
    Log, TreeSize,
    import::{Checkable, Input},
    log::{AuditOptions, DEFAULT_FOLDER, Fault},
    merkle::Hash,
    verify::{Checkpoint, Evidence, Verdict, VerifierKey},
};

use crate::{
    failure::{Failure, Outcome, REPAIR_HINT},
    node_text::print_whole,
    operands::{self, Keys},
    output::{Json, Output, counted, with_node_progress},
};

/// Check a proof or a cold file with the key alone, or audit a whole log from its stored bytes
#[derive(clap::Args)]
pub struct Verify {
    /// A proof, checkpoint or cold file (- for standard input), or a log's folder [default: the log]
    #[arg(value_name = "FILE|FOLDER")]
    target: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    /// Also check that the log extends the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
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
}

impl<'a> Basis<'a> {
    fn new(
        what: &'static str,
        key: &'a VerifierKey,
        checkpoint: &Checkpoint,
        since: Option<&Checkpoint>,
    ) -> Self {
        Self {
            verified: true,
            what,
            key,
            size: checkpoint.size(),
            root: checkpoint.root(),
            since: since.map(Checkpoint::size),
        }
    }

    fn print(&self, out: &mut Output) -> Outcome {
        out.field("checkpoint", format_args!("size {}, root {}", self.size, self.root))?;
        self.since.map_or(Ok(()), |since| {
            out.field("extends", format_args!("the checkpoint of size {since} that you gave"))
        })?;
        out.field("key", self.key)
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
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Refuted<'a> {
            verified: bool,
            error: &'a str,
        }

        let outcome = self.check(log, out);
        if let (Err(Failure::Error { message, fault: Fault::Check }), true) = (&outcome, self.json.wanted) {
            // The exit status must tell of the failed check even if this cannot be printed.
            let _ = out.json(&Refuted { verified: false, error: message });
        }
        outcome
    }

    fn check(&self, log: &Log, out: &mut Output) -> Outcome {
        let since = self.since.as_deref().map(operands::checkpoint).transpose()?;
        let since = since.as_ref();
        match &self.target {
            None => self.audit(log, since, out),
            Some(dir) if dir.join(DEFAULT_FOLDER).is_dir() && !dir.join("log.json").exists() => {
                self.audit(&Log::at(dir.join(DEFAULT_FOLDER)), since, out)
            }
            Some(dir) if dir.is_dir() => self.audit(&Log::at(dir), since, out),
            Some(file) => self.check_file(file, since, out),
        }
    }

    fn check_file(&self, file: &Path, since: Option<&Checkpoint>, out: &mut Output) -> Outcome {
        let about_file = |error| Failure::from(error).about(file.display());
        let (evidence, cold) = match Input::open(file)?.read_checkable()? {
            Checkable::Text(text) => (text.parse().map_err(about_file)?, None),
            Checkable::Cold(cold) => (Evidence::Checkpoint(cold.checkpoint().clone()), Some(cold)),
        };
        let verdict = evidence.verify(&self.keys.required("a file")?, since).map_err(about_file)?;
        let key = verdict.checkpoint().key();
        if let Some(cold) = cold {
            let basis = Basis::new("segment", key, evidence.checkpoint(), since);
            return self.print_segment(basis, Nodes::from(&cold.verify(key)?.nodes), out);
        }
        let (what, headline, node) = match &verdict {
            Verdict::Included(proven) => ("inclusion", "this node is in the log", Some(&proven.node)),
            Verdict::Extended(_) => {
                ("consistency", "the log only grew; nothing under the old checkpoint changed", None)
            }
            Verdict::Signed(_) => ("checkpoint", "the key signed this checkpoint", None),
        };
        let basis = Basis::new(what, key, evidence.checkpoint(), since);
        if self.json.wanted {
            return match node {
                Some(node) => out.json_with(&basis, "node", &node.to_json()),
                None => out.json(&basis),
            };
        }
        out.line(format_args!("Verified: {headline}."))?;
        basis.print(out)?;
        node.map_or(Ok(()), |node| out.line("").and_then(|()| print_whole(node, out)))
    }

    fn print_segment(&self, basis: Basis<'_>, nodes: Nodes, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Report<'a> {
            #[serde(flatten)]
            basis: Basis<'a>,
            #[serde(flatten)]
            nodes: Nodes,
        }

        if self.json.wanted {
            return out.json(&Report { basis, nodes });
        }
        out.line(format_args!("Verified: this file holds the log's {nodes}, whole."))?;
        basis.print(out)
    }

    fn audit(&self, log: &Log, since: Option<&Checkpoint>, out: &mut Output) -> Outcome {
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
        }

        let keys = &self.keys.read()?;
        let audit = if self.deep { Log::audit_deep } else { Log::audit };
        let audit = with_node_progress(|progress| {
            audit(log, &AuditOptions { keys, since, progress: Some(progress) })
        });
        let audit = audit.map_err(|error| Failure::with_hint_if_damaged(error, REPAIR_HINT))?;
        let basis = Basis::new("log", &audit.key, &audit.epoch.checkpoint, since);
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
            });
        }
        out.line(format_args!(
            "Verified: {} through epoch {epoch}, with {unsealed} not sealed yet.",
            counted(nodes.0, "node")
        ))?;
        basis.print(out)?;
        audit.earlier_keys.iter().try_for_each(|key| out.field("key before", key))?;
        if self.deep {
            out.field("archive", format_args!("{} fetched and checked", counted(audit.archived, "node")))?;
        }
        unread
            .iter()
            .try_for_each(|nodes| out.field("not read", format_args!("the evicted segment of {nodes}")))?;
        let limits = [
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

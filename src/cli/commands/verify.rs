use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{
    audit::{Audited, Basis, Findings, PolicyEvents, Proven, VerifyOptions},
    cli::{
        failure::{Failure, Outcome, REPAIR_HINT},
        operands::{self, Keys},
        output::{Json, Output, check_replaceable, with_node_progress},
        place::Place,
        report, verdict,
    },
    error::{Error, Fault},
    ingest::{Checkable, Input},
    log::{DEFAULT_FOLDER, Lag, Role, layout::CONFIG},
    merkle::size::TreeSize,
    node::Node,
    segment::Remote,
    service::Log,
    verify::VerifierKey,
};

const ARCHIVE_HINT: &str = "`stepseal repair --deep --from COPY_OR_ARCHIVE` mends the log from a copy of it. If that file is \
                            in the archive, then move it aside and run `stepseal archive`.";

/// Check a proof, bundle or cold file with the key alone, or audit a whole log from its stored bytes
#[derive(clap::Args)]
pub struct Verify {
    /// The proof, checkpoint, bundle, cold file (- for standard input) or log folder to verify [default: the log]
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
    /// Also write the verdict and all that it covers to this HTML file, whether the check passes or fails
    #[arg(long, value_name = "REPORT")]
    html: Option<PathBuf>,
    #[command(flatten)]
    json: Json,
}

enum Checked {
    File(Box<Proven>),
    Log(Box<Audited>),
}

impl Checked {
    fn findings(&self) -> (Findings, &[Node]) {
        match self {
            Self::File(proven) => (proven.findings(), proven.verdict.nodes()),
            Self::Log(audited) => (audited.findings(), &[]),
        }
    }
}

impl Verify {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Refuted<'a> {
            verified: bool,
            error: &'a str,
        }

        self.html.iter().try_for_each(|file| check_replaceable(file, b"<!doctype", "report"))?;
        let options = self.options();
        let checked = options.clone().and_then(|options| self.check(place, &options));
        if let Some(file) = &self.html {
            let subject =
                self.target.as_ref().map_or_else(|| place.name(), |target| target.display().to_string());
            let command =
                self.command(&subject, &options.as_ref().map_or(Vec::new(), VerifyOptions::trusted_keys));
            let written = report::write(file, &subject, &command, checked.as_ref().map(Checked::findings));
            // A failed check matters more than a report that could not be written.
            if checked.is_ok() { written? } else { _ = crate::cli::failure::report(written) }
        }
        match (&checked, self.json.wanted) {
            (Ok(Checked::File(proven)), true) => print_json(proven, out)?,
            (Ok(Checked::Log(audited)), true) => print_audit_json(audited, out)?,
            (Ok(checked), false) => verdict::print(checked.findings(), out)?,
            // The exit status must tell of the failed check even if this cannot be printed.
            (Err(Failure::Error { message, fault: Fault::Check }), true) => {
                _ = out.json(&Refuted { verified: false, error: message })
            }
            (Err(_), _) => {}
        }
        checked.map(drop)
    }

    fn options(&self) -> Outcome<VerifyOptions> {
        let policy = self.policy.as_deref().map(operands::policy).transpose()?;
        Ok(VerifyOptions {
            keys: self.keys.read()?,
            since: self.since.as_deref().map(operands::checkpoint).transpose()?,
            policy,
        })
    }

    fn check(&self, place: &Place, options: &VerifyOptions) -> Outcome<Checked> {
        let log = match &self.target {
            None => place.folder()?.clone(),
            Some(dir) if dir.join(DEFAULT_FOLDER).is_dir() && !dir.join(CONFIG).exists() => {
                Log::at(dir.join(DEFAULT_FOLDER))
            }
            Some(dir) if dir.join(Remote::NAMEPLATE).exists() => {
                let advice = "check it with `stepseal verify --deep` in its log, with `stepseal restore`, or one file at a time";
                return Err(Failure::usage(format!("{} is an archive; {advice}", dir.display())));
            }
            Some(dir) if dir.is_dir() => Log::at(dir),
            Some(_) if self.deep => {
                return Err(Failure::usage("`--deep` is for a log; a file is always checked whole"));
            }
            Some(file) => return self.check_file(file, options).map(|proven| Checked::File(proven.into())),
        };
        let audited = with_node_progress(|progress| options.audit(&log, self.deep, Some(progress)));
        let hint = if self.deep { ARCHIVE_HINT } else { REPAIR_HINT };
        audited
            .map(|audited| Checked::Log(audited.into()))
            .map_err(|error| Failure::with_hint_if_damaged(error, hint))
    }

    fn check_file(&self, file: &Path, options: &VerifyOptions) -> Outcome<Proven> {
        let read = Input::open(file)?.read_checkable()?;
        if options.trusted_keys().is_empty() && !matches!(read, Checkable::Evidence(Err(_))) {
            self.keys.required("a file")?;
        }
        options.check(read).map_err(|error| match error {
            Error::Verify(_) => Failure::from(error).about(file.display()),
            _ => error.into(),
        })
    }

    /// Returns the command line that repeats this check, with the keys written out in full.
    fn command(&self, subject: &str, keys: &[VerifierKey]) -> Vec<String> {
        let here = if subject.len() > 1 && subject.starts_with('-') { "./" } else { "" };
        let mut words = vec!["stepseal".into(), "verify".into(), format!("{here}{subject}")];
        words.extend(keys.iter().flat_map(|key| ["--key".into(), key.to_string()]));
        for (flag, file) in [("--since", &self.since), ("--policy", &self.policy)] {
            words.extend(file.iter().flat_map(|file| [flag.into(), file.display().to_string()]));
        }
        words.extend(self.deep.then(|| "--deep".into()));
        words
    }
}

/// The range of one segment's nodes, in the JSON output.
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

fn print_json(Proven { basis, verdict, segment }: &Proven, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        basis: &'a Basis,
        #[serde(flatten)]
        nodes: Nodes,
        erased: u64,
        locked: bool,
    }

    match segment {
        Some(proven) => out.json(&Report {
            basis,
            nodes: Nodes::from(&proven.nodes),
            erased: proven.erased,
            locked: proven.is_locked,
        }),
        None => verdict::print_json(basis, verdict, out),
    }
}

fn print_audit_json(Audited { basis, audit, was_key_given, .. }: &Audited, out: &mut Output) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        basis: &'a Basis,
        key_given: bool,
        role: Role,
        behind: Option<&'a Lag>,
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
        edited_settings: bool,
        #[serde(flatten)]
        events: &'a PolicyEvents,
    }

    out.json(&Report {
        basis,
        key_given: *was_key_given,
        role: audit.role,
        behind: audit.lag.as_ref(),
        nodes: audit.size,
        unsealed: audit.unsealed(),
        epoch: audit.epoch.number,
        torn_tail: audit.has_torn_tail,
        earlier_keys: &audit.earlier_keys,
        unread: audit.unread.iter().map(Nodes::from).collect(),
        checked_in_archive: audit.archived,
        snapshots: audit.snapshots,
        erased: audit.erased,
        unerased: audit.unerased,
        outdated: &audit.outdated,
        locked: audit.is_locked,
        edited_settings: audit.has_edited_settings,
        events: &audit.events,
    })
}

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    archive,
    audit::{self, Audited, AuditedArchive, PolicyEvents},
    cli::{
        failure::{self, Failure, Outcome, REPAIR_HINT},
        filters::HeaderFilters,
        operands::{self, Keys, Outsiders},
        output::{Json, Output, with_node_progress},
        output_file::check_replaceable,
        place::Place,
        report,
        verdict::{self, Nodes},
    },
    error::{Error, Fault},
    html::Report,
    ingest::{Checkable, Input},
    log::{DEFAULT_FOLDER, Lag, Location, Role, layout::CONFIG},
    merkle::size::TreeSize,
    node::TimeSpan,
    report::{Basis, Findings, Proven, check_all, command_line},
    service::Log,
    verify::{OutsideTime, Verdict, VerifierKey, VerifyOptions},
};

const ARCHIVE_HINT: &str = "`stepseal repair --deep --from COPY_OR_ARCHIVE` mends the log from a copy of it. If that file is \
                            in the archive, then move it aside and run `stepseal archive`.";

/// Check proofs, bundles or cold files with the key alone, or audit a whole log or archive from its stored bytes
#[derive(clap::Args)]
pub struct Verify {
    /// The proofs, checkpoints, bundles, cold files (- for standard input), log folder or archive to verify [default: the log]
    #[arg(value_name = "FILE|FOLDER|URL")]
    targets: Vec<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    /// Also check that the log extends the checkpoint in this file
    #[arg(long, value_name = "OLD_CHECKPOINT")]
    since: Option<PathBuf>,
    #[command(flatten)]
    outsiders: Outsiders,
    /// Also fetch and check everything that the log has archived, evicted segments included
    #[arg(long)]
    deep: bool,
    /// Also write the verdict and all that it covers to this HTML file, whether the check passes or fails
    #[arg(long, short = 'o', value_name = "REPORT")]
    html: Option<PathBuf>,
    #[command(flatten)]
    json: Json,
    #[command(flatten)]
    filters: HeaderFilters,
    /// Select only steps at or after this time: RFC 3339, a date or a month in UTC, or Unix seconds
    #[arg(long, value_name = "TIME")]
    from: Option<TimeSpan>,
}

enum Checked {
    File(Box<Proven>),
    Log(Box<Audited>),
    Archive(Box<AuditedArchive>),
}

impl Checked {
    fn findings(&self) -> (Findings, Option<&Verdict>) {
        match self {
            Self::File(proven) => (proven.findings(), Some(&proven.verdict)),
            Self::Log(audited) => (audited.findings(), None),
            Self::Archive(audited) => (audited.findings(), None),
        }
    }
}

impl Verify {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        self.html.iter().try_for_each(|file| check_replaceable(file, Report::is_start, "report"))?;
        let options = self.options();
        let mut outcomes = match options.clone().and_then(|options| self.check(place, &options)) {
            Ok(outcomes) => outcomes,
            Err(failure) => vec![Err(failure)],
        };
        // What speaks against the log comes first, and decides the exit status.
        outcomes.sort_by_key(|outcome| match outcome {
            Err(Failure::Error { fault: Fault::Check, .. }) => 0,
            Ok(Checked::File(proven)) if !proven.basis.verified => 1,
            Err(_) => 2,
            Ok(_) => 3,
        });
        let status = match &outcomes[0] {
            Ok(Checked::File(proven)) if !proven.basis.verified => Err(Failure::Differs),
            first => first.as_ref().map(drop).map_err(Clone::clone),
        };
        for failure in outcomes[1..].iter().filter_map(|outcome| outcome.as_ref().err()) {
            failure::report(Err(failure.clone()));
        }
        let written = self.write_report(place, &options.unwrap_or_default(), &outcomes);
        let printed =
            outcomes.iter().enumerate().try_for_each(|(place, outcome)| self.print(outcome, place > 0, out));
        if status.is_err() {
            // A failed check matters more than a report or a verdict that could not be written.
            failure::report(written);
            return status;
        }
        written.and(printed)
    }

    fn options(&self) -> Outcome<VerifyOptions> {
        let since = self.since.as_deref().map(operands::checkpoint).transpose()?;
        let filter = self.filters.clone().since(self.from);
        Ok(VerifyOptions { since, filter, ..self.outsiders.options(&self.keys)? })
    }

    fn check(&self, place: &Place, options: &VerifyOptions) -> Outcome<Vec<Outcome<Checked>>> {
        let log = match &self.targets[..] {
            [] => place.folder()?.clone(),
            [dir] if dir.join(DEFAULT_FOLDER).is_dir() && !dir.join(CONFIG).exists() => {
                Log::at(dir.join(DEFAULT_FOLDER))
            }
            [url] if let Some(url) = url.to_str().filter(|url| archive::is_archive(url)) => {
                return Ok(vec![self.audit_archive(url, options)]);
            }
            [dir] if dir.is_dir() => Log::at(dir),
            _ if self.deep => {
                return Err(Failure::usage("`--deep` is for a log; a file is always checked whole"));
            }
            files => return self.check_files(files, options),
        };
        Ok(vec![self.audit(&log, options)])
    }

    fn audit(&self, log: &Location, options: &VerifyOptions) -> Outcome<Checked> {
        let audited =
            with_node_progress(|progress| audit::check_log(log, options, self.deep, Some(progress)));
        let hint = if self.deep { ARCHIVE_HINT } else { REPAIR_HINT };
        audited
            .map(|audited| Checked::Log(audited.into()))
            .map_err(|error| Failure::with_hint_if_damaged(error, hint))
    }

    fn audit_archive(&self, url: &str, options: &VerifyOptions) -> Outcome<Checked> {
        if options.trusted_keys().is_empty() {
            self.keys.required("an archive")?;
        }
        let audited =
            with_node_progress(|progress| audit::check_archive(&Log::at(""), url, options, progress))?;
        Ok(Checked::Archive(audited.into()))
    }

    fn check_files(&self, files: &[PathBuf], options: &VerifyOptions) -> Outcome<Vec<Outcome<Checked>>> {
        let keep = if self.html.is_some() { Report::STEPS } else { verdict::LISTED };
        let checked = |proven: Proven| Checked::File(proven.into());
        let mut evidence = Vec::new();
        let mut outcomes = Vec::new();
        for file in files {
            let read = Input::open(file).and_then(Input::read_checkable);
            if options.trusted_keys().is_empty() && !matches!(read, Err(_) | Ok(Checkable::Evidence(Err(_))))
            {
                self.keys.required("a file")?;
            }
            match read {
                Ok(Checkable::Evidence(read)) => evidence.push((file.display().to_string(), read)),
                cold => outcomes.push(
                    cold.and_then(|cold| audit::check_file(cold, options, keep))
                        .map(checked)
                        .map_err(|error| about(error, file)),
                ),
            }
        }
        for outcome in check_all(evidence, options, keep) {
            outcomes.push(
                outcome.result.map(checked).map_err(|error| Failure::from(error).about(outcome.subject)),
            );
        }
        Ok(outcomes)
    }

    fn print(&self, outcome: &Outcome<Checked>, follows: bool, out: &mut Output) -> Outcome {
        #[derive(Serialize)]
        struct Refuted<'a> {
            verified: bool,
            error: &'a str,
        }
        match (outcome, self.json.wanted) {
            (Ok(Checked::File(proven)), true) => verdict::print_json(proven, out),
            (Ok(Checked::Log(audited)), true) => print_audit_json(audited, out),
            (Ok(Checked::Archive(audited)), true) => out.json(audited),
            (Ok(checked), false) if follows => {
                out.line("").and_then(|()| verdict::print(checked.findings(), out))
            }
            (Ok(checked), false) => verdict::print(checked.findings(), out),
            (Err(Failure::Error { message, fault: Fault::Check }), true) => {
                out.json(&Refuted { verified: false, error: message })
            }
            (Err(_), _) => Ok(()),
        }
    }

    fn write_report(&self, place: &Place, options: &VerifyOptions, outcomes: &[Outcome<Checked>]) -> Outcome {
        let Some(file) = &self.html else { return Ok(()) };
        let name = |file: &PathBuf| file.display().to_string();
        let targets = if self.targets.is_empty() {
            vec![place.name()]
        } else {
            self.targets.iter().map(name).collect()
        };
        let since = self.since.iter().map(|file| ("--since", name(file)));
        let policy = self.outsiders.policy.iter().map(|file| ("--policy", name(file)));
        let roots = self.outsiders.tsa_root.iter().map(|file| ("--tsa-root", name(file)));
        let command = command_line(&targets, options, since.chain(policy).chain(roots))
            + if self.deep { " --deep" } else { "" };
        let findings = outcomes.iter().map(|outcome| outcome.as_ref().map(Checked::findings)).collect();
        report::write(file, &targets.join(", "), &command, findings)
    }
}

/// Converts an error in checking a cold file. Damage names its file already.
fn about(error: Error, file: &Path) -> Failure {
    match error {
        Error::Verify(_) => Failure::from(error).about(file.display()),
        _ => error.into(),
    }
}

fn print_audit_json(
    Audited { basis, audit, was_key_given, timestamp, .. }: &Audited,
    out: &mut Output,
) -> Outcome {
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
        timestamped_nodes: Option<TreeSize>,
        timestamp: Option<&'a OutsideTime>,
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
        timestamped_nodes: timestamp.as_ref().map(|(size, _)| *size),
        timestamp: timestamp.as_ref().map(|(_, time)| time),
        events: &audit.events,
    })
}

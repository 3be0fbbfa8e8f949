use std::{
    io::{IsTerminal, stdout},
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;

use crate::{
    anchors, api,
    archive::{self, ColdFile},
    cli::{
        failure::{Damages, Failure, Outcome},
        filters::Filters,
        notes::note,
        operands::{self, Keys, Outsiders},
        output::{Output, counting_bar},
        place::Place,
    },
    error::Fault,
    history::Filter,
    ingest::{Checkable, Input},
    merkle::size::TreeSize,
    node::{Node, Payload, counted},
    report::{self, CsvWriter, EvidenceFile, Sample},
    service::Log,
    verify::{Anchor, DatedNode, VerifierKey, VerifyOptions, error::VerifyError},
};

/// Print nodes as JSON Lines, which `append` reads back to the same ids and root, or as CSV
#[derive(clap::Args)]
pub struct Export {
    /// An archive, a cold file, a bundle, or the bundles of consecutive periods (- for standard input) [default: the log]
    #[arg(value_name = "FILE|URL")]
    files: Vec<PathBuf>,
    /// Print only this run, and what it inherited or merged
    #[arg(long, conflicts_with = "files")]
    run: Option<String>,
    /// The output format
    #[arg(long, value_enum, default_value = "nodes", requires_if("messages", "run"))]
    format: Format,
    /// Print only this many of the steps that pass the filters: those with the lowest SHA-256 of SEED:ID
    #[arg(long, value_name = "N", requires = "seed")]
    sample: Option<usize>,
    /// The text that draws the sample; choose it after you have the file
    #[arg(long, value_name = "TEXT", requires = "sample")]
    seed: Option<String>,
    /// Print nothing, and write the timestamps to this folder as SIZE.tsr, each beside the SIZE.checkpoint that it dates
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["run", "format", "sample"])]
    timestamps: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    outsiders: Outsiders,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One node per line, as JSON
    Nodes,
    /// One node per row, for a spreadsheet
    Csv,
    /// The run as one list of chat messages, in OpenAI's form
    Messages,
    /// The run as one trajectory, in the Agent Trajectory Interchange Format
    Atif,
}

impl Export {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { files, run, format, sample, seed, timestamps, keys, outsiders, filters } = self;
        let filter = Filter::from(filters);
        let options = VerifyOptions { filter: filter.headers.clone(), ..outsiders.options(&keys)? };
        if let Some(folder) = timestamps {
            return write_timestamps(&files, place, &folder);
        }
        if files.is_empty() && (!options.trusted_keys().is_empty() || !options.tsa_roots.is_empty()) {
            return Err(Failure::usage("`--key` goes with a FILE; `stepseal verify --key` checks a log"));
        }
        if let Format::Messages | Format::Atif = format {
            let is_whole_run = files.is_empty()
                && sample.is_none()
                && filter.headers.is_empty()
                && filter.conditions.is_empty();
            return match run.filter(|_| is_whole_run) {
                Some(run) if format == Format::Atif => {
                    out.verbatim(format_args!("{}\n", place.history().trajectory(&run)?))
                }
                Some(run) => out.verbatim(format_args!("{}\n", place.history().messages(&run)?)),
                None => Err(Failure::usage(
                    "`--format messages` or `atif` goes with `--run`, and not with a FILE, filters or a sample",
                )),
            };
        }
        let sample = sample.zip(seed).map(|(size, seed)| Sample::new(size, &seed));
        let rows = if format == Format::Csv { Rows::Csv(CsvWriter::new(out)) } else { Rows::Json(out) };
        let mut printer = Printer { filter, sample, rows, untested: 0, passed: 0 };
        if files.is_empty() {
            let bar = bar(|| place.status().ok().map(|status| status.nodes.0));
            place.print_each(&api::Export { run, ..Default::default() }, |node| {
                bar.set_position(node.index.0);
                printer.offer(node.into())
            })?;
        } else {
            export_files(&files, &options, &mut printer)?;
        }
        printer.finish()
    }
}

fn export_files(files: &[PathBuf], options: &VerifyOptions, printer: &mut Printer<'_>) -> Outcome {
    let keys = options.trusted_keys();
    let url = if let [only] = files { only.to_str().filter(|url| archive::is_archive(url)) } else { None };
    if keys.is_empty() {
        let what = if url.is_some() { "archive" } else { "file" };
        note(format_args!("Who signed this {what} is not checked; `--key VKEY` does that."));
    }
    if let Some(url) = url {
        if options.policy.is_some() || !options.tsa_roots.is_empty() {
            return Err(Failure::usage(
                "`--policy` and `--tsa-root` go with a bundle; `stepseal verify URL` checks an archive by them",
            ));
        }
        let mut damage = Damages::default();
        let printed = archive::each_node(&Log::at(""), url, &keys, &options.filter, |node| {
            damage.or(node, |node: Node| printer.offer(node.into()))
        });
        return damage.end(printed);
    }
    let mut bundles = Vec::new();
    for path in files {
        match Input::open(path)?.read_checkable()? {
            Checkable::Cold(file) if files.len() == 1 => return export_cold(file, path, &keys, printer),
            Checkable::Evidence(Ok(bundle @ (EvidenceFile::Bundle(_) | EvidenceFile::Period(_)))) => {
                bundles.push(bundle)
            }
            Checkable::Evidence(Err(error)) if error != VerifyError::Unrecognised => {
                return Err(Failure::from(error).about(path.display()));
            }
            _ => {
                let hint = "to export a log, name it with `--log DIR` and send the output to a file with `>`";
                let wanted =
                    if files.len() == 1 { "a cold file or a bundle" } else { "a bundle of a period" };
                return Err(Failure::usage(format!("{} is not {wanted}; {hint}", path.display())));
            }
        }
    }
    let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
    report::each_node(bundles, options, |node| printer.offer(node))
        .map_err(|failure| failure.about(names.join(", ")))
}

fn export_cold(file: ColdFile, path: &Path, keys: &[VerifierKey], printer: &mut Printer<'_>) -> Outcome {
    let file = file.unlocked(&Log::at(""))?;
    if !keys.is_empty() {
        file.check_signatures(keys).map_err(|error| Failure::from(error).about(path.display()))?;
    }
    let bar = bar(|| Some(file.range().end - file.range().start));
    let mut damage = Damages::default();
    let mut offer = |node: Node| {
        bar.inc(1);
        printer.offer(node.into())
    };
    let printed = file.nodes()?.try_for_each(|node| damage.or(node, &mut offer));
    damage.end(printed)
}

/// Writes the timestamps that some files carry for their newest nodes or, with no files, all that the log keeps.
fn write_timestamps(files: &[PathBuf], place: &Place, folder: &Path) -> Outcome {
    let mut written = 0;
    let mut write = |Anchor { checkpoint, timestamp }| {
        let Some(response) = timestamp else { return Ok(()) };
        let path = folder.join(checkpoint.size().to_string());
        written += 1;
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(path.with_extension("checkpoint"), checkpoint.to_string()))
            .and_then(|()| std::fs::write(path.with_extension("tsr"), response))
            .map_err(|error| Failure::Error {
                message: format!("cannot write to {}: {error}", folder.display()),
                fault: Fault::System,
            })
    };
    for file in files {
        operands::evidence(file)?.checkpoint().anchors()?.into_iter().try_for_each(&mut write)?;
    }
    if files.is_empty() {
        anchors::list(place.reader()?, TreeSize(0))?.try_for_each(|anchor| write(anchor?))?;
    }
    note(format_args!("Wrote {} to {}.", counted(written, "timestamp"), folder.display()));
    Ok(())
}

/// The destination of the nodes, which filters and samples them.
struct Printer<'a> {
    filter: Filter,
    sample: Option<Sample>,
    rows: Rows<'a>,
    /// The number of nodes that a condition could not test, since a payload is withheld.
    untested: u64,
    /// The number of nodes that have passed the filter.
    passed: u64,
}

enum Rows<'a> {
    Json(&'a mut Output),
    Csv(CsvWriter<&'a mut Output>),
}

impl Printer<'_> {
    fn offer(&mut self, step: DatedNode) -> Outcome {
        if !self.filter.passes(&step.node) {
            let is_withheld = step.node.payloads.0.contains(&Payload::Withheld);
            self.untested += u64::from(is_withheld && self.filter.headers.passes(&step.node.header));
            return Ok(());
        }
        self.passed += 1;
        match &mut self.sample {
            Some(sample) => sample.offer(step),
            None => self.print(&step)?,
        }
        Ok(())
    }

    fn print(&mut self, step: &DatedNode) -> Outcome {
        match &mut self.rows {
            Rows::Json(out) => out.verbatim(step.node.to_export_json() + "\n"),
            Rows::Csv(csv) => Ok(csv.write(step)?),
        }
    }

    fn finish(mut self) -> Outcome {
        self.sample.take().map(Sample::finish).iter().flatten().try_for_each(|step| self.print(step))?;
        if self.passed == 0 && !self.filter.headers.is_empty() {
            note("warning: no step passes the filters.");
        }
        if self.untested > 0 {
            note(format_args!(
                "warning: `--where` left out {} with a withheld payload.",
                counted(self.untested, "step")
            ));
        }
        if let Rows::Csv(csv) = self.rows {
            csv.finish()?;
        }
        Ok(())
    }
}

fn bar(total: impl FnOnce() -> Option<u64>) -> ProgressBar {
    let bar = if stdout().is_terminal() { ProgressBar::hidden() } else { counting_bar(None, "nodes") };
    (!bar.is_hidden()).then(total).flatten().inspect(|&total| bar.set_length(total));
    bar
}

use std::{
    io::{IsTerminal, Write, stdout},
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;

use crate::{
    anchors, api,
    archive::{self, ColdFile},
    cli::{
        failure::{Damages, Failure, Outcome},
        filters::{Filters, NO_MATCH},
        notes::note,
        operands::{self, Keys, Outsiders},
        output::{Output, counting_bar},
        output_file::OutputFile,
        place::Place,
    },
    error::Fault,
    export::{self, NodeWriter},
    history::Filter,
    ingest::{Checkable, Input},
    merkle::size::TreeSize,
    node::{Node, Payload, counted},
    report::{self, EvidenceFile, Sample},
    service::Log,
    verify::{Anchor, DatedNode, VerifierKey, VerifyOptions, error::VerifyError},
};

/// Print nodes as JSON Lines, which `append` reads back to the same ids and root, or as a table
#[derive(clap::Args)]
pub struct Export {
    /// An archive, a cold file, a bundle, or the bundles of consecutive periods (- for standard input) [default: the log]
    #[arg(value_name = "FILE|URL")]
    files: Vec<PathBuf>,
    /// Print only this run and, from a log, what it inherited or merged
    #[arg(long)]
    run: Option<String>,
    /// The output format [default: csv or parquet if the name after -o ends so, and otherwise nodes]
    #[arg(long, value_enum, requires_if("messages", "run"))]
    format: Option<Format>,
    #[command(flatten)]
    output: OutputFile,
    /// Print only this many of the steps that pass the filters: those with the lowest SHA-256 of SEED:ID
    #[arg(long, value_name = "N", requires = "seed")]
    sample: Option<usize>,
    /// The text that draws the sample; choose it after you have the file
    #[arg(long, value_name = "TEXT", requires = "sample")]
    seed: Option<String>,
    /// Print nothing, and write the timestamps to this folder as SIZE.tsr, each beside the SIZE.checkpoint that it dates
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["run", "format", "sample", "output"])]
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
    /// One node per row, with typed columns, for DuckDB, pandas and the like
    Parquet,
    /// The run as one list of chat messages, in OpenAI's form
    Messages,
    /// The run as one trajectory, in the Agent Trajectory Interchange Format
    Atif,
}

impl Export {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let Self { files, run, format, output, sample, seed, timestamps, keys, outsiders, filters } = self;
        let filter = Filter::from(filters);
        let options = VerifyOptions { filter: filter.headers.clone(), ..outsiders.options(&keys)? };
        if let Some(folder) = timestamps {
            return write_timestamps(&files, place, &folder);
        }
        if files.is_empty() && (!options.trusted_keys().is_empty() || !options.tsa_roots.is_empty()) {
            return Err(Failure::usage("`--key` goes with a FILE; `stepseal verify --key` checks a log"));
        }
        let format = match format {
            None => output.path().map(export::Format::of_file).transpose()?.unwrap_or_default(),
            Some(Format::Nodes) => export::Format::Nodes,
            Some(Format::Csv) => export::Format::Csv,
            Some(Format::Parquet) => export::Format::Parquet,
            Some(whole) => {
                let run = run.filter(|_| files.is_empty() && sample.is_none() && filter.is_empty());
                return export_conversation(place, run, whole, &output, out);
            }
        };
        if format == export::Format::Parquet {
            output.check_binary("Parquet")?;
        }
        output.check(export::Format::is_start, "export")?;
        let sample = sample.zip(seed).map(|(size, seed)| Sample::new(size, &seed));
        let is_shown = output.path().is_none() && stdout().is_terminal();
        let bar = if is_shown { ProgressBar::hidden() } else { counting_bar(None, "nodes") };
        let request = api::Export { run: run.clone(), filter: filter.clone(), ..Default::default() };
        output.write(out, |out| {
            if files.is_empty() && sample.is_none() {
                return export_log(place, request, format, out, &bar);
            }
            let run = run.filter(|_| !files.is_empty());
            let rows = NodeWriter::new(format, out);
            let mut printer = Printer { run, filter, sample, rows, bar, untested: 0, passed: 0 };
            let mut damage = Damages::default();
            let printed = match files.is_empty() {
                true => {
                    export::each_dated(&**place, &request, |step| damage.or(step, |step| printer.offer(step)))
                }
                false => export_files(&files, &options, &mut printer, &mut damage),
            };
            damage.end(printed.and_then(|()| printer.finish()))
        })
    }
}

fn export_log(
    place: &Place,
    request: api::Export,
    format: export::Format,
    out: &mut dyn Write,
    bar: &ProgressBar,
) -> Outcome {
    let is_filtered = !request.filter.is_empty();
    if !bar.is_hidden() && !is_filtered && request.run.is_none() {
        bar.set_length(place.status().map_or(0, |status| status.nodes.0));
    }
    let mut damage = Damages::default();
    let written = export::write_log(&**place, request, format, out, |count| {
        damage.or(count, |count| {
            bar.inc(count);
            Ok(())
        })
    });
    damage.end(written)?;
    if bar.position() == 0 && is_filtered {
        note(NO_MATCH);
    }
    Ok(())
}

fn export_conversation(
    place: &Place,
    run: Option<String>,
    format: Format,
    output: &OutputFile,
    out: &mut Output,
) -> Outcome {
    let run = run.ok_or_else(|| {
        Failure::usage(
            "`--format messages` or `atif` goes with `--run`, and not with a FILE, filters or a sample",
        )
    })?;
    let is_start = |file: &[u8]| {
        [r#"[{"role":"#, "[]\n", r#"{"schema_version":"#]
            .iter()
            .any(|start| file.starts_with(start.as_bytes()))
    };
    output.check(is_start, "exported conversation")?;
    let json = if format == Format::Atif {
        place.history().trajectory(&run)?
    } else {
        place.history().messages(&run)?
    };
    output.write(out, |out| Ok(writeln!(out, "{json}")?))
}

fn export_files(
    files: &[PathBuf],
    options: &VerifyOptions,
    printer: &mut Printer<'_>,
    damage: &mut Damages,
) -> Outcome {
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
        return archive::each_node(&Log::at(""), url, &keys, &options.filter, |step| {
            damage.or(step, |step| printer.offer(step))
        });
    }
    let mut bundles = Vec::new();
    for path in files {
        match Input::open(path)?.read_checkable()? {
            Checkable::Cold(file) if files.len() == 1 => {
                return export_cold(file, path, &keys, printer, damage);
            }
            Checkable::Evidence(Ok(bundle @ (EvidenceFile::Bundle(_) | EvidenceFile::Period(_)))) => {
                bundles.push(bundle)
            }
            Checkable::Evidence(Err(error)) if error != VerifyError::Unrecognised => {
                return Err(Failure::from(error).about(path.display()));
            }
            _ => {
                let hint = "to export a log, name it with `--log DIR` and the file to write with `-o FILE`";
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

fn export_cold(
    file: ColdFile,
    path: &Path,
    keys: &[VerifierKey],
    printer: &mut Printer<'_>,
    damage: &mut Damages,
) -> Outcome {
    let file = file.unlocked(&Log::at(""))?;
    if !keys.is_empty() {
        file.check_signatures(keys).map_err(|error| Failure::from(error).about(path.display()))?;
    }
    printer.bar.set_length(file.range().end - file.range().start);
    file.nodes()?.try_for_each(|node| damage.or(node, |node: Node| printer.offer(node.into())))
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
    run: Option<String>,
    filter: Filter,
    sample: Option<Sample>,
    rows: NodeWriter<&'a mut dyn Write>,
    bar: ProgressBar,
    /// The number of nodes that a condition could not test, since a payload is withheld.
    untested: u64,
    /// The number of nodes that have passed the filter.
    passed: u64,
}

impl Printer<'_> {
    fn offer(&mut self, step: DatedNode) -> Outcome {
        self.bar.inc(1);
        if self.run.as_ref().is_some_and(|run| *run != step.node.run()) {
            return Ok(());
        }
        if !self.filter.passes(&step.node) {
            let is_withheld = step.node.payloads.0.contains(&Payload::Withheld);
            self.untested += u64::from(is_withheld && self.filter.headers.passes(&step.node.header));
            return Ok(());
        }
        self.passed += 1;
        match &mut self.sample {
            Some(sample) => sample.offer(step),
            None => self.rows.write(&step)?,
        }
        Ok(())
    }

    fn finish(mut self) -> Outcome {
        self.sample.map(Sample::finish).iter().flatten().try_for_each(|step| self.rows.write(step))?;
        if self.passed == 0 {
            note(NO_MATCH);
        }
        if self.untested > 0 {
            note(format_args!(
                "warning: `--where` left out {} with a withheld payload.",
                counted(self.untested, "step")
            ));
        }
        Ok(self.rows.finish()?)
    }
}

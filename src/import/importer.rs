//! Importing one input, in any supported format.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{
    atif, chat,
    claude_code::{self, Subagents, is_subagent_file},
    codex::{self, Rollouts},
    format::Format,
    gemini, lines, otlp,
    records::{Origin, Record, Records},
    sink::{Gap, Sink, Unfinished},
    swe_agent, vek,
};
use crate::{
    error::{Error, Result},
    ingest::{ImportError, Input, InputPosition, OnCommit, Summary},
    log::{FolderReader, FolderWriter},
    node::invalid::Invalid,
};

/// An importer of other tools' histories into a log. `docs/import.md` says what each format becomes.
///
/// Importing a file again adds only what is new in it. A file of up to
/// [`WHOLE_FILE_BYTES`](crate::ingest::WHOLE_FILE_BYTES) is imported entirely or not at all.
pub struct Importer<'a> {
    pub(super) writer: &'a FolderWriter,
    pub(crate) reader: FolderReader,
    is_blind: bool,
    /// Why each invalid span or log record of the last input was left out, or `None` if such a one fails its import.
    pub(crate) rejected: Option<Vec<Error>>,
    format: Option<Format>,
    subagents: Subagents,
    rollouts: Rollouts,
    /// The canonical paths of the subagent files that were imported with their sessions.
    pub(super) taken_along: HashSet<PathBuf>,
}

/// The result of importing one input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// The format that the input was read as, or `None` for an empty input.
    pub format: Option<Format>,
    /// The counts of the nodes and bytes that were imported.
    #[serde(flatten)]
    pub summary: Summary,
    /// The subagent files that were imported with the input.
    pub subagent_files: Vec<String>,
    /// The references in the input's steps that could not be resolved.
    pub gaps: Vec<Gap>,
    /// The lines of a session that are not JSON, each of which was kept as a `record`.
    #[serde(default)]
    pub damaged: Vec<Unfinished>,
    /// The incomplete last lines that were left for a later import.
    pub unfinished: Vec<Unfinished>,
}

impl<'a> Importer<'a> {
    /// Creates an importer that reads every input as `format` or, with `None`, detects the format from the content. It
    /// fails if the log cannot be opened for reading.
    pub fn new(writer: &'a FolderWriter, format: Option<Format>) -> Result<Self> {
        Ok(Self::with(writer, writer.reader()?, format, false))
    }

    /// Creates an importer with a given reader. If `is_blind` is set, duplicates are detected by their headers alone.
    pub(crate) fn with(
        writer: &'a FolderWriter,
        reader: FolderReader,
        format: Option<Format>,
        is_blind: bool,
    ) -> Self {
        let (subagents, rollouts, taken_along) = Default::default();
        Self { writer, reader, is_blind, rejected: None, format, subagents, rollouts, taken_along }
    }

    /// Imports one input, and calls `on_commit` after each commit. Where the format has no ids for runs and keys, they
    /// are named after `name`, or else after the input's file.
    ///
    /// It fails if the input is unreadable, malformed or in no known format, if a different file was imported under the
    /// same name, or if the log cannot be written.
    pub fn import(
        &mut self,
        input: Input,
        name: Option<&str>,
        on_commit: OnCommit<'_>,
    ) -> Result<Imported, Box<ImportError>> {
        let origin = Origin { file: input.name().into(), line: 1 };
        let input = input
            .decompressed()
            .map_err(|cause| failure(&origin.file, &origin, cause, Summary::default(), false))?;
        let path = input.path().map(Path::to_owned);
        let size = input.size();
        let stem = input.stem();
        let mut records = Records::new(input, self.format == Some(Format::Jsonl));
        let file = records.origin.file.clone();
        let format = match Format::of(&mut records, self.format) {
            Ok(format) => format,
            Err(cause) => return Err(failure(&file, &records.origin, cause, Summary::default(), false)),
        };

        let session = path.as_deref().filter(|_| format == Some(Format::ClaudeCode));
        let (name, mut subagent_files) = match session {
            Some(path) if is_subagent_file(path) => {
                (name.map_or_else(|| Subagents::run_of(path, &mut records), Into::into), Vec::new())
            }
            _ => (
                name.map_or(stem, Into::into),
                session.map(|path| self.subagents.of(path)).unwrap_or_default(),
            ),
        };
        let mut sink = Sink::new(self.writer, &self.reader, records.origin.clone(), size, on_commit)
            .map_err(|cause| failure(&file, &records.origin, cause, Summary::default(), true))?;
        sink.is_blind = self.is_blind;
        sink.rejected = self.rejected.as_ref().map(|_| Vec::new());
        let is_foreign = self.format.and(format).filter(|format| format.is_absent_from(&mut records));
        let outcome = self.reader.refresh().and_then(|()| match (format, is_foreign) {
            (None, _) => sink.next(&mut records).map(drop),
            (_, Some(format))
                if !sink.has_whole(
                    &format!("{name}/0"),
                    records.peek(0)?.map(Record::part).unwrap_or_default(),
                )? =>
            {
                let message =
                    format!("it is not in the format {}; `--format jsonl` takes any JSON", format.name());
                Err(Invalid::Shape(message).into())
            }
            (Some(Format::Atif), _) => atif::import(&mut records, &name, &mut sink),
            (Some(Format::Gemini), _) => gemini::import(&mut records, &name, &mut sink),
            (Some(Format::SweAgent), _) => swe_agent::import(&mut records, &name, &mut sink),
            (Some(Format::Vek), _) => vek::import(&mut records, &name, &mut sink),
            (Some(Format::Codex), _) => {
                let nearby = path.as_deref().map(|path| self.rollouts.near(path)).unwrap_or_default();
                codex::import(records, &name, nearby, &mut sink).map(|files| subagent_files = files)
            }
            (Some(Format::ClaudeCode), _) => {
                claude_code::import((name, records), session, &subagent_files, &mut sink)
            }
            (Some(Format::Chat), _) => chat::import(&mut records, &name, &mut sink),
            (Some(Format::Jsonl), _) => lines::import(&mut records, &name, &mut sink),
            (Some(spans), _) => otlp::import(&mut records, &name, spans.span_reader(), &mut sink),
        });
        sink.finish(outcome).map_err(|cause| failure(&file, &sink.origin, cause, sink.summary, true))?;
        self.rejected = sink.rejected;
        self.taken_along.extend(subagent_files.iter().filter_map(|path| path.canonicalize().ok()));
        let subagent_files = subagent_files.iter().map(|path| path.display().to_string()).collect();
        Ok(Imported {
            format,
            summary: sink.summary,
            subagent_files,
            gaps: sink.gaps,
            damaged: sink.damaged,
            unfinished: sink.unfinished,
        })
    }
}

pub(super) fn failure(
    file: &str,
    origin: &Origin,
    cause: Error,
    kept: Summary,
    is_recognised: bool,
) -> Box<ImportError> {
    let subagent_file = (*origin.file != *file).then(|| (*origin.file).into());
    let place = matches!(cause, Error::Invalid(_) | Error::Refused { .. })
        .then_some(InputPosition::Line(origin.line));
    ImportError { input: file.into(), subagent_file, place, cause, kept, named_by_input: true, is_recognised }
        .into()
}

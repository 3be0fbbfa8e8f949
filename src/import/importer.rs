//! Importing one input, in whichever format it is.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{
    chat,
    claude_code::{self, Subagents, is_subagent_file},
    codex,
    format::Format,
    lines, otlp,
    records::{Origin, Records},
    sink::{Gap, Sink, Unfinished},
    swe_agent, vek,
};
use crate::{
    error::{Error, Result},
    ingest::{ImportError, Input, InputPosition, OnCommit, Summary},
    log::{FolderReader, FolderWriter},
};

/// Brings other tools' histories into a log. `docs/import.md` says what each format becomes.
///
/// Importing a file again adds only what it has gained. A file of up to
/// [`WHOLE_FILE_BYTES`](super::WHOLE_FILE_BYTES) goes in whole or not at all.
pub struct Importer<'a> {
    pub(super) writer: &'a FolderWriter,
    pub(crate) reader: FolderReader,
    is_blind: bool,
    format: Option<Format>,
    subagents: Subagents,
    /// The real paths of the subagents' files that went in with their sessions.
    pub(super) taken_along: HashSet<PathBuf>,
}

/// What came of importing one input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// What it was read as. An empty input has no format.
    pub format: Option<Format>,
    /// How much went in.
    #[serde(flatten)]
    pub summary: Summary,
    /// The subagents' files that went in with it.
    pub subagent_files: Vec<String>,
    /// What its steps name and it lacks.
    pub gaps: Vec<Gap>,
    /// The last lines that were left for next time.
    pub unfinished: Vec<Unfinished>,
}

impl<'a> Importer<'a> {
    /// One that takes every input to have this format, or else tells each by its content.
    pub fn new(writer: &'a FolderWriter, format: Option<Format>) -> Result<Self> {
        Ok(Self::with(writer, writer.reader()?, format, false))
    }

    /// If it `is_blind`, repeats are told by their headers alone.
    pub(crate) fn with(
        writer: &'a FolderWriter,
        reader: FolderReader,
        format: Option<Format>,
        is_blind: bool,
    ) -> Self {
        let (subagents, taken_along) = Default::default();
        Self { writer, reader, is_blind, format, subagents, taken_along }
    }

    /// Imports one input. Runs and keys that its format has no ids for are named after `name`, or else its file.
    pub fn import(
        &mut self,
        input: Input,
        name: Option<&str>,
        on_commit: OnCommit<'_>,
    ) -> Result<Imported, Box<ImportError>> {
        let (path, size) = (input.path().map(Path::to_owned), input.size());
        let stem = input.stem();
        let mut records = Records::new(input, self.format == Some(Format::Jsonl));
        let file = records.origin.file.clone();
        let format = match Format::of(&mut records, self.format) {
            Ok(format) => format,
            Err(cause) => return Err(failure(&file, &records.origin, cause, Summary::default(), false)),
        };

        let session = path.as_deref().filter(|_| format == Some(Format::ClaudeCode));
        let (name, subagent_files) = match session {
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
        let outcome = self.reader.refresh().and_then(|()| match format {
            None => sink.next(&mut records).map(drop),
            Some(Format::Otlp) => otlp::import(&mut records, &name, &mut sink),
            Some(Format::SweAgent) => swe_agent::import(&mut records, &name, &mut sink),
            Some(Format::Vek) => vek::import(&mut records, &name, &mut sink),
            Some(Format::Codex) => codex::import(&mut records, &name, &mut sink),
            Some(Format::ClaudeCode) => claude_code::import((name, records), &subagent_files, &mut sink),
            Some(Format::Chat) => chat::import(&mut records, &name, &mut sink),
            Some(Format::Jsonl) => lines::import(&mut records, &name, &mut sink),
        });
        sink.finish(outcome).map_err(|cause| failure(&file, &sink.origin, cause, sink.summary, true))?;
        self.taken_along.extend(subagent_files.iter().filter_map(|path| path.canonicalize().ok()));
        let subagent_files = subagent_files.iter().map(|path| path.display().to_string()).collect();
        Ok(Imported {
            format,
            summary: sink.summary,
            subagent_files,
            gaps: sink.gaps,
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

//! The formats that can be imported, and telling them apart.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{
    atif, chat, claude_code, codex, gemini,
    otlp::{
        self,
        readers::{self, Reader},
    },
    part::Part,
    records::Records,
    swe_agent, vek,
};
use crate::{
    error::{Error, Result, SettingError},
    node::{invalid::Invalid, parse::is_field_of_node},
};

/// The maximum number of records that are examined to detect a file's format.
const MAX_UNKNOWN_RECORDS: usize = 100;

/// A format in which another tool writes agent histories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// OTLP traces in JSON.
    Otlp,
    /// Traces as Jaeger's API and viewer give them.
    Jaeger,
    /// Spans as Arize Phoenix exports them.
    Phoenix,
    /// Spans as the console exporter of OpenTelemetry's SDK for Python prints them.
    OtelConsole,
    /// Langfuse traces or observations.
    Langfuse,
    /// LangSmith runs.
    Langsmith,
    /// A trajectory in the Agent Trajectory Interchange Format.
    Atif,
    /// A session of Gemini's CLI.
    Gemini,
    /// A SWE-agent trajectory.
    SweAgent,
    /// A Vek export.
    Vek,
    /// A Codex rollout.
    Codex,
    /// A Claude Code transcript.
    ClaudeCode,
    /// OpenAI, Anthropic or Gemini message lists.
    Chat,
    /// Any JSON Lines. This format is never detected automatically.
    Jsonl,
}

impl Format {
    /// All the formats, in the order in which detection tries them.
    pub const ALL: [Self; 14] = [
        Self::Otlp,
        Self::Jaeger,
        Self::Phoenix,
        Self::OtelConsole,
        Self::Langfuse,
        Self::Langsmith,
        Self::Atif,
        Self::Gemini,
        Self::SweAgent,
        Self::Vek,
        Self::Codex,
        Self::ClaudeCode,
        Self::Chat,
        Self::Jsonl,
    ];

    /// Returns the name by which users choose the format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Otlp => "otlp",
            Self::Jaeger => "jaeger",
            Self::Phoenix => "phoenix",
            Self::OtelConsole => "otel-console",
            Self::Langfuse => "langfuse",
            Self::Langsmith => "langsmith",
            Self::Atif => "atif",
            Self::Gemini => "gemini",
            Self::SweAgent => "swe-agent",
            Self::Vek => "vek",
            Self::Codex => "codex",
            Self::ClaudeCode => "claude-code",
            Self::Chat => "chat",
            Self::Jsonl => "jsonl",
        }
    }

    /// Returns the format's reader, if it is another way to write spans than OTLP.
    pub(super) fn span_reader(self) -> Option<&'static Reader> {
        match self {
            Self::Jaeger => Some(&readers::JAEGER),
            Self::Phoenix => Some(&readers::PHOENIX),
            Self::OtelConsole => Some(&readers::CONSOLE),
            Self::Langfuse => Some(&readers::LANGFUSE),
            Self::Langsmith => Some(&readers::LANGSMITH),
            _ => None,
        }
    }

    /// Returns whether several processes append to the format's files, and so may damage a line.
    fn is_appended_to(self) -> bool {
        matches!(self, Self::Gemini | Self::Codex | Self::ClaudeCode)
    }

    fn recognises(self, record: Part<'_>) -> bool {
        match self {
            Self::Otlp => otlp::recognises(record),
            Self::SweAgent => swe_agent::recognises(record),
            Self::Vek => vek::recognises(record),
            Self::Codex => codex::recognises(record),
            Self::ClaudeCode => claude_code::recognises(record),
            Self::Chat => chat::recognises(record),
            Self::Atif => atif::recognises(record),
            Self::Gemini => gemini::recognises(record),
            _ => self.span_reader().is_some_and(|reader| reader.recognises(record)),
        }
    }

    /// Returns the `given` format, or else the format of the first record that is recognised. Returns `None` for an
    /// input with no records.
    pub(super) fn of(records: &mut Records, given: Option<Self>) -> Result<Option<Self>> {
        let detected = match Self::detect(records, given) {
            Err(cause @ Error::Invalid(Invalid::Json { .. })) => {
                let origin = records.origin.clone();
                records.keeps_damage = true;
                match Self::detect(records, given) {
                    Ok(Some(format))
                        if format.is_appended_to()
                            && records.has_one(|record| format.recognises(record), MAX_UNKNOWN_RECORDS) =>
                    {
                        Some(format)
                    }
                    _ => {
                        records.origin = origin;
                        return Err(cause);
                    }
                }
            }
            detected => detected?,
        };
        records.keeps_damage = detected.is_some_and(Self::is_appended_to);
        Ok(detected)
    }

    fn detect(records: &mut Records, given: Option<Self>) -> Result<Option<Self>> {
        let format_of = |record: Part<'_>| Self::ALL.into_iter().find(|format| format.recognises(record));
        let Some(first) = records.peek(0)? else { return Ok(None) };
        if let Some(given) = given {
            return match format_of(first.part())
                .filter(|_| given != Self::Jsonl && !given.recognises(first.part()))
            {
                Some(other) if given == Self::Otlp && other.span_reader().is_some() => Ok(Some(other)),
                Some(other) => {
                    Err(Invalid::Shape(format!("its format is {}, not {}", other.name(), given.name()))
                        .into())
                }
                None => Ok(Some(given)),
            };
        }
        let line = first.origin.line;
        let is_node = first.part().get("kind").text().is_some()
            && first.part().entries().all(|(name, _)| is_field_of_node(name));
        for ahead in 0..MAX_UNKNOWN_RECORDS {
            let Some(record) = records.peek(ahead)? else { break };
            if let Some(format) = format_of(record.part()) {
                return Ok(Some(format));
            }
        }
        records.origin.line = line;
        Err(Invalid::UnknownFormat { has_nodes: is_node }.into())
    }

    /// Returns whether an input that is said to be in this format has none of its records among the first.
    pub(super) fn is_absent_from(self, records: &mut Records) -> bool {
        // An exporter with nothing to send writes an empty object.
        let is_own = |record: Part<'_>| self.recognises(record) || record.is_empty();
        ![Self::Jsonl, Self::Chat, Self::SweAgent, Self::Vek].contains(&self)
            && !records.has_one(is_own, MAX_UNKNOWN_RECORDS)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            Error::from(SettingError::UnknownChoice {
                what: "formats".into(),
                choices: Self::ALL.map(Self::name).join(", "),
            })
        };
        Self::ALL.into_iter().find(|format| format.name() == name).ok_or_else(unknown)
    }
}

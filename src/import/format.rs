//! The formats that can be imported, and telling them apart.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{chat, claude_code, codex, otlp, part::Part, records::Records, swe_agent, vek};
use crate::{
    error::{Error, Result, SettingError},
    node::invalid::Invalid,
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
    /// A SWE-agent trajectory.
    SweAgent,
    /// A Vek export.
    Vek,
    /// A Codex rollout.
    Codex,
    /// A Claude Code transcript.
    ClaudeCode,
    /// OpenAI or Anthropic message lists.
    Chat,
    /// Any JSON Lines. This format is never detected automatically.
    Jsonl,
}

impl Format {
    /// All the formats, in the order in which detection tries them.
    pub const ALL: [Self; 7] =
        [Self::Otlp, Self::SweAgent, Self::Vek, Self::Codex, Self::ClaudeCode, Self::Chat, Self::Jsonl];

    /// Returns the name by which users choose the format.
    pub fn name(self) -> &'static str {
        ["otlp", "swe-agent", "vek", "codex", "claude-code", "chat", "jsonl"][self as usize]
    }

    fn recognises(self, record: Part<'_>) -> bool {
        match self {
            Self::Otlp => otlp::recognises(record),
            Self::SweAgent => swe_agent::recognises(record),
            Self::Vek => vek::recognises(record),
            Self::Codex => codex::recognises(record),
            Self::ClaudeCode => claude_code::recognises(record),
            Self::Chat => chat::recognises(record),
            Self::Jsonl => false,
        }
    }

    /// Returns the `given` format, or else the format of the first record that is recognised. Returns `None` for an
    /// input with no records.
    pub(super) fn of(records: &mut Records, given: Option<Self>) -> Result<Option<Self>> {
        let Some(first) = records.peek(0)? else { return Ok(None) };
        if let Some(given) = given {
            let other = Self::ALL.into_iter().find(|format| format.recognises(first.part()));
            return match other.filter(|_| given != Self::Jsonl && !given.recognises(first.part())) {
                Some(other) => {
                    Err(Invalid::Shape(format!("its format is {}, not {}", other.name(), given.name()))
                        .into())
                }
                None => Ok(Some(given)),
            };
        }
        let line = first.origin.line;
        let is_node = first.part().get("kind").text().is_some();
        for ahead in 0..MAX_UNKNOWN_RECORDS {
            let Some(record) = records.peek(ahead)? else { break };
            if let Some(format) = Self::ALL.into_iter().find(|format| format.recognises(record.part())) {
                return Ok(Some(format));
            }
        }
        records.origin.line = line;
        Err(Invalid::UnknownFormat { has_nodes: is_node }.into())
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

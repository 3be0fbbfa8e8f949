//! The error for a node or a value that is not well formed.

use super::{limits, text};

/// Why a node or a value cannot be stored, or is not what its format demands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// The text is not JSON.
    #[error("not valid JSON: {cause}")]
    Json {
        /// What the parser expected.
        cause: String,
        /// The byte at which it stopped.
        offset: usize,
    },
    /// The bytes end inside a MessagePack value.
    #[error("the MessagePack data ends in the middle of a value")]
    Truncated,
    /// The bytes are not MessagePack, or not its one stored form.
    #[error("not valid MessagePack: {0}")]
    MessagePack(&'static str),
    /// A MessagePack type that has no JSON counterpart.
    #[error("{0} cannot be stored; write it as text or bytes")]
    Unsupported(String),
    /// Past [`limits::NESTING`].
    #[error("a value is nested more than {} levels deep", limits::NESTING)]
    TooDeep,
    /// Past [`limits::PAYLOAD_BYTES`].
    #[error("a node's payloads are larger than {} MiB; split the step", limits::PAYLOAD_BYTES >> 20)]
    TooLarge,
    /// A field whose value does not fit it.
    #[error("{field:?} {problem}")]
    Field {
        /// The field, as the input spelt it.
        field: String,
        /// The rest of the sentence.
        problem: String,
    },
    /// A node has this field, which only a chat message has.
    #[error("{0:?} is not a field of a node")]
    ChatField(String),
    /// A file to import is MessagePack.
    #[error("it is not JSON")]
    NotJson,
    /// A file to import is in no format that is known.
    #[error("it is not a chat history, OTLP traces, or from Claude Code, Codex, SWE-agent or Vek")]
    UnknownFormat {
        /// Whether its first record looks like a node, which needs no importer.
        has_nodes: bool,
    },
    /// Something other than the expected structure.
    #[error("{0}")]
    Shape(String),
}

impl Invalid {
    pub(crate) fn field(field: &str, problem: impl Into<String>) -> Self {
        Self::Field { field: text::shortened(field), problem: problem.into() }
    }
}

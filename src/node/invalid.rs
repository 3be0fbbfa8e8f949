//! The error for a node or a value that is not well formed.

use super::{limits, text};

/// Why a node or a value cannot be stored, or is not what its format demands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// The text is not JSON.
    #[error("not valid JSON: {cause}")]
    Json {
        /// The parser's description of the problem.
        cause: String,
        /// The byte offset at which the parser stopped.
        offset: usize,
    },
    /// The bytes end inside a MessagePack value.
    #[error("the MessagePack data ends in the middle of a value")]
    Truncated,
    /// The bytes are not MessagePack, or not the canonical encoding that is stored.
    #[error("not valid MessagePack: {0}")]
    MessagePack(&'static str),
    /// The value has a MessagePack type with no JSON counterpart, such as a timestamp.
    #[error("{0} cannot be stored; write it as text or bytes")]
    Unsupported(String),
    /// A value is nested more deeply than [`limits::NESTING`] allows.
    #[error("a value is nested more than {} levels deep", limits::NESTING)]
    TooDeep,
    /// A node's payloads together are larger than [`limits::PAYLOAD_BYTES`].
    #[error("a node's payloads are larger than {} MiB; split the step", limits::PAYLOAD_BYTES >> 20)]
    TooLarge,
    /// A field is unknown, is missing, or has a value that is not allowed.
    #[error("{field:?} {problem}")]
    Field {
        /// The field's name, as the input spelt it.
        field: String,
        /// The problem with the field, worded to follow the field's name in a sentence.
        problem: String,
    },
    /// The input has the named field, which belongs to a chat message and not to a node.
    #[error("{0:?} is not a field of a node")]
    ChatField(String),
    /// A file to import is MessagePack, but importers read only JSON.
    #[error("it is not JSON")]
    NotJson,
    /// A file to import is not in any known format.
    #[error("it is not a chat history, a trace or a session in any known format")]
    UnknownFormat {
        /// Whether the file's first record looks like a node, which can be appended without an importer.
        has_nodes: bool,
    },
    /// The value does not have the expected structure or type.
    #[error("{0}")]
    Shape(String),

    /// The token with which a step was sent may not append it. The string says why.
    #[error("{0}")]
    Forbidden(String),
}

impl Invalid {
    pub(crate) fn field(field: &str, problem: impl Into<String>) -> Self {
        Self::Field { field: text::shortened(field), problem: problem.into() }
    }
}

//! Why a user's input file cannot be used. `Invalid` covers a bad node or value in the file.

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why a user's input file cannot be used. [`Invalid`](crate::node::Invalid) covers a bad node or value in the file.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum InputError {
    /// The file exceeds the size limit for its kind of input.
    #[error("{name} is over {} MiB, which is the most for {what}", limit >> 20)]
    TooLarge { name: String, limit: u64, what: String },
    /// A text file has bytes that are not UTF-8.
    #[error("line {line} of {name} is not UTF-8; save the file as that")]
    NotUtf8 { name: String, line: usize },
    /// A file that should list something is blank.
    #[error("{0} has no text")]
    Empty(String),
    /// A file that should be an export or a bundle is neither.
    #[error("{name} is not an export or a bundle; at line {line}, {cause}")]
    NotAnExport { name: String, line: u64, cause: String },
    /// A session that spans several files was to be sent to a server.
    #[error("{0} has subagents in other files, which a server cannot see; import it on the server's machine")]
    HasSubagents(String),
    /// A different file was already imported under the same name. The string is the full message.
    #[error("{0}")]
    NameTaken(String),
    /// An import stopped. The message says where and why, and how much is in the log.
    #[error("{message}")]
    Stopped { message: String, fault: Fault },
}

impl InputError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::Stopped { fault, .. } => *fault,
            _ => Fault::Input,
        }
    }
}

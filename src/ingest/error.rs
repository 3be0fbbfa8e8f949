//! The error of an import or a bulk append.

use std::fmt;

use super::summary::Summary;

use super::input::Input;
use crate::error::{Error, Fault, InputError, Refusal};

/// The error of an import or a bulk append: where the input failed, why, and how much of it was committed before.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ImportError {
    /// The input's name.
    pub input: String,
    /// The subagent file that was read with the input, if the error is in that file.
    pub subagent_file: Option<String>,
    /// The position of the error in the file, or `None` if the error is not about the file's content.
    pub place: Option<InputPosition>,
    /// The underlying error.
    pub cause: Error,
    /// The counts of the nodes that were committed before the error. Those nodes stay in the log.
    pub kept: Summary,
    /// Whether the nodes' keys were made from the input's name, so that the input can simply be imported again.
    pub(crate) named_by_input: bool,
    /// Whether the input's format was recognised before the error.
    pub(crate) is_recognised: bool,
}

impl ImportError {
    /// Returns the error for an input of which nothing was read, since the log could not be opened.
    pub(crate) fn unread(input: &Input, cause: Error) -> Self {
        Self {
            input: input.name().into(),
            subagent_file: None,
            place: None,
            cause,
            kept: Summary::default(),
            named_by_input: false,
            is_recognised: true,
        }
    }

    /// Returns a message that says where the input failed, and why.
    pub fn headline(&self) -> String {
        let position = match self.place {
            Some(InputPosition::Line(line)) => {
                format!("{}, line {line}: ", self.subagent_file.as_ref().unwrap_or(&self.input))
            }
            Some(InputPosition::Node(node)) => format!("{}, node {node}: ", self.input),
            None => String::new(),
        };
        match &self.cause {
            Error::Refused { refusal: Refusal::KeyTaken { key, .. }, .. } if self.named_by_input => {
                format!("{position}a different file was imported under this name (they differ at {key:?})")
            }
            cause => format!("{position}{cause}"),
        }
    }

    /// Returns a message that says how much of the input is in the log.
    pub fn outcome(&self) -> String {
        let done = self.nodes_in_log();
        let kept = format!("Nodes from {} now in the log: {done}", self.input);
        match (self.cause.fault(), self.named_by_input) {
            (Fault::Input, _) if done == 0 => format!("Nothing from {} was added.", self.input),
            (_, true) => format!("{kept}. Importing it again adds only the rest."),
            (Fault::Input, false) => format!("{kept}."),
            (_, false) => format!("{kept}, and perhaps those of the commit that failed."),
        }
    }

    /// Returns how many of the input's first nodes are known to be in the log.
    pub fn nodes_in_log(&self) -> u64 {
        self.kept.added + self.kept.duplicates + self.kept.skipped
    }

    /// Returns whether the import failed because a different file was imported under the same name.
    pub fn is_name_taken(&self) -> bool {
        self.named_by_input && matches!(self.cause, Error::Refused { refusal: Refusal::KeyTaken { .. }, .. })
    }
}

/// A position in an input, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputPosition {
    /// A line number in a text input.
    Line(u64),
    /// The number of a node in a MessagePack input, which has no lines.
    Node(u64),
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.headline(), self.outcome())
    }
}

impl From<Box<ImportError>> for Error {
    fn from(error: Box<ImportError>) -> Self {
        if error.is_name_taken() {
            return InputError::NameTaken(error.to_string()).into();
        }
        InputError::Stopped { message: error.to_string(), fault: error.cause.fault() }.into()
    }
}

//! Where an input went wrong, and what went in before.

use std::fmt;

use super::{input::Input, summary::Summary};
use crate::error::{Error, Fault, InputError, Refusal};

/// Where an input went wrong, why, and what went in before.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ImportError {
    /// The input's name.
    pub input: String,
    /// The file that was read with it, if the fault is there.
    pub subagent_file: Option<String>,
    /// Where in it, unless the fault is not the input's.
    pub place: Option<InputPosition>,
    /// What went wrong.
    pub cause: Error,
    /// What is in the log, and stays there.
    pub kept: Summary,
    /// Whether the nodes' keys were made from the input's name, so that it can simply be read again.
    pub(crate) named_by_input: bool,
    /// Whether it got as far as knowing the input's format.
    pub(crate) is_recognised: bool,
}

impl ImportError {
    /// Returns the error for an input of which nothing was read, since the log could not be opened.
    #[cfg(feature = "history")]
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

    /// Says where the input went wrong, and why.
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

    /// Says how much of the input is in the log.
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

    /// Whether a different file was imported under the same name.
    pub fn is_name_taken(&self) -> bool {
        self.named_by_input && matches!(self.cause, Error::Refused { refusal: Refusal::KeyTaken { .. }, .. })
    }
}

/// A place in an input, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputPosition {
    /// In text.
    Line(u64),
    /// Among nodes, in MessagePack, which has no lines.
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

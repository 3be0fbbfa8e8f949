//! Summaries and warnings, on standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use crate::node::printable;

/// Prints a summary or a warning on standard error, with terminal control codes escaped.
pub fn note(text: impl Display) {
    let lines: String = text.to_string().lines().map(|line| format!("{}\n", printable(line))).collect();
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(lines.as_bytes());
}

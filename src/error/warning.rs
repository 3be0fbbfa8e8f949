//! Reporting a failure that has no caller to return to.

use std::io::{self, Write};

use tracing::subscriber::NoSubscriber;

use super::top::Error;
use crate::node::printable;

/// Reports a failure of background work as a `tracing` warning, or on standard error if the program has no subscriber.
pub(crate) fn warn(what: &str, error: &Error) {
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // There is nowhere left to report a failure to.
        let _ = writeln!(io::stderr(), "stepseal: warning: {what}: {}", printable(&error.to_string()));
    } else {
        tracing::warn!(error = error as &dyn std::error::Error, "{what}");
    }
}

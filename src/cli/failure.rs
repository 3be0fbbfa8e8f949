//! From errors to messages and exit statuses, in one place.

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    low_level::emulate_default_handler,
};
use std::{collections::HashMap, io, os::unix::process::ExitStatusExt, process::ExitStatus};

use super::{
    hints::{explain, explain_import},
    notes::note,
};
use crate::{
    error::{Error, Fault},
    ingest::ImportError,
    log::layout::CONFIG,
    node::invalid::Invalid,
    verify::error::VerifyError,
};

pub type Outcome<T = ()> = Result<T, Failure>;

pub const REPAIR_HINT: &str = "`stepseal repair --from COPY_OR_ARCHIVE` mends a log from a copy of it.";

#[derive(Clone)]
pub enum Failure {
    /// The reader of standard output has closed the pipe. This is not an error, so the exit status is 0.
    OutputClosed,
    /// A comparison found differences, which are already printed. The exit status is 1.
    Differs,
    /// A program that the command ran has ended so, and the command is to end alike.
    Exited(ExitStatus),
    Error {
        message: String,
        fault: Fault,
    },
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Error { message: message.into(), fault: Fault::Input }
    }

    pub fn with_hint_if_damaged(error: Error, hint: &str) -> Self {
        match error {
            Error::Damaged(ref damage) if !damage.file.ends_with(CONFIG) => {
                Self::Error { message: format!("{error}\n{hint}"), fault: error.fault() }
            }
            error => error.into(),
        }
    }

    /// Converts an error from checking a checkpoint against this log's own keys. If none of them signed it, the message
    /// suggests `--key`.
    pub fn with_hint_if_unsigned(error: Error) -> Self {
        match error {
            Error::Verify(VerifyError::OtherLog { .. } | VerifyError::Unsigned) => {
                let message = format!("{error}; give the key that you trust for it with `--key VKEY`");
                Self::Error { message, fault: error.fault() }
            }
            error => error.into(),
        }
    }

    /// Prefixes the failure's message with the file or argument that it is about.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Error { message, fault } => Self::Error { message: format!("{subject}: {message}"), fault },
            Self::OutputClosed | Self::Differs | Self::Exited(_) => self,
        }
    }
}

/// Tracks damage errors while a list is printed, so that the list continues past them, each is reported, and the
/// command fails at the end.
#[derive(Default)]
pub struct Damages(Option<Error>);

impl Damages {
    pub fn or<T>(&mut self, item: crate::error::Result<T>, print: impl FnOnce(T) -> Outcome) -> Outcome {
        match item {
            Err(error) if error.is_damage() => {
                Self(self.0.replace(error)).tell();
                Ok(())
            }
            item => print(item?),
        }
    }

    pub fn end(self, printed: Outcome) -> Outcome {
        printed.inspect_err(|_| self.tell())?;
        self.0.map_or(Ok(()), |error| Err(Failure::with_hint_if_damaged(error, REPAIR_HINT)))
    }

    fn tell(&self) {
        for damage in self.0.iter() {
            note(format_args!("FAILED: {damage}"));
        }
    }
}

/// The failures of a command that goes on to the next peer after each. Each is reported at once.
#[derive(Default)]
pub struct PeerFailures(HashMap<String, (String, Fault)>);

impl PeerFailures {
    /// Reports a failure with one peer, unless its last one was the same, and returns the message. A failure to print is
    /// returned as an error.
    pub fn note(&mut self, peer: &str, failure: Failure) -> Outcome<String> {
        let Failure::Error { message, fault } = failure else { return Err(failure) };
        if self.0.insert(peer.into(), (message.clone(), fault)).is_none_or(|(last, _)| last != message) {
            note(format_args!("{}: {peer}: {message}", label_of(fault)));
        }
        Ok(message)
    }

    /// Forgets the last failure of a peer that works again.
    pub fn clear(&mut self, peer: &str) {
        self.0.remove(peer);
    }

    /// Fails if any peer did. A failed check counts for most, and then a fault that may pass by itself.
    pub fn end(&self, peers: usize) -> Outcome {
        let worst = [Fault::Check, Fault::System, Fault::Input]
            .into_iter()
            .find(|fault| self.0.values().any(|(_, had)| had == fault));
        worst.map_or(Ok(()), |fault| {
            Err(Failure::Error { message: format!("{} of {peers} peers failed", self.0.len()), fault })
        })
    }
}

pub fn report(outcome: Outcome) -> u8 {
    let (message, fault) = match outcome {
        Ok(()) | Err(Failure::OutputClosed) => return 0,
        Err(Failure::Differs) => return 1,
        Err(Failure::Exited(status)) => {
            let signal = status.signal().unwrap_or_default();
            // A crash is the program's, and must not leave a core of this process.
            if [SIGHUP, SIGINT, SIGTERM].contains(&signal) {
                let _ = emulate_default_handler(signal);
            }
            return status.code().unwrap_or(128 + signal) as u8;
        }
        Err(Failure::Error { message, fault }) => (message, fault),
    };
    note(format_args!("{}: {message}", label_of(fault)));
    status_of(fault)
}

fn label_of(fault: Fault) -> &'static str {
    if fault == Fault::Check { "FAILED" } else { "error" }
}

pub fn status_of(fault: Fault) -> u8 {
    match fault {
        Fault::Check => 1,
        Fault::Input => 2,
        Fault::System => 3,
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error { message: explain(&error), fault: error.fault() }
    }
}

impl From<VerifyError> for Failure {
    fn from(error: VerifyError) -> Self {
        Error::from(error).into()
    }
}

impl From<Invalid> for Failure {
    fn from(error: Invalid) -> Self {
        Error::from(error).into()
    }
}

impl From<Box<ImportError>> for Failure {
    fn from(error: Box<ImportError>) -> Self {
        Self::Error { message: explain_import(&error), fault: error.cause.fault() }
    }
}

/// Treats an I/O error as a failure to write the output, which is the only plain I/O that a command does.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Error { message: format!("cannot write the output: {error}"), fault: Fault::System },
        }
    }
}

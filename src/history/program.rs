//! Running a user's command, which reads a question on its standard input and answers on its standard output.

use std::{
    io::{Read, Write},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use crate::{
    error::{Error, HistoryError, Result},
    node::{Value, limits},
};

/// The limit on a program's output. JSON can take several times a value's stored size.
const MAX_ANSWER_BYTES: u64 = 4 * limits::PAYLOAD_BYTES as u64;

/// A command line for `sh`. Nothing from the log ever becomes part of the command line or of its environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program(pub String);

impl Program {
    /// Runs the program with one line of input, and returns its exit status and its standard output.
    pub(super) fn ask(&self, line: &str) -> Result<(ExitStatus, String)> {
        let run = || {
            let mut child = Command::new("sh")
                .args(["-c", &self.0])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let input = child.stdin.take();
            let output = child.stdout.take();
            let mut answer = Vec::new();
            let read = thread::scope(|scope| {
                // The program need not read its input, and may print before it has read it, so a thread writes it.
                scope.spawn(|| input.map(|mut input| writeln!(input, "{line}")));
                output.map(|output| output.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut answer)).transpose()
            });
            let status = child.wait()?;
            read.map(|_| (status, answer))
        };
        match run().map_err(|error| Error::History(HistoryError::ProgramFailed(error.to_string())))? {
            (_, answer) if answer.len() as u64 > MAX_ANSWER_BYTES => {
                Err(HistoryError::ProgramFailed("it printed more than any payload can hold".into()).into())
            }
            // The shell's statuses for a command that it could not start.
            (status, _) if matches!(status.code(), Some(126 | 127)) => {
                Err(HistoryError::CannotRun(self.0.clone()).into())
            }
            (status, answer) => Ok((status, String::from_utf8_lossy(&answer).into_owned())),
        }
    }

    /// Asks the program to settle a merge. The program reads the question as JSON, and prints a resolution as JSON.
    ///
    /// It fails if the program cannot be run, exits with an error, prints too much, or does not print JSON.
    pub fn arbitrate(&self, question: &Value<'_>) -> Result<Value<'static>> {
        match self.ask(&question.to_string())? {
            (status, _) if !status.success() => Err(HistoryError::ProgramFailed(status.to_string()).into()),
            (_, answer) => Value::from_json(&answer).map_err(|error| {
                Error::History(HistoryError::ProgramFailed(format!("its answer is {error}")))
            }),
        }
    }
}

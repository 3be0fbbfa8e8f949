//! Writing the HTML report for `verify --html`.

use std::path::Path;

use super::{
    failure::{Failure, Outcome},
    output::save,
};
use crate::{audit::Findings, error::Fault, html::Report, log::Env, node::Node};

pub fn write(
    file: &Path,
    subject: &str,
    command: &[String],
    checked: Result<(Findings, &[Node]), &Failure>,
) -> Outcome {
    let outcome = checked.map_err(|failure| match failure {
        Failure::Error { message, fault } => (*fault, &**message),
        Failure::Differs | Failure::OutputClosed => (Fault::System, "the check did not finish"),
    });
    let command = shlex::try_join(command.iter().map(|word| &**word)).unwrap_or_default();
    let report = Report { subject, command: &command, time: (Env::default().clock)(), outcome };
    save(file, report.to_html().as_bytes())
}

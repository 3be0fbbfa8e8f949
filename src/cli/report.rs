//! Filing a verdict as a page.

use std::{fs, io::Read, path::Path};

use super::{
    failure::{Failure, Outcome},
    output::save,
};
use crate::{Node, api::Findings, html::Report, log::Env};

/// With two arguments swapped, the evidence itself would be lost.
pub fn check_replaceable(file: &Path) -> Outcome {
    let mut start = Vec::new();
    if file.is_file() {
        _ = fs::File::open(file).and_then(|file| file.take(9).read_to_end(&mut start));
    }
    match start.is_empty() || start.eq_ignore_ascii_case(b"<!doctype") {
        true => Ok(()),
        false => Err(Failure::usage(format!(
            "{} is there already, and is no report; name another file",
            file.display()
        ))),
    }
}

pub fn write(
    file: &Path,
    subject: &str,
    command: &[String],
    checked: Result<(Findings, &[Node]), &Failure>,
) -> Outcome {
    let outcome = checked.map_err(|failure| match failure {
        Failure::Error { message, .. } => &**message,
        Failure::Differs | Failure::OutputClosed => "the check did not finish",
    });
    let command = shlex::try_join(command.iter().map(|word| &**word)).unwrap_or_default();
    let report = Report { subject, command: &command, time: (Env::default().clock)(), outcome };
    save(file, report.to_html().as_bytes())
}

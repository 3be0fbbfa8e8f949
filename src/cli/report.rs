//! Writing the HTML report for `verify --html`.

use std::path::Path;

use super::{
    failure::{Failure, Outcome},
    output_file::save,
};
use crate::{
    error::Fault,
    html::{Report, ReportOutcome},
    log::Env,
    report::Findings,
    verify::Verdict,
};

pub fn write(
    file: &Path,
    subject: &str,
    command: &str,
    checked: Result<Vec<(Findings, Option<&Verdict>)>, &Failure>,
) -> Outcome {
    let outcome = match checked {
        Ok(passed) => ReportOutcome::Passed(passed),
        Err(Failure::Error { message, fault: Fault::Check }) => ReportOutcome::Failed(message),
        Err(Failure::Error { message, .. }) => ReportOutcome::Inconclusive(message),
        Err(Failure::Differs | Failure::OutputClosed | Failure::Exited(_)) => {
            ReportOutcome::Inconclusive("the check did not finish")
        }
    };
    let report = Report { subject, command, time: (Env::default().clock)(), outcome };
    save(file, |out| Ok(out.write_all(report.to_html().as_bytes())?))
}

//! The verifier that `verify.html` runs as WebAssembly. Like the command, it is a thin front over the library.
#![cfg(target_family = "wasm")]

mod failure;
mod host;
mod request;

use std::io::{BufWriter, Write};

use stepseal::{
    cold_evidence,
    html::{Report, ReportOutcome},
    node::Time,
    report::{self, CsvWriter, Proven, Sample},
    verify::VerifyOptions,
};

use self::{
    failure::{Failure, INCONCLUSIVE, REFUTED},
    host::{HostFile, Output},
    request::{Chosen, Request},
};

/// Does what the request in file 0 asks, and returns the exit status that the command would have. The output is the CSV
/// if that was asked for and the status is 0, and otherwise the report.
#[unsafe(no_mangle)]
pub extern "C" fn run() -> u32 {
    let Ok(request) = serde_json::from_reader::<_, Request>(HostFile::open(0)) else { return INCONCLUSIVE };
    let options = request.options();
    let checked = options.as_ref().map_err(Clone::clone).and_then(|options| {
        if request.csv { write_csv(&request, options).map(|()| Vec::new()) } else { check(&request, options) }
    });
    let (status, outcome) = match &checked {
        Ok(_) if request.csv => return 0,
        Ok(all) => {
            let status = if all.iter().all(|proven| proven.basis.verified) { 0 } else { REFUTED };
            (
                status,
                ReportOutcome::Passed(all.iter().map(|one| (one.findings(), Some(&one.verdict))).collect()),
            )
        }
        Err(failure) => (failure.status, failure.outcome()),
    };
    let page = report_of(&request, &options.unwrap_or_default(), outcome);
    Output.write_all(page.as_bytes()).map_or(INCONCLUSIVE, |()| status)
}

fn check(request: &Request, options: &VerifyOptions) -> Result<Vec<Proven>, Failure> {
    let (cold, others): (Vec<_>, Vec<_>) = request.evidence.iter().partition(|file| file.is_cold());
    let mut outcomes = Vec::new();
    for Chosen { name, number } in cold {
        let checked = cold_evidence::check(name, HostFile::open(*number), options);
        outcomes.push(checked.map_err(|error| Failure::of_cold(error, name)));
    }
    let others = others.into_iter().map(|file| (file.name.clone(), file.evidence())).collect();
    for outcome in report::check_all(others, options, Report::STEPS) {
        outcomes.push(outcome.result.map_err(|error| Failure::from(error).about(&outcome.subject)));
    }
    // What speaks against the log comes first.
    outcomes.sort_by_key(|outcome| outcome.as_ref().map_or_else(|failure| failure.status, |_| u32::MAX));
    outcomes.into_iter().collect()
}

fn write_csv(request: &Request, options: &VerifyOptions) -> Result<(), Failure> {
    let files = request.evidence.iter().map(Chosen::evidence).collect::<Result<_, _>>()?;
    let mut out = BufWriter::with_capacity(1 << 20, Output);
    let mut csv = CsvWriter::new(&mut out);
    let mut sample = request.sample.as_ref().map(|(size, seed)| Sample::new(*size, seed));
    let mut is_empty = true;
    report::each_node(files, options, |step| {
        is_empty = false;
        match &mut sample {
            Some(sample) => sample.offer(step),
            None => csv.write(&step)?,
        }
        Ok::<_, Failure>(())
    })?;
    if is_empty {
        return Err(Failure::inconclusive(&"no step passes the filters, so there is nothing to save"));
    }
    sample.map(Sample::finish).iter().flatten().try_for_each(|step| csv.write(step))?;
    csv.finish()?;
    Ok(out.flush()?)
}

fn report_of(request: &Request, options: &VerifyOptions, outcome: ReportOutcome<'_>) -> String {
    let names: Vec<_> = request.evidence.iter().map(|file| file.name.clone()).collect();
    let files = [("--since", &request.since), ("--policy", &request.policy), ("--tsa-root", &request.roots)];
    let more = files
        .into_iter()
        .flat_map(|(option, files)| files.iter().map(move |file| (option, file.name.clone())));
    let command = &report::command_line(&names, options, more);
    Report { subject: &names.join(", "), command, time: Time(request.now * 1_000_000), outcome }.to_html()
}

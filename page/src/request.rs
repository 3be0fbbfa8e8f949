//! What the user has chosen on the page.

use std::io::{BufRead, Read};

use serde::Deserialize;
use stepseal::{
    cold_evidence,
    node::HeaderFilter,
    report::{self, EvidenceFile},
    verify::{Checkpoint, VerifierKey, VerifyError, VerifyOptions},
};

use crate::{failure::Failure, host::HostFile};

/// The page's form, which the browser passes in JSON as file 0.
#[derive(Deserialize)]
pub struct Request {
    pub evidence: Vec<Chosen>,
    /// The verifier keys that were pasted.
    key: String,
    pub since: Vec<Chosen>,
    pub policy: Vec<Chosen>,
    pub roots: Vec<Chosen>,
    filter: serde_json::Value,
    /// Whether the steps are wanted as CSV, in place of the report.
    pub csv: bool,
    /// The size and the seed of a sample.
    pub sample: Option<(usize, String)>,
    /// The time, in milliseconds since 1970.
    pub now: i64,
}

/// A file that the user has chosen.
#[derive(Deserialize)]
pub struct Chosen {
    pub name: String,
    pub number: u32,
}

impl Request {
    /// Reads the keys, the old checkpoint, the policy, the roots and the filter. It fails if one is malformed, or if there
    /// is no key.
    pub fn options(&self) -> Result<VerifyOptions, Failure> {
        let filter =
            HeaderFilter::deserialize(&self.filter).map_err(|error| Failure::inconclusive(&error))?;
        let mut options = VerifyOptions { filter, ..VerifyOptions::default() };
        if !self.key.trim().is_empty() {
            options.keys = VerifierKey::parse_all(&self.key)?;
        }
        for file in &self.policy {
            options.policy = Some(file.read(|source| report::read_text(source)?.parse())?);
        }
        for file in &self.roots {
            file.read(|source| {
                let mut bytes = Vec::new();
                source.take(report::MAX_ROOTS_BYTES).read_to_end(&mut bytes)?;
                report::add_roots(&mut options.tsa_roots, &bytes)
            })?;
        }
        options.since = self.since.first().map(Chosen::checkpoint).transpose()?;
        if options.trusted_keys().is_empty() {
            return Err(Failure::inconclusive(
                &"a file is checked against a key that you trust; paste it in",
            ));
        }
        Ok(options)
    }
}

impl Chosen {
    pub fn is_cold(&self) -> bool {
        HostFile::open(self.number).fill_buf().is_ok_and(|start| cold_evidence::is_cold(&self.name, start))
    }

    pub fn evidence(&self) -> Result<EvidenceFile, VerifyError> {
        EvidenceFile::open(HostFile::open(self.number))
    }

    fn checkpoint(&self) -> Result<Checkpoint, Failure> {
        if self.is_cold() {
            let read = cold_evidence::checkpoint(&self.name, HostFile::open(self.number));
            return read.map_err(|error| Failure::of_cold(error, &self.name));
        }
        let evidence = self.evidence().map_err(|error| Failure::from(error).about(&self.name))?;
        Ok(evidence.checkpoint().without_times())
    }

    fn read<T>(&self, read: impl FnOnce(&mut dyn Read) -> Result<T, VerifyError>) -> Result<T, Failure> {
        read(&mut HostFile::open(self.number)).map_err(|error| Failure::from(error).about(&self.name))
    }
}

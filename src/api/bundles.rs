//! The request for a bundle, which is answered in pieces as it is written.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Emit, Local},
    proofs::checkpoint_in,
};
use crate::{
    error::{LookupError, NetworkError, ProofError, Result},
    history::{self, Filter, Period, PeriodBound, PeriodEpochs, Query, Reveal},
    merkle::size::TreeSize,
    node::Field,
    snapshot,
    tokens::Rights,
    verify::Sort,
};

/// The kind of a record that has no purpose but to be sealed, so that the log has an epoch after a period.
const CLOCK: &str = "stepseal.clock";

/// A request for a bundle of a run, of a period, of a node's causes, or of the path to a node from one of its causes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GetBundle {
    pub run: Option<String>,
    /// The snapshot at which to bundle `run`. The default is a new one if the log has grown and can be written, and
    /// otherwise the latest sealed one.
    pub at: Option<String>,
    /// The node whose causes to bundle, in place of a run.
    pub causes: Option<String>,
    pub path_from: Option<String>,
    /// The period to bundle, in place of a run, as `FROM..TO`.
    pub period: Option<String>,
    /// The texts of the checkpoints at which the period starts and ends, in place of its `FROM` and its `TO`.
    pub from_checkpoint: Option<String>,
    pub to_checkpoint: Option<String>,
    /// The payloads to reveal, of the nodes that pass `filter`.
    pub reveal: Vec<Field>,
    #[serde(flatten)]
    pub filter: Filter,
}

impl GetBundle {
    fn reveal(&self) -> Result<Reveal> {
        let only = Query { filter: self.filter.clone(), ..Query::default() };
        if self.reveal.is_empty() && only.is_selective() {
            return Err(ProofError::NothingToReveal.into());
        }
        Ok(Reveal { fields: self.reveal.clone(), only })
    }

    fn period(&self, text: &str) -> Result<Period> {
        let bound =
            |text: &String| checkpoint_in(text).map(|checkpoint| PeriodBound::Checkpoint(checkpoint.into()));
        let Period { from, to } = text.parse()?;
        Ok(Period {
            from: self.from_checkpoint.as_ref().map(bound).transpose()?.or(from),
            to: self.to_checkpoint.as_ref().map(bound).transpose()?.or(to),
        })
    }

    fn write(&self, at: &Local<'_>, out: &mut dyn Write) -> Result<()> {
        let reader = at.reader;
        let reveal = &self.reveal()?;
        match (&self.run, &self.at, &self.causes, &self.path_from, &self.period) {
            (Some(run), named, None, None, None) => {
                reader.head(run)?.ok_or_else(|| LookupError::NoRun(run.clone()))?;
                let run = snapshot::subject(reader, Sort::Run, run)?;
                let snapshot = at.cover(&run, named.as_deref())?.snapshot;
                let target = at.target(None, TreeSize(snapshot.index.0 + 1))?;
                history::bundle_run(reader, &run, &snapshot, reveal, &target, out)
            }
            (None, None, Some(node), ancestor, None) => {
                let node = reader.resolve(node)?;
                let target = &at.target(None, TreeSize(node.0 + 1))?;
                match ancestor {
                    Some(ancestor) => {
                        history::bundle_descent(reader, reader.resolve(ancestor)?, node, reveal, target, out)
                    }
                    None => history::bundle_causes(reader, node, reveal, target, out),
                }
            }
            (None, None, None, None, Some(period)) => {
                let epochs = at.close(&self.period(period)?)?;
                let covering = epochs.size_to_prove(reader)?.min(reader.latest_epoch().checkpoint.size());
                history::bundle_period(reader, &epochs, reveal, &at.target(None, covering)?, out)
            }
            _ => {
                let choices = "give `run` and perhaps `at`, or `causes` and perhaps `path_from`, or `period`";
                Err(NetworkError::InvalidParameters(choices.into()).into())
            }
        }
    }
}

impl Call for GetBundle {
    const PATH: &str = "/v1/bundle";
    const IS_LIST: bool = true;
    type Item = Vec<u8>;

    fn needs(&self) -> Rights {
        if self.reveal.is_empty() { Rights::HEADERS } else { Rights::PAYLOADS }
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Vec<u8>>) -> Result<()> {
        let mut pieces = Pieces { emit, is_unwanted: false };
        let written = self.write(at, &mut pieces);
        if pieces.is_unwanted { Ok(()) } else { written }
    }
}

impl Local<'_> {
    /// Finds a period's epochs. Where the log can be written, it is first sealed, and gets an epoch after a period that is
    /// over, without which a verifier could not tell that nothing more belongs to that period.
    fn close(&self, period: &Period) -> Result<PeriodEpochs> {
        let reader = self.reader;
        let folder = &reader.folder;
        let epochs = period.epochs(reader)?;
        let is_unsealed = reader.latest_epoch().checkpoint.size() < reader.size();
        // In a reproducible log, the record would change the root.
        let needs_epoch = !epochs.is_closed
            && !folder.config.reproducible
            && epochs.to.is_some_and(|to| to < (folder.env.clock)());
        if (is_unsealed || needs_epoch)
            && let Ok(writer) = self.primary_writer()
        {
            if !is_unsealed {
                writer.append(folder.bare_record(CLOCK, format!("{}/clock", folder.own_run), None))?;
            }
            writer.seal()?;
            reader.refresh()?;
            return period.epochs(reader);
        }
        Ok(epochs)
    }
}

/// Passes each write on as one answer.
struct Pieces<'a> {
    emit: Emit<'a, Vec<u8>>,
    /// Whether the caller has asked for no more answers.
    is_unwanted: bool,
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_unwanted = !self.emit.send(Ok(bytes.into())).unwrap_or(false);
        if self.is_unwanted { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

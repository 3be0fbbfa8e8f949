//! Collecting cosignatures.

use std::{
    thread,
    time::{Duration, Instant},
};

use reqwest::StatusCode;

use super::cosigned::{keep_cosigned, list};
use crate::{
    error::{Error, Fault, NetworkError, Result},
    http::connection::Connection,
    log::{FolderReader, Witness},
    merkle::size::TreeSize,
    node::shortened,
    verify::{Checkpoint, ConsistencyProof, Cosignature},
};

/// The maximum number of requests sent to one witness for one cosignature. A conflict reveals the size that the witness
/// last cosigned, so a retry conflicts again only if another writer of the same log has changed it.
const ATTEMPTS: usize = 4;
const PROMOTION_TIMEOUT: Duration = Duration::from_secs(10);

/// The result of asking one witness to cosign.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    /// The witness that was asked.
    pub witness: Witness,
    /// The tree size that the witness cosigned and its cosignature, or the error. The error is a [failed
    /// check](Fault::Check) if the witness has seen another history.
    pub answer: Result<(TreeSize, Cosignature)>,
}

/// Asks all of the log's witnesses in parallel to cosign the latest checkpoint, and stores their cosignatures. No lock
/// is held while waiting, and no witness gets longer than `time_limit`.
///
/// It fails if the log's settings cannot be read, or if the folder is a copy that has witnesses. A failure of one
/// witness is reported in its [`Asked::answer`].
pub fn ask_witnesses(reader: &FolderReader, time_limit: Duration) -> Result<Vec<Asked>> {
    let witnesses = list(reader)?;
    let deadline = Instant::now() + time_limit;
    if !witnesses.is_empty() {
        reader.folder.check_not_copy()?;
    }
    Ok(thread::scope(|scope| {
        let ask = |(witness, last)| {
            scope.spawn(move || Asked { answer: ask(reader, &witness, last, deadline), witness })
        };
        let asking: Vec<_> = witnesses.into_iter().map(ask).collect();
        asking
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    }))
}

/// Asks a witness to cosign the latest checkpoint, even if it has done so before. The result is a [failed
/// check](Fault::Check) if the witness has seen a later checkpoint, or another history.
pub(crate) fn check_not_behind_witness(reader: &FolderReader, witness: &Witness) -> Result<()> {
    ask(reader, witness, None, Instant::now() + PROMOTION_TIMEOUT).map(drop)
}

fn ask(
    reader: &FolderReader,
    witness: &Witness,
    last: Option<Checkpoint>,
    deadline: Instant,
) -> Result<(TreeSize, Cosignature)> {
    let failed = |what: &str| {
        Error::Network(NetworkError::Reported {
            message: format!("the witness {} {what}", witness.key.name()),
            fault: Fault::System,
        })
    };
    let cosignature_of = |checkpoint: &Checkpoint| {
        let found = checkpoint.cosignature(&witness.key)?;
        Ok((checkpoint.size(), found.ok_or_else(|| failed("answered with no cosignature by its key"))?))
    };
    if let Some(last) = last.as_ref().filter(|last| last.tree() == reader.latest_epoch().checkpoint.tree()) {
        return cosignature_of(last);
    }
    let client = Connection::new(&witness.url)?;
    let mut old_size = last.map_or(TreeSize(0), |last| last.size());
    let forked = || Error::from(NetworkError::WitnessSawOther(witness.key.name().into()));
    for _ in 0..ATTEMPTS {
        // Another writer of this log may have been there with a later checkpoint.
        if old_size > reader.latest_epoch().checkpoint.size() {
            reader.refresh()?;
        }
        let mut checkpoint = Some(reader.latest_epoch().checkpoint)
            .filter(|latest| latest.size() >= old_size)
            .ok_or_else(forked)?;
        let request = ConsistencyProof {
            old_size,
            hashes: reader.consistency_path(old_size, checkpoint.size())?,
            checkpoint: checkpoint.clone(),
        };
        let url = format!("{}{ADD_CHECKPOINT}", client.url());
        let time_left = deadline.saturating_duration_since(Instant::now());
        let (status, answer) = client.post(&url, None, request.to_string().into(), time_left)?;
        let answer = String::from_utf8_lossy(&answer);
        match status {
            StatusCode::OK => {
                let answered = format!("{checkpoint}{answer}")
                    .parse::<Checkpoint>()
                    .unwrap_or_else(|_| checkpoint.clone());
                checkpoint.gather(&answered.only_by_witness(&witness.key));
                return cosignature_of(&checkpoint)
                    .and_then(|found| keep_cosigned(reader, &witness.key, &checkpoint).map(|()| found));
            }
            // Version 1.0 of the protocol also answers 409 for another root at the same size; later ones say 422.
            StatusCode::CONFLICT => {
                old_size = answer
                    .trim()
                    .parse()
                    .ok()
                    .map(TreeSize)
                    .filter(|&size| size != old_size)
                    .ok_or_else(forked)?
            }
            StatusCode::UNPROCESSABLE_ENTITY => return Err(forked()),
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => {
                return Err(NetworkError::WitnessLacksKey(witness.key.name().into()).into());
            }
            status => {
                return Err(failed(&format!("answered {status}: {}", shortened(answer.trim()))));
            }
        }
    }
    Err(failed("kept moving on meanwhile"))
}

pub(super) const ADD_CHECKPOINT: &str = "/add-checkpoint";

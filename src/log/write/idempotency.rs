//! Deciding whether a step that reuses a node's key is a retry of that node.

use std::sync::Arc;

use super::batch::Prepared;
use crate::{
    error::Result,
    log::{folder::Folder, read::reader::FolderReader},
    node::{
        Content, Field, Header, Index, Value,
        erasure::{self, Fields},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sameness {
    Same,
    /// The step equals the node in everything that can still be compared.
    Assumed,
    /// The step differs from the node in the named field.
    Differs(&'static str),
}

/// Compares a retried step with the `first` node that has its key. A payload cannot be compared if it is in `erased`,
/// is missing from either side through erasure, or was masked by a rule that has since been removed.
pub(crate) fn compare(
    folder: &Folder,
    first: &Content<'_>,
    erased: Fields,
    retry: Prepared<'_>,
) -> Result<Sameness> {
    let again = retry.content();
    // A copy of the same node would already have been found by its id, so a different seed is a difference.
    let seed = (retry.given().seed && first.opened().nonce != again.opened().nonce).then_some("seed");
    let mut likeness = Sameness::Same;
    let gone = erased | first.erased() | again.erased();
    if let Some(field) = header_difference(folder, first.header, retry)? {
        return Ok(Sameness::Differs(field));
    }
    for field in Field::ALL.into_iter().filter(|&field| first.payloads[field] != again.payloads[field]) {
        let masks = folder.masks()?;
        let [old, new] = [first, &again].map(|content| content.payloads[field].map(Value::built));
        if gone & erasure::bit(field) != 0
            || masks.lack_a_rule_of(first.payloads[Field::Meta].map(Value::built).as_ref())
        {
            likeness = Sameness::Assumed;
        // The masking rules may have been added after the first attempt.
        } else if !retry.given().matches_mask
            || masks.comparable(field, old.as_ref()) != masks.comparable(field, new.as_ref())
        {
            return Ok(Sameness::Differs(field.name()));
        }
    }
    Ok(seed.map_or(likeness, Sameness::Differs))
}

/// Returns the name of the first header field in which a retried step differs from the `first` header, if any. A time
/// that the log filled in for the first attempt does not count as a difference.
pub(crate) fn header_difference(
    folder: &Folder,
    first: &[u8],
    retry: Prepared<'_>,
) -> Result<Option<&'static str>> {
    let again = retry.content().header;
    let given = retry.given();
    if first == again {
        return Ok(None);
    }
    let first = Header::decode(first)?;
    let again = Header::decode(again)?;
    let masks = given.matches_mask.then(|| folder.masks()).transpose()?;
    let is_masked = |first: Option<&str>, again| {
        masks.as_ref().zip(first).is_some_and(|(masks, first)| Some(&*masks.text(first)) == again)
    };
    let text = first
        .texts()
        .into_iter()
        .zip(again.texts())
        .find(|&((_, first), (_, again))| first != again && !is_masked(first, again));
    let time = (given.time || given.seed) && first.time != again.time;
    Ok(text
        .map(|((name, _), _)| name)
        .or((first.status != again.status).then_some("status"))
        .or(time.then_some("time")))
}

/// Fetches the evicted nodes whose keys some steps repeat, holding no lock, and returns how each of those steps
/// compares with its node. `repeated` maps a step's position to its node's index.
pub(super) fn compare_with_evicted<'a>(
    folder: &Arc<Folder>,
    steps: impl Iterator<Item = Prepared<'a>>,
    repeated: &foldhash::HashMap<usize, u64>,
) -> Result<Vec<(usize, Sameness)>> {
    let reader = FolderReader::open(folder.clone())?;
    let mut compared = Vec::new();
    for (position, step) in steps.enumerate() {
        let Some(&index) = repeated.get(&position) else { continue };
        let sameness = reader.with_record(Index(index), |view, first| {
            compare(folder, &first.records[0].content, view.erasures_of(index)?.fields_of(index), step)
        })?;
        compared.push((position, sameness));
    }
    Ok(compared)
}

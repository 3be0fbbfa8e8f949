//! Whether a step that has a node's key is that node again.

use super::{Result, batch::Prepared, folder::Folder};
use crate::node::{
    Content, Field, Header, Value,
    erasure::{self, Fields},
};

/// A field in which it is not. Those that are `erased`, or gone from either, are taken to be equal.
pub(super) fn difference(
    folder: &Folder,
    first: &Content<'_>,
    erased: Fields,
    retry: Prepared<'_>,
) -> Result<Option<&'static str>> {
    let again = retry.content();
    let (gone, mut payload) = (erased | first.erased() | again.erased(), None);
    for field in Field::ALL
        .into_iter()
        .filter(|&field| gone & erasure::bit(field) == 0 && first.payloads[field] != again.payloads[field])
    {
        // The rules may have come after the first attempt.
        let (masks, [first, again]) =
            (folder.masks()?, [first, &again].map(|content| content.payloads[field].map(Value::built)));
        if !retry.given().matches_mask
            || masks.comparable(field, first.as_ref()) != masks.comparable(field, again.as_ref())
        {
            payload = payload.or(Some(field.name()));
        }
    }
    // A copy that was the same node would have had its id.
    let seed = (retry.given().seed && first.opened().nonce != again.opened().nonce).then_some("seed");
    Ok(header_difference(folder, first.header, retry)?.or(payload).or(seed))
}

/// What the log filled in for the first attempt is not held against a retry.
pub(super) fn header_difference(
    folder: &Folder,
    first: &[u8],
    retry: Prepared<'_>,
) -> Result<Option<&'static str>> {
    let (again, given) = (retry.content().header, retry.given());
    if first == again {
        return Ok(None);
    }
    let (first, again) = (Header::decode(first)?, Header::decode(again)?);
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

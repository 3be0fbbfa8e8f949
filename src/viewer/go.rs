//! The box at the top of each page, which takes a run, a step or a text.

use serde::{Deserialize, Serialize};

use super::{
    address::{Page, Run, place_of},
    frame::Reply,
    runs::Runs,
    site::{Site, View},
};
use crate::{
    api::Local,
    error::{Error, Result},
    pages,
};

/// The length from which digits are taken for the start of an id. Fewer are more likely a number or a word.
const MIN_ID_DIGITS: usize = 10;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct GoTo {
    to: String,
}

impl View for GoTo {
    const NAME: &str = "go";

    fn show(&self, at: &Local<'_>, _: &Site) -> Result<Reply> {
        let reader = at.reader;
        let name = self.to.trim();
        for run in [&self.to, name] {
            if reader.head(run)?.is_some() {
                return Ok(Reply::Elsewhere(Run::named(run).address()));
            }
        }
        if pages::history(reader, name).is_ok() {
            return Ok(Reply::Elsewhere(Page { path: name.into(), ..Page::default() }.address()));
        }
        let is_short_hex = name.len() < MIN_ID_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(Reply::Elsewhere(match (!is_short_hex).then(|| reader.resolve(name)) {
            None | Some(Err(Error::Lookup(_))) => Runs::search_for(name, at.sees_payloads).address(),
            Some(index) => place_of(&reader.without_payloads(reader.link(index?)?)?),
        }))
    }
}

//! The tokens and the durations of a session's steps, which no single line states.

use foldhash::HashMap;

use super::links::Line;
use crate::{
    history::ModelUsage,
    import::{
        part::{Part, seconds_between},
        pieces::{ANSWERED, is_result, result_entry},
    },
    node::Value,
};

pub(super) struct Measures<'a> {
    /// The input, output and cached tokens that have been given to the steps of each answer, by its id.
    counted: HashMap<&'a str, [u64; 3]>,
    /// The line with the result of each call, by the call's id.
    results: HashMap<&'a str, Part<'a>>,
}

impl<'a> Measures<'a> {
    pub fn new(lines: &[Line<'a>]) -> Self {
        let mut results = HashMap::default();
        for line in lines.iter().rev().map(|line| line.record.part()) {
            let blocks = super::steps::blocks_of(line).into_iter().filter(|&block| is_result(block));
            results
                .extend(blocks.filter_map(|block| Some((result_entry(block).any(&ANSWERED).text()?, line))));
        }
        Self { counted: HashMap::default(), results }
    }

    /// Returns the tokens that a line reports beyond the earlier lines of its answer, each of which has the counts so far.
    pub fn new_tokens(&mut self, line: Part<'a>) -> ModelUsage {
        let counts = line.get("message").get("usage").or(line.get("usageMetadata")).value();
        let mut usage = counts.as_ref().map(ModelUsage::of_counts).unwrap_or_default();
        usage.cost = line.get("costUSD").number();
        let Some(id) = line.get("message").get("id").text() else { return usage };
        usage.cost.take_if(|_| self.counted.contains_key(id));
        let counted = self.counted.entry(id).or_default();
        for (total, counted) in [&mut usage.input_tokens, &mut usage.output_tokens, &mut usage.cached_tokens]
            .into_iter()
            .zip(counted)
        {
            *total = total.map(|total| total.saturating_sub(*counted)).filter(|&new| new > 0);
            *counted += total.unwrap_or_default();
        }
        usage
    }

    /// Returns the time from a call to its result, if the session has that yet.
    pub fn seconds_of_call(&self, line: Part<'_>, id: Option<&str>) -> Option<Value<'static>> {
        seconds_between(line, *self.results.get(id?)?)
    }
}
